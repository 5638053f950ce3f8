"""Textbook densities and tail masses of univariate distributions, at ordinary and extreme points."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice

from cases import Case, Formula, Point, Real
from mpmath import (
    atan2,
    besseli,
    beta,
    binomial,
    cos,
    exp,
    expm1,
    factorial,
    fsum,
    gamma,
    gammainc,
    hyp1f1,
    hyp2f1,
    hypot,
    inf,
    log,
    log1p,
    mp,
    mpf,
    ncdf,
    npdf,
    pi,
    quad,
    rf,
    sin,
    sqrt,
)


def cases() -> Iterator[Case]:
    for group in (unbounded, positive, bounded, counts, large_counts):
        yield from group()


def logs(
    name: str, suffix: str, arguments: str, formulas: Sequence[Formula], points: Sequence[Point]
) -> Iterator[Case]:
    """The formulas are the density, the mass at or below the outcome and the mass above it, or the first alone."""

    def log_of(index: int, *point: Real) -> Real:
        value = formulas[index](*point)
        return log1p(-formulas[3 - index](*point)) if index > 0 and value > 0.5 else log(value)

    for index, ending in enumerate([suffix, "lcdf", "lccdf"][: len(formulas)]):
        yield Case(f"{name}_{ending}({arguments})", partial(log_of, index), points)


def continuous(name: str, formulas: Sequence[Formula], *points: Point) -> Iterator[Case]:
    arguments = ["a", "a | b", "a | b, c", "a | b, c, d"][len(points[0]) - 1]
    return logs(name, "lpdf", arguments, formulas, points)


def tails(name: str, formulas: Sequence[Formula], *points: Point) -> Iterator[Case]:
    return islice(continuous(name, formulas, *points), 1, None)


def discrete(name: str, formulas: Sequence[Formula], *calls: tuple[Sequence[int], Point]) -> Iterator[Case]:
    """A call is the integer arguments, from the outcome on, and then the real ones."""
    for integers, point in calls:
        arguments = f"{integers[0]} | " + ", ".join([*map(str, integers[1:]), *"abcd"[: len(point)]])
        yield from logs(name, "lpmf", arguments, [partial(f, *integers) for f in formulas], [point])


def symmetric(density: Formula, below: Formula) -> list[Formula]:
    return shifted(density, below, lambda z, *shape: below(-z, *(-x for x in shape)))


def shifted(density: Formula, below: Formula, above: Formula) -> list[Formula]:
    return [
        lambda y, m, s, *shape: density((y - m) / s, *shape) / s,
        lambda y, m, s, *shape: below((y - m) / s, *shape),
        lambda y, m, s, *shape: above((y - m) / s, *shape),
    ]


def mapped(formulas: Sequence[Formula], arguments: Formula) -> list[Formula]:
    return [partial(lambda f, *point: f(*arguments(*point)), formula) for formula in formulas]


def summed(mass: Formula) -> list[Formula]:
    def below(y: int, *rest: Real) -> Real:
        return fsum(mass(k, *rest) for k in range(y + 1))

    def above(y: int, *rest: Real) -> Real:
        if (rough := 1 - below(y, *rest)) > 1e-10:
            return rough
        with mp.workdps(400):
            return 1 - below(y, *rest)

    return [mass, below, above]


def sigmoid(x: Real) -> Real:
    return 1 / (1 + exp(-x))


def t_density(z: Real, n: Real) -> Real:
    return (1 + z**2 / n) ** (-(n + 1) / 2) / (sqrt(n) * beta(n / 2, 0.5))


def beta_below(x: Real, rest: Real, a: Real, b: Real) -> Real:
    """DLMF 8.17.8, from the nearer end. The extra digits leave a complement accurate."""

    def series(x: Real, a: Real, b: Real) -> Real:
        return x**a * (1 - x) ** b / (a * beta(a, b)) * hyp2f1(a + b, 1, a + 1, x, maxterms=10**6)

    if x < 0.8:
        return series(x, a, b)
    with mp.extradps(700):
        return 1 - series(rest, b, a)


def gamma_tails(a: Real, x: Real) -> tuple[Real, Real]:
    if a < 2000:
        return gammainc(a, 0, x, regularized=True), gammainc(a, x, inf, regularized=True)
    below = x**a * exp(-x) / gamma(a + 1) * hyp1f1(1, a + 1, x, maxterms=10**6)
    return below, 1 - below


def t_below(z: Real, n: Real) -> Real:
    tail = beta_below(n / (n + z**2), z**2 / (n + z**2), n / 2, mpf(0.5)) / 2
    return tail if z < 0 else 1 - tail


def skew_normal_below(z: Real, shape: Real) -> Real:
    """Owen's `T` up to infinity is half a normal tail, so the thin tail is what `T` leaves out."""
    if z > 0:
        return 1 - skew_normal_below(-z, -shape)
    if shape < 0:
        return 2 * ncdf(z) - skew_normal_below(z, -shape)
    if abs(z) * hypot(1, shape) < 1e-12:
        return atan2(1, shape) / pi + z * npdf(0)
    unit = 1 / (1 / hypot(1, shape) + z**2 * shape - z)

    def integrand(x: Real) -> Real:
        return exp(-(z**2) * unit * x * (shape + unit * x / 2)) * (1 + shape**2) / (1 + (shape + unit * x) ** 2)

    with mp.workdps(35):
        area = quad(integrand, [0, 4, inf])
    return area * unit * exp(-(z**2) * (1 + shape**2) / 2) / (pi * (1 + shape**2))


def laplace_below(z: Real, p: Real) -> Real:
    return p * exp(2 * (1 - p) * z) if z < 0 else 1 - (1 - p) * exp(-2 * p * z)


def unbounded() -> Iterator[Case]:
    points = [(0.3, -1.2, 1.7), (1.5, 1.5, 2), (-80, 1, 2), (45, -1, 0.5), (7, 0, 1)]
    yield from continuous("normal", symmetric(npdf, ncdf), *points, (1e-149, 1e-150, 1e-150))
    yield from continuous("std_normal", [npdf, ncdf, lambda z: ncdf(-z)], [0.4], [-50], [50])
    cauchy = symmetric(lambda z: 1 / (pi * (1 + z**2)), lambda z: atan2(1, -z) / pi)
    yield from continuous("cauchy", cauchy, *points, (1e18, 0, 1), (-1e18, 0, 1))
    yield from continuous("logistic", symmetric(lambda z: sigmoid(z) * sigmoid(-z), sigmoid), *points, (900, 0, 1))
    laplace = symmetric(lambda z: exp(-abs(z)) / 2, lambda z: laplace_below(z, 0.5))
    yield from continuous("double_exponential", laplace, *points, (-900, 0, 1))
    gumbel = shifted(lambda z: exp(-z - exp(-z)), lambda z: exp(-exp(-z)), lambda z: -expm1(-exp(-z)))
    yield from continuous("gumbel", gumbel, points[0], (-9, 1, 2), (900, 0, 1))
    student = shifted(t_density, t_below, lambda z, n: t_below(-z, n))
    yield from continuous(
        "student_t",
        mapped(student, lambda y, n, m, s: (y, m, s, n)),
        (0.3, 4, -1, 2),
        (1, 3, 1, 2.5),
        (1e-6, 3, 0, 1),
        (-1e6, 2.5, 0, 1),
        (60, 300, 0, 1),
        (-3, 1e9, 0, 1),
        (2, 0.1, 0, 1),
        (-20, 1e12, 0, 1),
    )
    yield from tails("student_t", mapped(student, lambda y, n, m, s: (y, m, s, n)), (-1e200, 3, 0, 1))
    skew = symmetric(lambda z, a: 2 * npdf(z) * ncdf(a * z), skew_normal_below)
    yield from continuous(
        "skew_normal",
        skew,
        (0.3, -1, 2, 1.5),
        (0, 0, 1, -2),
        (-3, 0, 1, 3),
        (4.1, 0, 1, -1),
        (-3.9, 0, 1, 1),
        (9, 0, 1, 0.5),
        (-5, 0, 1, 0),
        (-40, 0, 1, 0.05),
        (-0.1, 0, 1, 41),
        (1e-8, 0, 1, 1e8),
        (-1e-8, 0, 1, -1e8),
        (-300, 0, 1, 70),
        (-300, 0, 1, -70),
        (1.9, 0, 1, 0.3),
    )
    skew = shifted(
        lambda z, p: 2 * p * (1 - p) * exp(-2 * (p * z if z > 0 else (p - 1) * z)),
        laplace_below,
        lambda z, p: laplace_below(-z, 1 - p),
    )
    yield from continuous(
        "skew_double_exponential",
        skew,
        (0.3, -1, 2, 0.2),
        (-2000, 0, 1, 0.7),
        (2000, 0, 1, 0.7),
        (0.5, 0, 1, 1e-12),
        (-0.5, 0, 1, 1e-12),
    )

    def tilted(y: Real, m: Real, s: Real, r: Real) -> Real:
        return exp(r * (m - y) + (r * s) ** 2 / 2) * ncdf((y - m) / s - r * s)

    yield from continuous(
        "exp_mod_normal",
        [
            lambda y, m, s, r: r * tilted(y, m, s, r),
            lambda y, m, s, r: ncdf((y - m) / s) - tilted(y, m, s, r),
            lambda y, m, s, r: ncdf((m - y) / s) + tilted(y, m, s, r),
        ],
        (0.3, -1, 2, 0.7),
        (-45, 0, 1, 2),
        (900, 0, 1, 2),
        (1, 0, 2, 30),
        (0.5, 0, 1, 1e9),
        (0.5, 0, 1, 170),
        (0.5, 0, 1, 1e-12),
        (1e4, 0, 1, 1e-12),
        (-1e4, 0, 1, 0.1),
        (30, 0, 1, 40),
    )


GAMMA: list[Formula] = [
    lambda y, a, b: b**a * y ** (a - 1) * exp(-b * y) / gamma(a),
    lambda y, a, b: gamma_tails(a, b * y)[0],
    lambda y, a, b: gamma_tails(a, b * y)[1],
]
WEIBULL: list[Formula] = [
    lambda y, a, s: a / s * (y / s) ** (a - 1) * exp(-((y / s) ** a)),
    lambda y, a, s: -expm1(-((y / s) ** a)),
    lambda y, a, s: exp(-((y / s) ** a)),
]


def reciprocal(formulas: Sequence[Formula]) -> list[Formula]:
    density, below, above = mapped(formulas, lambda y, *rest: (1 / y, *rest))
    return [lambda y, *rest: density(y, *rest) / y**2, above, below]


def exponentiated(formulas: Sequence[Formula]) -> list[Formula]:
    density, below, above = mapped(formulas, lambda y, *rest: (log(y), *rest))
    return [lambda y, *rest: density(y, *rest) / y, below, above]


def positive() -> Iterator[Case]:
    three = [(1.3, 2.5, 0.8), (0.7, 1, 1), (1e-30, 15, 2), (900, 3, 1.5), (0.02, 0.01, 3)]
    two = [(1.3, 2.5), (1e-30, 30), (2000, 3)]
    yield from continuous("gamma", GAMMA, *three, (1010, 1000, 1), (1.01, 1e5, 1e5), (1e-200, 0.1, 1e-200))
    yield from continuous("gamma", GAMMA[:1], (1.000001, 2**40, 2**40), (1.01, 29000, 29000))
    yield from continuous("exponential", mapped(GAMMA, lambda y, r: (y, 1, r)), *two, (1e-200, 1e-200))
    yield from continuous("chi_square", mapped(GAMMA, lambda y, n: (y, n / 2, 0.5)), *two)
    yield from continuous("chi_square", mapped(GAMMA[:1], lambda y, n: (y, n / 2, 0.5)), (1.000001e12, 1e12))
    yield from continuous("weibull", WEIBULL, *three, (5.000000001, 1e10, 5), (5.0001, 29000, 5))
    yield from continuous("rayleigh", mapped(WEIBULL, lambda y, s: (y, 2, sqrt(2) * s)), *two)
    three = [(1.3, 2.5, 0.8), (1e30, 15, 2), (1e-3, 3, 1.5)]
    yield from continuous("inv_gamma", reciprocal(GAMMA), *three)
    yield from continuous("inv_gamma", reciprocal(GAMMA)[:1], (2, 1e12, 2.000002e12))
    yield from continuous(
        "inv_chi_square", mapped(reciprocal(GAMMA), lambda y, n: (y, n / 2, 0.5)), *two[::2], (1e-4, 3)
    )
    yield from continuous(
        "scaled_inv_chi_square", mapped(reciprocal(GAMMA), lambda y, n, s: (y, n / 2, n * s**2 / 2)), *three
    )
    yield from continuous(
        "frechet", mapped(reciprocal(WEIBULL), lambda y, a, s: (y, a, 1 / s)), *three, (5.000000001, 1e10, 5)
    )
    yield from continuous("lognormal", exponentiated(symmetric(npdf, ncdf)), *three, (1e-40, 0, 1))
    logistic = exponentiated(symmetric(lambda z: sigmoid(z) * sigmoid(-z), sigmoid))
    yield from continuous(
        "loglogistic", mapped(logistic, lambda y, s, a: (y, log(s), 1 / a)), *three, (5.000000001, 5, 1e10)
    )
    lomax = shifted(
        lambda z, a: a * (1 + z) ** (-a - 1), lambda z, a: -expm1(-a * log1p(z)), lambda z, a: (1 + z) ** -a
    )
    yield from continuous("pareto_type_2", lomax, (1.3, -1, 2, 3), (1e-20, 1e-21, 1e10, 2), (1e200, 0, 1, 5))
    yield from tails("pareto_type_2", lomax, (1e200, 0, 1e-200, 0.1))
    yield from continuous(
        "pareto", mapped(lomax, lambda y, m, a: (y, m, m, a)), (1.3, 0.5, 3), (1e200, 2, 5), (5.000000001, 5, 3)
    )


def bounded() -> Iterator[Case]:
    formulas: list[Formula] = [
        lambda y, a, b: y ** (a - 1) * (1 - y) ** (b - 1) / beta(a, b),
        lambda y, a, b: beta_below(y, 1 - y, a, b),
        lambda y, a, b: beta_below(1 - y, y, b, a),
    ]
    yield from continuous(
        "beta",
        formulas,
        (0.3, 2.5, 1.5),
        (0.4, 1, 1),
        (1e-20, 0.01, 2),
        (0.865169, 3, 600),
        (0.01, 400, 2),
        (0.999999, 2, 3),
        (2e-10, 3, 1e12),
        (0.402, 4e4, 6e4),
    )
    yield from continuous("beta", formulas[:1], (0.400001, 4e11, 6e11), (0.402, 29000, 43000))
    yield from continuous(
        "beta_proportion", mapped(formulas, lambda y, m, k: (y, m * k, (1 - m) * k)), (0.3, 0.6, 5), (0.9, 0.1, 800)
    )
    yield from continuous(
        "beta_proportion", mapped(formulas[:1], lambda y, m, k: (y, m * k, (1 - m) * k)), (0.250001, 0.25, 1e12)
    )
    formulas = [lambda y, a, b: 1 / (b - a), lambda y, a, b: (y - a) / (b - a), lambda y, a, b: (b - y) / (b - a)]
    yield from continuous("uniform", formulas, (0.3, -1, 2), (1e-20, -1e-20, 3))
    formulas = [
        lambda y, m, k: exp(k * cos(y - m)) / (2 * pi * besseli(0, k)),
        von_mises_below,
        lambda y, m, k: von_mises_below(-y, -m, k),
    ]
    yield from continuous("von_mises", formulas[:1], (1, 0, 0), (0.2, 0, 19.9), (0.2, 0, 20.1), (7, 0.7, 1e6))
    yield from continuous(
        "von_mises",
        formulas,
        (0.3, -1, 2),
        (1, 9, 1e-3),
        (-2, 0.5, 400),
        (2, -3, 60),
        (0.52, 0.5, 3000),
        (-3.14159265, 1, 2),
    )


def von_mises_below(y: Real, location: Real, k: Real) -> Real:
    """The Fourier series, with its Bessel ratios by recurrence. The support starts at the rounded `-pi`."""
    with mp.extradps(int(k * (1 - cos(y - location)) / 2)):
        ratio, total = mpf(0), mpf(0)
        start, end = -float(pi) - location, y - location
        for n in range(int(sqrt(5 * k * mp.dps)) + mp.dps, 0, -1):
            ratio = 1 / (2 * n / k + ratio)
            total = ratio * ((sin(n * end) - sin(n * start)) / n + total)
        return (end - start + 2 * total) / (2 * pi)


def binomial_mass(y: int, n: int, p: Real) -> Real:
    return binomial(n, y) * p**y * (1 - p) ** (n - y)


def poisson_mass(y: int, rate: Real) -> Real:
    return rate**y * exp(-rate) / factorial(y)


def negative_binomial_mass(y: int, mean: Real, k: Real) -> Real:
    return rf(k, y) / factorial(y) * (mean / (mean + k)) ** y * (k / (mean + k)) ** k


def beta_binomial_mass(y: int, n: int, a: Real, b: Real) -> Real:
    return binomial(n, y) * beta(y + a, n - y + b) / beta(a, b)


def beta_neg_binomial_mass(y: int, r: Real, a: Real, b: Real) -> Real:
    return rf(r, y) / factorial(y) * beta(a + r, b + y) / beta(a, b)


def counts() -> Iterator[Case]:
    yield from discrete("bernoulli", summed(lambda y, p: p if y else 1 - p), ([0], [0.3]), ([0], [1e-20]))
    yield Case("bernoulli_lpmf(1 | a)", log, [[0.3], [1e-300]])
    yield from discrete(
        "bernoulli_logit", [lambda y, x: sigmoid(x if y else -x)], ([1], [0.3]), ([0], [900]), ([1], [30])
    )
    yield from discrete(
        "binomial", summed(binomial_mass), ([3, 10], [0.4]), ([0, 7], [1e-20]), ([2, 2000], [0.6]), ([90, 100], [0.01])
    )
    yield from discrete(
        "binomial_logit",
        [lambda y, n, x: binomial(n, y) * sigmoid(x) ** y * sigmoid(-x) ** (n - y)],
        ([3, 10], [0.4]),
        ([0, 1], [900]),
        ([5, 5], [-900]),
    )
    yield from discrete(
        "beta_binomial",
        summed(beta_binomial_mass),
        ([3, 10], [1.5, 2.5]),
        ([0, 4], [0.01, 30]),
        ([18, 20], [1e10, 1e12]),
    )
    yield from discrete("poisson", summed(poisson_mass), ([3], [2.2]), ([0], [1e-20]), ([2], [900]), ([80], [0.5]))
    yield from discrete(
        "poisson_log", [lambda y, x: poisson_mass(y, exp(x))], ([3], [0.7]), ([2], [-900]), ([100000], [11.5])
    )
    yield from discrete(
        "neg_binomial_2",
        summed(negative_binomial_mass),
        ([3], [2.2, 1.5]),
        ([39], [30, 1e12]),
        ([0], [1e9, 0.01]),
        ([90], [0.1, 5]),
        ([3], [400, 1e12]),
    )
    yield from discrete(
        "neg_binomial_2_log",
        [lambda y, x, k: negative_binomial_mass(y, exp(x), k)],
        ([3], [0.7, 1.5]),
        ([39], [3.5, 1e15]),
        ([2], [900, 2]),
    )
    yield from discrete(
        "neg_binomial", summed(lambda y, a, b: negative_binomial_mass(y, a / b, a)), ([3], [2.2, 1.5]), ([60], [2, 90])
    )
    yield from discrete(
        "beta_neg_binomial",
        summed(beta_neg_binomial_mass),
        ([3], [2.2, 1.5, 4]),
        ([0], [1e-9, 0.01, 0.3]),
        ([40], [1.5, 30, 2]),
        ([260], [30, 0.7, 9]),
        ([2], [2000, 3, 5000]),
        ([5], [2.2, 2**40, 2**41]),
    )
    yield from discrete(
        "yule_simon", summed(lambda y, a: a * beta(y, a + 1) if y else 0), ([3], [2.2]), ([40], [90]), ([3], [1e-12])
    )
    masses: list[Formula] = [lambda a, b: a * (1 - b) + b * (1 - a), lambda a, b: 1 - a * b, lambda a, b: a * b]
    yield from logs("poisson_binomial", "lpmf", "1 | [a, b]'", masses, [(0.3, 0.6), (1e-20, 1e-30)])
    yield Case("poisson_binomial_lccdf(1 | [a, b]')", lambda a, b: log(a * b), [(1e-200, 1e-180)])


def large_counts() -> Iterator[Case]:
    billion = 10**9
    yield from discrete("poisson", [poisson_mass], ([billion], [1.00002e9]), ([29000], [29100]), ([billion], [1e-9]))
    yield from discrete(
        "poisson",
        [poisson_mass, lambda y, x: gamma_tails(y + 1, x)[1], lambda y, x: gamma_tails(y + 1, x)[0]],
        ([100000], [100400]),
    )
    yield from discrete("poisson_log", [lambda y, x: poisson_mass(y, exp(x))], ([10**7], [16.118]), ([10**7], [-900]))
    yield from discrete("binomial", [binomial_mass], ([billion, 2 * billion], [0.50001]), ([3, billion], [2e-9]))
    yield from discrete(
        "binomial_logit",
        [lambda y, n, x: binomial(n, y) * sigmoid(x) ** y * sigmoid(-x) ** (n - y)],
        ([billion - 10**5, billion], [9.21]),
        ([10**5, billion], [900]),
    )
    yield from discrete(
        "neg_binomial_2", [negative_binomial_mass], ([billion], [2e9, 1.5]), ([billion], [1.00002e9, 1e10])
    )
    yield from discrete(
        "neg_binomial_2_log",
        [lambda y, x, k: negative_binomial_mass(y, exp(x), k)],
        ([billion], [21, 2]),
        ([billion], [-900, 2]),
    )
    yield from discrete(
        "beta_binomial",
        [beta_binomial_mass],
        ([300000000, billion], [2, 3]),
        ([0, billion], [0.5, 3]),
        ([300010000, billion], [3e11, 7e11]),
    )
    yield from discrete(
        "beta_neg_binomial",
        [beta_neg_binomial_mass],
        ([billion], [2.2, 1.5, 4]),
        ([0], [2.2, 1e12, 3e12]),
        ([7], [2.2, 1e12, 3e12]),
    )

    # With one parameter at 1, a tail is a ratio of beta functions.
    def power_below(y: int, n: int, a: Real) -> Real:
        return beta(y + 1 + a, n - y) / beta(y + 1, n - y)

    def geometric_above(y: int, a: Real, b: Real) -> Real:
        return beta(a, b + y + 1) / beta(a, b)

    for ending, side in (("lcdf", log), ("lccdf", lambda mass: log1p(-mass))):
        formula = partial(lambda side, a: side(power_below(300000000, billion, a)), side)
        yield Case(f"beta_binomial_{ending}(300000000 | {billion}, a, 1)", formula, [[2.5], [1e-3], [900]])
    for ending, side in (("lccdf", log), ("lcdf", lambda mass: log1p(-mass))):
        formula = partial(lambda side, a, b: side(geometric_above(billion, a, b)), side)
        yield Case(f"beta_neg_binomial_{ending}({billion} | 1, a, b)", formula, [(2.5, 4), (1e-3, 0.5), (3, 1e15)])
    yield from discrete(
        "yule_simon",
        [lambda y, a: a * beta(y, a + 1), lambda y, a: 1 - y * beta(y, a + 1), lambda y, a: y * beta(y, a + 1)],
        ([billion], [2.2]),
        ([billion], [1e-12]),
    )
    for y, n, good, bad in [
        (2, 5, 4, 7),
        (0, 5, 4, 7),
        (250010000, 500000000, 2 * billion, 2 * billion),
        (3, 9, 50, billion),
    ]:
        mass = binomial(good, y) * binomial(bad, n - y) / binomial(good + bad, n)
        yield Case(f"a * hypergeometric_lpmf({y} | {n}, {good}, {bad})", partial(lambda m, a: a * log(m), mass), [[1]])
    for y, first, last in [(2, -2, 5), (2 * billion - 1, -2 * billion, 2 * billion)]:
        for ending, share in [("lpmf", 1), ("lcdf", y - first + 1), ("lccdf", last - y)]:
            mass = mpf(share) / (last - first + 1)
            yield Case(
                f"a * discrete_range_{ending}({y} | {first}, {last})", partial(lambda m, a: a * log(m), mass), [[1]]
            )
