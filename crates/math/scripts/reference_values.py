"""Prints src/tests/reference.txt. Each line is a primitive, its arguments, its value and its slopes."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import product
from typing import Any

import mpmath as mp  # type: ignore[import-untyped]

Real = Any

SIZES = [1e-300, 1e-9, 0.3, 0.75, 1.7, 6.5, 36.0, 700.0]
SIGNED = SIZES + [-x for x in SIZES]
POSITIVE = [*SIZES, 1e-310, 1 - 1e-9, 1.0, 1 + 1e-9, 1e17, 1e300]
UNIT = [1e-300, 1e-9, 0.3, -0.75, 1 - 1e-12, -1 + 1e-12]
GAMMA = [1e-100, 1e-9, 0.3, 1 - 1e-9, 1.0, 1.4616321449683, 2.0, 2 + 1e-9, 3.3, 9.99, 10.0, 36.0, 170.5]
GAMMA += [-1e-9, -0.3, -1.5, -2.000001, -100.25]
NORMAL = [*SIGNED, 0.0, 3.1, -3.1, 15.0, -15.0, 37.4, -37.4, -38.0, -39.9, -40.1]
PAIRS = [(0.3, 1.7), (-6.5, 0.75), (36.0, -1.7), (1e-200, 3e-201), (1e200, -3e199)]
SHAPES = [1e-12, 0.5, 1.0, 2.5, 9.5, 39.0, 1e5, 1e17]


def main() -> None:
    for name in ["exp", "expm1", "sinh", "cosh", "tanh", "erf", "erfc"]:
        show(name, getattr(mp, name), product([*SIGNED, 0.0, 25.0, -720.0]))
    for name in ["sin", "cos", "tan", "atan", "asinh"]:
        show(name, getattr(mp, name), product([*SIGNED, 1e22, -1e300]))
    for name in ["asin", "acos", "atanh"]:
        show(name, getattr(mp, name), product(UNIT))
    show("log", mp.log, product(POSITIVE))
    show("log1p", mp.log1p, product(POSITIVE + UNIT))
    show("cbrt", lambda x: mp.sign(x) * mp.cbrt(abs(x)), product(SIGNED))
    show("acosh", mp.acosh, product([1 + 1e-12, 1.7, 36.0, 1e308]))
    show("pow", mp.power, product([1e-300, 0.3, 1 + 1e-9, 2.0, 700.0], [-0.75, 1e-9, 1.7, 3.0, 36.5]))
    show("atan2", mp.atan2, PAIRS)
    show("hypot", mp.hypot, PAIRS)
    show("fmod", lambda x, y: x - y * int(x / y), [*PAIRS, (1.0, 0.1)])
    show("round", mp.nint, product(SIGNED[:5] + [-6.7]))
    show("inv_logit", mp.sigmoid, product([*SIGNED, 0.0, -720.0]))
    show("log_inv_logit", lambda x: -mp.log1p(mp.exp(-x)), product([*SIGNED, 0.0, -1e9]))
    show("log1m_exp", lambda x: mp.log(-mp.expm1(x)), product(-x for x in SIZES))
    show("log_sum_exp", lambda a, b: mp.log(mp.exp(a) + mp.exp(b)), product([-800.0, -36.0, 0.0, 1.7], repeat=2))
    show("lgamma", lambda x: mp.log(abs(mp.gamma(x))), product([*GAMMA, 1e17, 1e300]), 200)
    show("tgamma", mp.gamma, product(GAMMA), 200)
    show("digamma", mp.digamma, product([*GAMMA, 1e17]), 100)
    show("trigamma", lambda x: mp.polygamma(1, x), product([*GAMMA, 1e17]), 100)
    show("lbeta", log_beta, product([1e-150, *SHAPES], repeat=2), 250)
    show("log_rising_excess__", log_rising_excess, product([*SHAPES, 1e30], SHAPES), 300)
    show("Phi", mp.ncdf, product(NORMAL))
    show("log_Phi__", lambda x: mp.log(mp.ncdf(x)), product([*NORMAL, -1e9]))
    show("inv_Phi", quantile, product([1e-300, 1e-40, 1e-9, 0.02, 0.3, 0.5 + 1e-12, 0.8, 1 - 1e-15]), 80)
    show("owens_t", owens_t, product([0.1, -1.7, 6.5, 30.0], [1e-9, 0.3, -0.99, 1.01, 36.0]))
    gamma_points = [(a, x) for a in [1e-12, 0.3, 1.0, 2.0, 39.0] for x in [1e-100, 0.01, 0.9, 1.4, 3.5, 41.0, 1e4]]
    gamma_points += [(a, a + z * a**0.5) for a in [499.0, 501.0, 1e6] for z in [-20, -11, -1, 0, 0.1, 3, 22, 30]]
    show("log_gamma_p__", lambda a, x: gamma_tails(a, x)[0], gamma_points, 60)
    show("log_gamma_q__", lambda a, x: gamma_tails(a, x)[1], gamma_points, 60)
    beta_points = list(product([1e-9, 0.5, 3.0, 170.0], [1e-9, 0.5, 3.0, 170.0], [1e-30, 0.2, 0.865169, 1 - 1e-9]))
    for a, b in [(499.0, 499.0), (501.0, 2e3), (1e5, 1e5), (600.0, 1e9), (2.5, 1e12), (1e9, 0.5)]:
        points = [a / (a + b) + z * (a * b / (a + b) ** 3) ** 0.5 for z in [-15, -5, -1, 0.1, 2, 6, 20]]
        beta_points += [(a, b, x) for x in points if 0 < x < 1]
    show("log_inc_beta__", log_inc_beta, beta_points, 70)
    show_special_functions()


def show_special_functions() -> None:
    show("log_gamma_front__", lambda a, x: a * mp.log(x) - x - mp.loggamma(a), [(0.3, 2.0), (1e12, 1.000001e12)], 70)
    points = [(0.3, 2.0, 0.4), (4e11, 6e11, 0.400001)]
    show("log_beta_front__", lambda a, b, x: a * mp.log(x) + b * mp.log1p(-x) - log_beta(a, b), points, 70)
    show("beta_quantile__", beta_quantile, [(2.5, 4.0, 0.3), (0.4, 30.0, 0.99), (30.0, 0.7, 1e-20)], 60)
    show("quantile_of_log__", lambda x: quantile(mp.exp(x)), product([-1e-9, -0.3, -2.0, -699.0, -701.0, -1e6]), 80)
    pairs = [(x, step) for x in [-30.0, -1.0, 0.5, 6.0, 1e4] for step in [1e-9, 3.0, 1e6]]
    show("mills_drop__", lambda x, step: log_mills(x) - log_mills(x + step), pairs, 90)
    pairs = list(product([0.01, 1.3, 2.1, 9.0], [0.1, 0.99, 1.2]))
    show("log_wedge__", lambda h, a: mp.log(mp.ncdf(-h) - 2 * owens_t(h, a)), pairs, 120)
    show("log_arc__", log_arc, [(0.3, 2.0, 1.5), (-2.0, 6.0, 3.0), (9.0, 1e-9, 40.0), (1.0, 1.0, 40.0)], 62)
    pairs = list(product([0.003, 0.1, 0.249, 0.251, 2.0, 300.0], [1e-12, 0.3, 0.55, 1 - 1e-12]))
    show("log_passage__", log_passage, pairs, 160)
    pairs = list(product([0.0, 1.0, -3.0, 40.0], [1e-5, 0.7, 30.0, 500.0]))
    for name, function in [("j", mp.besselj), ("y", mp.bessely), ("k", mp.besselk)]:
        show(f"bessel_{name}__", partial(lambda f, order, x: f(int(mp.nint(order)), x), function), pairs, 50)
    pairs = list(product([-0.9, 0.4, 2.0, 39.0, 41.0, 900.0], [1e-100, 0.7, 39.0, 41.0, 1e4]))
    show("log_bessel_i__", lambda order, x: mp.log(mp.besseli(order, x)), pairs, 60)
    negative = [-0.367879441171, -0.3, -0.251, -0.249, -1e-9, -1e-300]
    show("lambert_principal__", mp.lambertw, product([*negative, *SIZES, 1e300]), 60)
    show("lambert_lower__", lambda x: mp.lambertw(x, -1).real, product(negative), 60)
    show("rarely__", mp.nint, [(0.0,), (1.0,)])
    show("defer__", lambda count, x: 0, [(0.0, 1.7)])


def show(name: str, function: Callable[..., Real], points: Iterable[Sequence[float]], digits: int = 700) -> None:
    """Slopes are central differences, with enough digits that their error is far below rounding."""
    with mp.workdps(digits):
        for point in points:
            exact = [mp.mpf(x) for x in point]
            results = [function(*exact)]
            for i, x in enumerate(exact):
                step = (min(abs(x), 1) if name in ("sin", "cos", "tan") else abs(x) or 1) * mp.mpf(10) ** -24
                high, low = (function(*exact[:i], x + d, *exact[i + 1 :]) for d in (step, -step))
                results.append((high - low) / (2 * step))
            print(name, *point, *(float(result) for result in results))


def log_beta(a: Real, b: Real) -> Real:
    return mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b)


def log_rising_excess(x: Real, n: Real) -> Real:
    return 0 if n == 1 else mp.loggamma(x + n) - mp.loggamma(x) - n * mp.log(x)


def quantile(p: Real) -> Real:
    start = mp.sign(p - 0.5) * mp.sqrt(-2 * mp.log(2 * min(p, 1 - p)))
    return mp.findroot(lambda x: mp.log(mp.ncdf(x) / mp.ncdf(-x) * (1 - p) / p), start)


def owens_t(h: Real, a: Real) -> Real:
    """Owen's series, whose cancellation the working precision absorbs, after reflecting a large `a`."""
    if abs(a) > 1:
        first, second = mp.ncdf(-abs(h)), mp.ncdf(-abs(a * h))
        return mp.sign(a) * ((first + second) / 2 - first * second) - owens_t(a * h, 1 / a)
    half = h * h / 2
    if half > 1500:
        return 0
    total, poisson = mp.atan(a), mp.exp(-half)
    tail, power, j = 1 - poisson, a, 0
    while j < half or poisson > mp.mpf(10) ** -600:
        total -= power * tail / (2 * j + 1)
        j += 1
        poisson *= half / j
        tail -= poisson
        power *= -a * a
    return total / (2 * mp.pi)


def gamma_tails(a: Real, x: Real) -> tuple[Real, Real]:
    if a < 100 and x > 40:
        upper = mp.gammainc(a, x, regularized=True)
        return mp.log1p(-upper), mp.log(upper)
    # The extra digits leave the upper tail accurate as a complement.
    with mp.extradps(200):
        lower = mp.exp(a * mp.log(x) - x - mp.loggamma(a + 1)) * mp.hyp1f1(1, a + 1, x, maxterms=10**6)
        return mp.log(lower), mp.log1p(-lower)


def log_inc_beta(a: Real, b: Real, x: Real) -> Real:
    """DLMF 8.17.8, from the nearer end."""

    def lower(a: Real, b: Real, x: Real) -> Real:
        front = mp.exp(a * mp.log(x) + b * mp.log1p(-x) - log_beta(a, b)) / a
        return front * mp.hyp2f1(a + b, 1, a + 1, x, maxterms=10**6)

    with mp.extradps(330):
        return mp.log(lower(a, b, x)) if x < 0.6 else mp.log1p(-lower(b, a, 1 - x))


def beta_quantile(a: Real, b: Real, p: Real) -> Real:
    def excess(log_odds: Real) -> Real:
        return mp.log(mp.betainc(a, b, 0, mp.sigmoid(log_odds), regularized=True) / p)

    return mp.sigmoid(mp.findroot(excess, (mp.log(a / b), mp.log(a / b) + 0.01), maxsteps=99))


def log_mills(x: Real) -> Real:
    return mp.log(mp.ncdf(-x) / mp.npdf(x))


def log_arc(start: Real, length: Real, concentration: Real) -> Real:
    def ratio(t: Real) -> Real:
        return mp.exp(concentration * (mp.cos(start + t * length) - mp.cos(start)))

    area = length * mp.quad(ratio, mp.linspace(0, 1, 5), method="gauss-legendre")
    return mp.log(area) + concentration * (mp.cos(start) - 1)


def log_passage(time: Real, start: Real) -> Real:
    """The series of modes, whose cancellation at small times the working precision absorbs."""
    modes = range(1, int(mp.sqrt(mp.mp.dps / time)) + 3)
    return mp.log(
        mp.pi * mp.fsum(k * mp.exp(-((k * mp.pi) ** 2) * time / 2) * mp.sinpi(k * (1 - start)) for k in modes)
    )


if __name__ == "__main__":
    main()
