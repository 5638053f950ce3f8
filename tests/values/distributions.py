"""Distributions over categories and vectors, the ends of supports, and rejections."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product

from cases import Case, Formula, Matrix, Point, Real
from mpmath import (
    beta,
    det,
    exp,
    eye,
    fprod,
    fsum,
    gamma,
    inf,
    log,
    log1p,
    matrix,
    mp,
    mpf,
    ncdf,
    npdf,
    pi,
    sqrt,
)
from univariate import binomial_mass, negative_binomial_mass, poisson_mass, sigmoid


def cases() -> Iterator[Case]:
    for group in (
        categories,
        hidden_markov,
        regressions,
        multivariate,
        ends_of_support,
    ):
        yield from group()
    for expression, points in REJECTED.items():
        yield Case(expression, None, points)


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
        ("-pi()", "pi()", "a, b", "von_mises"),
        ("-1", "5", "5, a, b", "beta_binomial"),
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
    "von_mises_lcdf(a | 0, b)": [(3.2, 1), (0, 0)],
    "wiener_lpdf(a | 1, b, c, 0)": [(0.3, 0.3, 0.5), (1, 0, 0.5), (1, 0.3, 1.1)],
    "wiener_lpdf(1 | 1, 0, a, 0, b, c, d)": [(0.2, 0, 0.4, 0), (0.5, -1, 0, 0), (0.5, 0, -1, 0), (0.5, 0, 0, -1)],
    "wiener_lccdf_unnorm(a, 1, 0.3, b, 0)": [(0.2, 0.5), (1, 1)],
    "bessel_second_kind(1, a) + modified_bessel_second_kind(1, b)": [(0, 1), (1, -1)],
    "log_modified_bessel_first_kind(a, b)": [(-1.5, 1), (1, -1)],
    "lambert_w0(a) + lambert_wm1(b)": [(-0.37, -0.1), (1, 0.1), (1, -0.37)],
    "inv_inc_beta(1, a, b) + std_normal_log_qf(c)": [(0, 0.5, -1), (1, 1.1, -1), (1, 0.5, 0.1)],
    "hypergeometric_1F0(1, a)": [[1]],
    "hypergeometric_2F1(1.5, 1, a, b)": [(2, 1.5), (2, 1), (-2, 0.5)],
    "hypergeometric_pFq([1, 2, 3], [1.5], a)": [[0.1]],
    "hypergeometric_pFq([1, 2], [1.5, 2.5], a)": [[-500]],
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
