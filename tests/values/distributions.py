"""Textbook densities and tail masses, at ordinary and extreme points."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product

from cases import Case, Formula, Matrix, Point, Real
from mpmath import (
    atan2,
    besseli,
    beta,
    betainc,
    binomial,
    cos,
    det,
    exp,
    expm1,
    eye,
    factorial,
    fprod,
    fsum,
    gamma,
    gammainc,
    inf,
    log,
    log1p,
    matrix,
    mp,
    mpf,
    ncdf,
    npdf,
    pi,
    quad,
    rf,
    sqrt,
)


def cases() -> Iterator[Case]:
    for group in (
        unbounded,
        positive,
        bounded,
        counts,
        categories,
        hidden_markov,
        regressions,
        multivariate,
        ends_of_support,
    ):
        yield from group()
    for expression, points in REJECTED.items():
        yield Case(expression, None, points)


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
        with mp.workdps(400):
            return 1 - below(y, *rest)

    return [mass, below, above]


def sigmoid(x: Real) -> Real:
    return 1 / (1 + exp(-x))


def t_density(z: Real, n: Real) -> Real:
    return (1 + z**2 / n) ** (-(n + 1) / 2) / (sqrt(n) * beta(n / 2, 0.5))


def t_below(z: Real, n: Real) -> Real:
    if abs(z) < 7:
        return 0.5 + z * t_density(0, n) * mp.hyp2f1(0.5, (n + 1) / 2, 1.5, -(z**2) / n)
    tail = betainc(n / 2, 0.5, 0, n / (n + z**2), regularized=True) / 2
    return tail if z < 0 else 1 - tail


def skew_normal_below(z: Real, shape: Real) -> Real:
    with mp.workdps(65):
        cuts = [0, shape / 16, shape / 4, shape]
        wedge = quad(lambda t: exp(-((z * t) ** 2) / 2) / (1 + t**2), cuts, method="gauss-legendre")
        return ncdf(z) - exp(-(z**2) / 2) * wedge / pi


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
    )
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
    )
    skew = shifted(
        lambda z, p: 2 * p * (1 - p) * exp(-2 * (p * z if z > 0 else (p - 1) * z)),
        laplace_below,
        lambda z, p: laplace_below(-z, 1 - p),
    )
    yield from continuous("skew_double_exponential", skew, (0.3, -1, 2, 0.2), (-2000, 0, 1, 0.7), (2000, 0, 1, 0.7))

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
    )


GAMMA: list[Formula] = [
    lambda y, a, b: b**a * y ** (a - 1) * exp(-b * y) / gamma(a),
    lambda y, a, b: gammainc(a, 0, b * y, regularized=True),
    lambda y, a, b: gammainc(a, b * y, inf, regularized=True),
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
    yield from continuous("gamma", GAMMA, *three, (1010, 1000, 1))
    yield from continuous("exponential", mapped(GAMMA, lambda y, r: (y, 1, r)), *two)
    yield from continuous("chi_square", mapped(GAMMA, lambda y, n: (y, n / 2, 0.5)), *two)
    yield from continuous("weibull", WEIBULL, *three)
    yield from continuous("rayleigh", mapped(WEIBULL, lambda y, s: (y, 2, sqrt(2) * s)), *two)
    three = [(1.3, 2.5, 0.8), (1e30, 15, 2), (1e-3, 3, 1.5)]
    yield from continuous("inv_gamma", reciprocal(GAMMA), *three)
    yield from continuous(
        "inv_chi_square", mapped(reciprocal(GAMMA), lambda y, n: (y, n / 2, 0.5)), *two[::2], (1e-4, 3)
    )
    yield from continuous(
        "scaled_inv_chi_square", mapped(reciprocal(GAMMA), lambda y, n, s: (y, n / 2, n * s**2 / 2)), *three
    )
    yield from continuous("frechet", mapped(reciprocal(WEIBULL), lambda y, a, s: (y, a, 1 / s)), *three)
    yield from continuous("lognormal", exponentiated(symmetric(npdf, ncdf)), *three, (1e-40, 0, 1))
    logistic = exponentiated(symmetric(lambda z: sigmoid(z) * sigmoid(-z), sigmoid))
    yield from continuous("loglogistic", mapped(logistic, lambda y, s, a: (y, log(s), 1 / a)), *three)
    lomax = shifted(lambda z, a: a * (1 + z) ** (-a - 1), lambda z, a: 1 - (1 + z) ** -a, lambda z, a: (1 + z) ** -a)
    yield from continuous("pareto_type_2", lomax, (1.3, -1, 2, 3), (1e-20, 1e-21, 1e10, 2), (1e200, 0, 1, 5))
    yield from continuous("pareto", mapped(lomax, lambda y, m, a: (y, m, m, a)), (1.3, 0.5, 3), (1e200, 2, 5))


def bounded() -> Iterator[Case]:
    def below(y: Real, a: Real, b: Real) -> Real:
        return betainc(a, b, 0, y, regularized=True)

    formulas: list[Formula] = [
        lambda y, a, b: y ** (a - 1) * (1 - y) ** (b - 1) / beta(a, b),
        below,
        lambda y, a, b: below(1 - y, b, a),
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
    )
    yield from continuous(
        "beta_proportion", mapped(formulas, lambda y, m, k: (y, m * k, (1 - m) * k)), (0.3, 0.6, 5), (0.9, 0.1, 800)
    )
    formulas = [lambda y, a, b: 1 / (b - a), lambda y, a, b: (y - a) / (b - a), lambda y, a, b: (b - y) / (b - a)]
    yield from continuous("uniform", formulas, (0.3, -1, 2), (1e-20, -1e-20, 1))
    yield from continuous(
        "von_mises",
        [lambda y, m, k: exp(k * cos(y - m)) / (2 * pi * besseli(0, k))],
        (0.3, -1, 2),
        (1, 0, 0),
        (0.2, 0, 19.9),
        (0.2, 0, 20.1),
        (7, 0.7, 1e6),
    )


def binomial_mass(y: int, n: int, p: Real) -> Real:
    return binomial(n, y) * p**y * (1 - p) ** (n - y)


def poisson_mass(y: int, rate: Real) -> Real:
    return rate**y * exp(-rate) / factorial(y)


def negative_binomial_mass(y: int, mean: Real, k: Real) -> Real:
    return rf(k, y) / factorial(y) * (mean / (mean + k)) ** y * (k / (mean + k)) ** k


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
        summed(lambda y, n, a, b: binomial(n, y) * beta(y + a, n - y + b) / beta(a, b)),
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
        [lambda y, r, a, b: rf(r, y) / factorial(y) * beta(a + r, b + y) / beta(a, b)],
        ([3], [2.2, 1.5, 4]),
        ([900], [1, 30, 2]),
    )
    yield from discrete("yule_simon", summed(lambda y, a: a * beta(y, a + 1) if y else 0), ([3], [2.2]), ([40], [90]))
    masses: list[Formula] = [lambda a, b: a * (1 - b) + b * (1 - a), lambda a, b: 1 - a * b, lambda a, b: a * b]
    yield from logs("poisson_binomial", "lpmf", "1 | [a, b]'", masses, [(0.3, 0.6), (1e-200, 1e-180)])
    yield Case("a * hypergeometric_lpmf(2 | 5, 4, 7)", lambda a: a * log(mpf(6 * 35) / 462), [[1]])
    for ending, share in [("lpmf", 1), ("lcdf", 5), ("lccdf", 3)]:
        yield Case(f"a * discrete_range_{ending}(2 | -2, 5)", partial(lambda n, a: a * log(mpf(n) / 8), share), [[1]])


def categories() -> Iterator[Case]:
    shares, odds = "[a, b, 1 - a - b]'", [(0.3, -1, 2), (900, -900, 0)]
    yield Case(f"categorical_lpmf({{1, 3}} | {shares})", lambda a, b: log(a * (1 - a - b)), [(0.2, 0.5)])
    yield Case("categorical_logit_lpmf(2 | [a, b, c]')", lambda *x: x[1] - log(fsum(map(exp, x))), odds)
    yield Case(
        f"multinomial_lpmf({{2, 0, 3}} | {shares})", lambda a, b: log(10 * a**2 * (1 - a - b) ** 3), [(0.2, 0.5)]
    )
    yield Case(
        "multinomial_logit_lpmf({2, 0, 3} | [a, b, c]')",
        lambda *x: log(10) + 2 * x[0] + 3 * x[2] - 5 * log(fsum(map(exp, x))),
        odds,
    )
    yield Case(
        "dirichlet_lpdf([a, 1 - a]' | [b, c]')",
        lambda y, a, b: log(y ** (a - 1) * (1 - y) ** (b - 1) / beta(a, b)),
        [(0.3, 2, 0.5), (0.3, 1, 1), (1e-200, 40, 3)],
    )
    yield Case(
        "dirichlet_multinomial_lpmf({2, 3} | [a, b]')",
        lambda a, b: log(10 * beta(a + 2, b + 3) / beta(a, b)),
        [(0.3, 2), (1e12, 1e11)],
    )

    def interval(below: Formula, y: int, x: Real, *cuts: Real) -> Real:
        left, right = ([-inf, *cuts, inf][k] - x for k in (y - 1, y))
        return log(below(-left) - below(-right) if left > 0 else below(right) - below(left))

    for name, below in [("logistic", sigmoid), ("probit", ncdf)]:
        for y in (1, 2, 3):
            yield Case(
                f"ordered_{name}_lpmf({y} | a, [b, c]')",
                partial(interval, below, y),
                [(0.3, -1, 2), (0, -1, 1), (90, 0, 1), (-90, 0, 1)],
            )
    yield Case(
        "ordered_logistic_glm_lpmf({1, 2} | [[2], [3]], [a]', [b, c]')",
        lambda a, b, c: interval(sigmoid, 1, 2 * a, b, c) + interval(sigmoid, 2, 3 * a, b, c),
        [(0.3, -1, 2)],
    )


def hidden_markov() -> Iterator[Case]:
    def paths(a: Real, b: Real, c: Real, d: Real) -> dict[tuple[int, int, int], Real]:
        emit, move, start = matrix([[a, b, 0], [1, a, b]]).apply(exp), matrix([[c, 1 - c], [0.25, 0.75]]), [d, 1 - d]
        return {
            (i, j, k): start[i] * emit[i, 0] * move[i, j] * emit[j, 1] * move[j, k] * emit[k, 2]
            for i, j, k in product((0, 1), repeat=3)
        }

    def second_is_first_state(*point: Real) -> Real:
        return fsum(mass for path, mass in paths(*point).items() if path[1] == 0) / fsum(paths(*point).values())

    arguments, points = (
        "[[a, b, 0], [1, a, b]], [[c, 1 - c], [0.25, 0.75]], [d, 1 - d]'",
        [(0.3, -1, 0.6, 0.2), (-900, -901, 0.6, 0.2)],
    )
    yield Case(f"hmm_marginal({arguments})", lambda *point: log(fsum(paths(*point).values())), points)
    yield Case(f"hmm_hidden_state_prob({arguments})[1, 2]", second_is_first_state, points)


def regressions() -> Iterator[Case]:
    models: list[tuple[str, Formula]] = [
        ("normal_id_glm_lpdf([0, 1]' | {}, d)", lambda y, x, d: npdf(y, x, d)),
        ("bernoulli_logit_glm_lpmf({{0, 1}} | {})", lambda y, x, d: binomial_mass(y, 1, sigmoid(x))),
        ("binomial_logit_glm_lpmf({{0, 1}} | 4, {})", lambda y, x, d: binomial_mass(y, 4, sigmoid(x))),
        ("poisson_log_glm_lpmf({{0, 1}} | {})", lambda y, x, d: poisson_mass(y, exp(x))),
        ("neg_binomial_2_log_glm_lpmf({{0, 1}} | {}, d)", lambda y, x, d: negative_binomial_mass(y, exp(x), d)),
    ]
    for call, mass in models:
        formula = partial(lambda f, a, b, c, d: log(f(0, a + b + 2 * c, d) * f(1, a - b + 3 * c, d)), mass)
        for intercept in ("a", "[a, a]'"):
            yield Case(call.format(f"[[1, 2], [-1, 3]], {intercept}, [b, c]'"), formula, [(0.3, -1, 0.4, 1.5)])
    yield Case(
        "categorical_logit_glm_lpmf({1, 2} | [[2], [3]], [a, 0]', [[b, c]])",
        lambda a, b, c: log(sigmoid(a + 2 * (b - c)) * sigmoid(-a - 3 * (b - c))),
        [(0.3, -1, 0.4)],
    )


def multivariate() -> Iterator[Case]:
    point = [(0.3, -1, 0.4, 2.5)]
    factor = "[[d, 0], [c, 1.5]]"

    def scale(c: Real, d: Real) -> Matrix:
        return matrix([[d**2, c * d], [c * d, c**2 + 2.25]])

    def normal(gap: Matrix, covariance: Matrix) -> Real:
        return -(gap.T * covariance**-1 * gap)[0] / 2 - log(det(2 * pi * covariance)) / 2

    def student(a: Real, b: Real, c: Real, d: Real) -> Real:
        gap = matrix([a - 1, b])
        return -(d + 2) / 2 * log1p((gap.T * scale(c, d) ** -1 * gap)[0] / d) - log(2 * pi * sqrt(det(scale(c, d))))

    for ending, argument in [("", f"tcrossprod({factor})"), ("_cholesky", factor)]:
        yield Case(
            f"multi_normal{ending}_lpdf([a, b]' | [1, 0]', {argument})",
            lambda a, b, c, d: normal(matrix([a - 1, b]), scale(c, d)),
            [*point, (1e6, 0, 1, 0.01)],
        )
        yield Case(f"multi_student_t{ending}_lpdf([a, b]' | d, [1, 0]', {argument})", student, point)
    yield Case(
        f"multi_normal_prec_lpdf({{[a, b], [b, a]}} | [0, 0], tcrossprod({factor}))",
        lambda a, b, c, d: normal(matrix([a, b]), scale(c, d) ** -1) + normal(matrix([b, a]), scale(c, d) ** -1),
        point,
    )
    yield Case(
        "multi_normal_lpdf(linspaced_vector(10, a, a + 9) | rep_vector(b, 10), add_diag(rep_matrix(c, 10, 10), d))",
        lambda a, b, c, d: normal(matrix([a + k - b for k in range(10)]), c * mp.ones(10) + d * eye(10)),
        point,
    )

    for name, kernel in (("multi_gp", f"tcrossprod({factor})"), ("multi_gp_cholesky", factor)):
        yield Case(
            f"{name}_lpdf([[a, b], [1, a]] | {kernel}, [2, d]')",
            lambda a, b, c, d: normal(matrix([a, b]), scale(c, d) / 2) + normal(matrix([1, a]), scale(c, d) / d),
            point,
        )

    def lkj(a: Real, b: Real, c: Real, shape: Real) -> Real:
        # Lewandowski, Kurowicka and Joe (2009), equation 16.
        volume = fprod((2 ** (2 * shape - 2 + k) * beta(shape + (k - 1) / 2, shape + (k - 1) / 2)) ** k for k in (1, 2))
        return log(det(matrix([[1, a, b], [a, 1, c], [b, c, 1]])) ** (shape - 1) / volume)

    correlation, points = (
        "[[1, a, b], [a, 1, c], [b, c, 1]]",
        [(0.3, -0.5, 0.2, 2.5), (0.3, -0.5, 0.2, 1), (0.01, 0, 0, 1e6)],
    )
    yield Case(f"lkj_corr_lpdf({correlation} | d)", lkj, points)
    yield Case(
        f"lkj_corr_cholesky_lpdf(cholesky_decompose({correlation}) | d)",
        lambda a, *rest: lkj(a, *rest) + log(1 - a**2) / 2,
        points,
    )

    def wishart(y: Matrix, n: Real, s: Matrix) -> Real:
        ratio = s**-1 * y
        total = 2**n * det(s) ** (n / 2) * sqrt(pi) * gamma(n / 2) * gamma((n - 1) / 2)
        return (n - 3) / 2 * log(det(y)) - (ratio[0, 0] + ratio[1, 1]) / 2 - log(total)

    def density(inverted: bool, of_factor: bool, a: Real, b: Real, c: Real, d: Real) -> Real:
        y, s = scale(b, a), scale(c, d)
        value = wishart(y**-1, 2 * d, s**-1) - 3 * log(det(y)) if inverted else wishart(y, 2 * d, s)
        return value + of_factor * log(4 * a**2 * 1.5)

    for name, inverted in [("wishart", False), ("inv_wishart", True)]:
        yield Case(
            f"{name}_lpdf(tcrossprod([[a, 0], [b, 1.5]]) | 2 * d, tcrossprod({factor}))",
            partial(density, inverted, False),
            point,
        )
        yield Case(
            f"{name}_cholesky_lpdf([[a, 0], [b, 1.5]] | 2 * d, {factor})", partial(density, inverted, True), point
        )


def ends_of_support() -> Iterator[Case]:
    """A truncation bound may be an end of the support, where the mass is 0 or 1 whatever the parameters are."""
    top, bottom = "positive_infinity()", "negative_infinity()"
    ends = [
        (bottom, top, "a, b", "normal cauchy logistic gumbel double_exponential"),
        (bottom, top, "a, b, 0.5", "student_t skew_normal exp_mod_normal skew_double_exponential"),
        ("0", top, "a, b", "lognormal gamma inv_gamma weibull loglogistic pareto scaled_inv_chi_square"),
        ("0", top, "a * b", "exponential chi_square inv_chi_square rayleigh"),
        ("0", "1", "a, b", "beta"),
    ]
    for first, last, arguments, names in ends:
        for name in names.split():
            certain = f"{name}_lccdf({first} | {arguments}) + {name}_lcdf({last} | {arguments})"
            impossible = f"exp({name}_lcdf({first} | {arguments})) + exp({name}_lccdf({last} | {arguments}))"
            yield Case(f"{certain} + {impossible}", lambda a, b: 0, [(0.7, 1.5)])
    yield Case(
        "poisson_lpmf(0 | 0) + poisson_log_lpmf(0 | negative_infinity()) + binomial_lpmf(3 | 3, 1) + a", mpf, [[1]]
    )
    yield Case("beta_lpdf(0 | 1, a) + weibull_lpdf(0 | 1, a) + chi_square_lpdf(0 | 2)", lambda a: -log(2), [[1.5]])
    yield Case(
        "exp(uniform_lpdf(a | 0, 1)) + exp(lognormal_lpdf(0 | a, 1)) + exp(inv_gamma_lpdf(a | 1, 1))",
        lambda a: 0,
        [[-1]],
    )


REJECTED: dict[str, Sequence[Point]] = {
    "normal_lpdf(a | b, c)": [(0, 0, 0), (0, 0, -1)],
    "normal_lpdf(0 | a * positive_infinity(), 1)": [[1]],
    "normal_lcdf(sqrt(a) | 0, 1)": [[-1]],
    "student_t_lpdf(0 | a, 0, 1)": [[0]],
    "gamma_lpdf(a | b, c)": [(0, 1, 1), (1, 0, 1), (1, 1, -1)],
    "exponential_lpdf(a | 1)": [[-1]],
    "lognormal_lpdf(a | 0, 1)": [[-1]],
    "pareto_type_2_lpdf(a | 1, 1, 1)": [[0]],
    "beta_lpdf(a | b, 1)": [(1.1, 1), (0.5, 0)],
    "uniform_lpdf(0 | a, b)": [(1, 1), (1, -1)],
    "bernoulli_lpmf(1 | a)": [[1.1], [-0.1]],
    "bernoulli_logit_lpmf(2 | a)": [[0]],
    "binomial_lpmf(4 | 3, a)": [[0.5]],
    "poisson_lpmf(-1 | a)": [[1]],
    "neg_binomial_2_lpmf(1 | a, b)": [(0, 1), (1, 0)],
    "categorical_lpmf(1 | [a, b]')": [(0.5, 0.6), (1.5, -0.5)],
    "categorical_logit_lpmf(3 | [a, 0]')": [[0]],
    "ordered_logistic_lpmf(1 | 0, [a, b]')": [(1, 1), (2, 1)],
    "dirichlet_lpdf([a, b]' | [1, 1]')": [(0.5, 0.6)],
    "multi_normal_lpdf([0, 0]' | [0, 0]', [[1, a], [b, 1]])": [(0.1, 0.2), (1, 1), (2, 2)],
    "multi_normal_cholesky_lpdf([0, 0]' | [0, 0]', [[a, b], [0, 1]])": [(-1, 0), (1, 0.5)],
    "lkj_corr_lpdf([[a, 0], [0, 1]] | 2)": [[2]],
    "wishart_lpdf([[1, 0], [0, 1]] | a, [[1, 0], [0, 1]])": [[1]],
}
