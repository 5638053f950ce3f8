"""Special functions and the Wiener distribution, at ordinary and extreme points."""

from collections.abc import Iterator, Sequence
from functools import cache, partial

from cases import Case, Formula, Point, Real
from mpmath import exp, findroot, fsum, log, loggamma, mp, mpf, ncdf, pi, sinh, sqrt
from univariate import beta_below, gamma_tails, sigmoid

LETTERS = "abcdefgh"


def cases() -> Iterator[Case]:
    for group in (gamma_family, bessel, inverses, hypergeometric, wiener):
        yield from group()


def of_reals(name: str, formula: Formula, *points: Point) -> Case:
    return Case(f"{name}({', '.join(LETTERS[: len(points[0])])})", formula, points)


def gamma_family() -> Iterator[Case]:
    rising = [(2.5, 3.2), (1e15, 2.5), (7.5, -3.2), (1e15, -2.5), (3, 1e-12), (0.5, -2.25)]
    yield of_reals("log_rising_factorial", lambda x, n: (loggamma(x + n) - loggamma(x)).real, *rising)
    yield of_reals("log_falling_factorial", lambda x, n: (loggamma(x + 1) - loggamma(x - n + 1)).real, *rising)
    yield of_reals("lchoose", lambda n, k: log(mp.binomial(n, k)), (7.5, 2.2), (1e12, 3), (1e12, 4e11))
    points = [(2.5, 1.2), (1e-9, 3), (30, 1e-3), (3, 500), (1e5, 100400)]
    yield of_reals("gamma_p", lambda a, x: gamma_tails(a, x)[0], *points)
    yield of_reals("gamma_q", lambda a, x: gamma_tails(a, x)[1], *points)
    yield of_reals(
        "inc_beta", lambda a, b, x: beta_below(x, 1 - x, a, b), (2, 3.5, 0.3), (2, 0.1, 0.9999), (1e12, 2, 1 - 2**-32)
    )


def bessel() -> Iterator[Case]:
    kinds = [
        ("bessel_first_kind", mp.besselj, [0.7, -3.3, 1e-4, 1e9]),
        ("bessel_second_kind", mp.bessely, [0.7, 30, 1e-4, 1e9]),
        ("modified_bessel_first_kind", mp.besseli, [0.7, -3.3, 1e-4, 45, 700]),
        ("modified_bessel_second_kind", mp.besselk, [0.7, 1e-4, 45, 600]),
    ]
    for name, function, places in kinds:
        for order in (0, 1, -3, 25):
            yield Case(f"{name}({order}, a)", partial(function, order), [[x] for x in places])
    yield Case("modified_bessel_first_kind(1, a)", partial(mp.besseli, 1), [[0]])
    yield Case("modified_bessel_second_kind(0, a)", partial(mp.besselk, 0), [[1e-250]])
    yield of_reals(
        "log_modified_bessel_first_kind",
        lambda order, x: log(mp.besseli(order, x)),
        *[(0.4, 1.7), (0, 1e-9), (-1, 0.3), (-0.5, 50), (2.5, 1e12), (1e6, 30), (28, 28), (29, 29), (3, 1e-300)],
    )


def inverses() -> Iterator[Case]:
    negative = [[-0.1], [-0.3], [-0.36787944117], [-1e-300]]
    yield of_reals("lambert_w0", mp.lambertw, *negative, [0], [2], [1e300])
    yield of_reals("lambert_wm1", lambda x: mp.lambertw(x, -1).real, *negative)

    def normal_quantile(log_p: Real) -> Real:
        if log_p > -0.5:
            return -normal_quantile(log(-mp.expm1(log_p)))
        return findroot(lambda x: log(ncdf(x)) / log_p - 1, -sqrt(-2 * log_p))

    yield of_reals("std_normal_log_qf", normal_quantile, [-0.3], [-2], [-1e-200], [-800], [-1e12])

    def beta_quantile(a: Real, b: Real, p: Real) -> Real:
        def excess(t: Real) -> Real:
            return log(beta_below(sigmoid(t), sigmoid(-t), a, b) / p)

        start = log(a / b)
        return sigmoid(findroot(excess, (start, start + 0.01), maxsteps=99))

    points = [(2.5, 4, 0.3), (2.5, 4, 0.9), (0.02, 3, 0.01), (300, 2e4, 0.4), (5, 7, 1e-200), (3, 1e9, 0.7)]
    yield of_reals("inv_inc_beta", beta_quantile, *points)


def hypergeometric() -> Iterator[Case]:
    yield of_reals("hypergeometric_1F0", lambda a, z: (1 - z) ** -a, (2.5, 0.3), (1e9, -1e-9), (-0.5, 0.999999))
    yield of_reals(
        "hypergeometric_2F1",
        mp.hyp2f1,
        *[(0.5, 1.2, 2.3, 0.4), (1.5, -2.5, 0.7, -0.9), (0.5, 1.2, 2.3, -1e9), (0.5, 1.5, 2, 1 - 1e-12)],
        *[(2.5, 3.2, 1.1, 0.999), (-20.5, 30, 4, 0.7), (0.5, 1.2, -3.5, 0.6), (-3, 2, 4, 0.5), (0.5, 1.2, 2.3, 0)],
        *[(0.5, 1.2, 40.5, 0.9999), (150, 120, 400, 0.99)],
    )
    yield Case("hypergeometric_2F1(a, b, c, 1)", lambda *x: mp.hyp2f1(*x, 1), [(0.5, 1.2, 2.3), (3, -4.5, -1.4)])
    yield Case("hypergeometric_2F1(-3, a, -5, b)", lambda a, z: mp.hyp2f1(-3, a, -5, z), [(1.5, 7), (1.5, -7)])

    def general(name: str, above: int, below: int, z: str, *points: Point) -> Case:
        def formula(*x: Real) -> Real:
            return mp.hyper(x[:above], x[above : above + below], x[-1] if z.isalpha() else int(z))

        upper, lower = (
            f"{{{', '.join(x)}}}" if x else "rep_vector(0, 0)" for x in (LETTERS[:above], LETTERS[above:][:below])
        )
        return Case(f"hypergeometric_{name}({upper}, {lower}, {z})", formula, points)

    yield general("3F2", 3, 2, "f", (0.5, 1.2, 2, 2.3, 1.7, 0.4), (0.5, -7.2, 12, 2.3, 1.7, -0.79))
    # Dixon's sum, DLMF 16.4.4.
    yield Case(
        "hypergeometric_3F2([a, b, c], [a - b + 1, a - c + 1], 1)",
        lambda a, b, c: mp.gammaprod(
            [a / 2 + 1, a - b + 1, a - c + 1, a / 2 - b - c + 1], [a + 1, a / 2 - b + 1, a / 2 - c + 1, a - b - c + 1]
        ),
        [(2.5, 0.7, 1.2), (9, 3, 2.45)],
    )
    # Minus the dilogarithm of -1.
    yield Case("a * hypergeometric_3F2([1, 1, 1], [2, 2], -1)", lambda a: a * pi**2 / 12, [[1]])
    yield general("pFq", 0, 0, "a", [-300])
    yield general("pFq", 0, 1, "b", (1.5, 2), (1.5, -400))
    yield general("pFq", 1, 1, "c", (0.5, 1.7, 2), (0.5, 1.7, -600), (-10.5, 1.7, 30), (2, 3, 500))
    yield general("pFq", 2, 3, "f", (0.5, 1.2, 2, 2.3, 1.7, -200))


@cache
def normal_rule() -> Sequence[tuple[Real, Real]]:
    nodes, weights = mp.gauss_quadrature(20, "hermite")
    return [(sqrt(2) * node, weight / sqrt(pi)) for node, weight in zip(nodes, weights, strict=True)]


def passage(part: str, time: Real, distance: Real, drift: Real, width: Real, delay: Real) -> Real:
    """Between boundaries 1 apart, by the series of modes. The uniform distance and delay are integrated exactly."""

    def mean_exp(rate: Real) -> Real:
        return exp(rate * distance) * (sinh(rate * width / 2) / (rate * width / 2) if width else 1)

    def laplace(s: Real) -> Real:
        root = sqrt(drift**2 + 2 * s)
        return ((mean_exp(drift - root) * exp(root) - mean_exp(drift + root) * exp(-root)) / (2 * sinh(root))).real

    step = mpf(10) ** (-mp.dps // 3)
    total = (laplace(step) + laplace(-step)) / 2

    def integral(times: int, start: Real) -> Real:
        """The density, integrated this many times from `start` upwards."""
        if start <= 0:
            return total if times == 1 else (laplace(-step) - laplace(step)) / (2 * step) - start * total
        rates = {k * pi: (drift**2 + (k * pi) ** 2) / 2 for k in range(1, int(sqrt(mp.dps / start / 2)) + 3)}
        return fsum(k * mean_exp(drift + 1j * k).imag * exp(-rate * start) / rate**times for k, rate in rates.items())

    times = int(part != "lpdf")
    value = (integral(times + 1, time - delay) - integral(times + 1, time)) / delay if delay else integral(times, time)
    return total - value if part == "lcdf_unnorm" else value


def log_wiener(part: str, y: Real, a: Real, start: Real, bias: Real, drift: Real, *variation: Real) -> Real:
    scale, width, delay = [*variation, 0, 0, 0][:3]
    time = (y - start) / a**2
    rule = normal_rule() if scale else [(0, 1)]
    with mp.extradps(30 + int(0.4 / time)):
        masses = (w * passage(part, time, 1 - bias, (drift + x * scale) * a, width, delay / a**2) for x, w in rule)
        return log(fsum(masses) / (a**2 if part == "lpdf" else 1))


def wiener() -> Iterator[Case]:
    plain = [
        (0.9, 1.5, 0.3, 0.4, 0.7),
        (0.5, 1.5, 0.3, 0.7, -1.2),
        (0.306, 1.5, 0.3, 0.2, 0.7),
        (900, 1.5, 0.3, 0.4, 0.7),
        (0.9, 1.5, 0.3, 1e-12, 0),
        (0.9, 1.5, 0.3, 0.9999, -2),
        (0.35, 1.5, 0.3, 0.4, -60),
    ]
    varying = [
        (0.9, 1.2, 0.3, 0.4, 0.7, 0.3, 0.2, 0.1),
        (0.5, 1.2, 0.3, 0.7, -1, 0.3, 0.5, 0.4),
        (9, 1, 0.3, 0.4, 2, 0.1, 0.7, 2),
    ]
    density = partial(log_wiener, "lpdf")
    yield Case("wiener_lpdf(a | b, c, d, e)", density, plain)
    yield Case("wiener_lpdf(a | b, c, d, e, f)", density, [point[:6] for point in varying])
    yield Case("wiener_lpdf(a | b, c, d, e, f, g, h)", density, varying)
    for rest in ("0, 1e-4", "0, 0, 0, 1e-4"):
        yield Case(f"wiener_lpdf(a | b, c, d, e, {rest})", density, plain[:1])
    for part in ("lcdf_unnorm", "lccdf_unnorm"):
        name, formula = f"wiener_{part}", partial(log_wiener, part)
        yield of_reals(name, formula, *plain)
        yield of_reals(name, formula, *varying)
        yield Case(f"{name}(a, b, c, d, e, 1e-4)", formula, plain[:1])
        for rest in ("", ", [0, 0]', [0, 0]', [0, 0]', 1e-4"):
            yield Case(f"{name}([a, a]', [b, b]', [c, c]', [d, d]', [e, e]'{rest}) / 2", formula, plain[:1])
