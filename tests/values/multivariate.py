"""Multivariate distributions and every form of the regressions, at ordinary and extreme points, with their draws."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product

from cases import Case, Formula, Matrix, Point, Real
from mpmath import beta, binomial, det, diag, exp, eye, fsum, inf, log, log1p, loggamma, matrix, mp, pi, sqrt


def cases() -> Iterator[Case]:
    for group in (elliptical, correlations, wisharts, shares, state_space, regressions, choices):
        yield from group()
    for expression, point in REJECTED.items():
        yield Case(expression, None, [point])


def steps_text(size: int) -> str:
    return f"linspaced_vector({size}, 1, {size})"


def steps(size: int) -> Matrix:
    return matrix(list(range(1, size + 1)))


def covariance_text(size: int, own: str, shared: str) -> str:
    return f"(diag_matrix({own} * {steps_text(size)}) + {shared})"


def covariance(size: int, own: Real, shared: Real) -> Matrix:
    return own * diag(steps(size)) + shared * mp.ones(size)


def log_det(value: Matrix) -> Real:
    """Scaled first, since mpmath takes a tiny pivot for zero."""
    return log(det(value / value[0, 0])) + value.rows * log(value[0, 0])


def normal(gap: Matrix, spread: Matrix) -> Real:
    return -(gap.T * spread**-1 * gap)[0] / 2 - log_det(2 * pi * spread) / 2


def elliptical() -> Iterator[Case]:
    """The sizes fall on either side of the library's switch from scalar loops to matrix routines."""
    points = [(0.3, -1, 0.4, 2.5), (1e8, 3, 1e-6, 2e-6), (1e-60, 3e-60, 1e-120, 2e-120), (1e50, 0, 1e100, 3e99)]

    def gaussian(size: int, power: int, a: Real, b: Real, c: Real, d: Real) -> Real:
        return normal(a * steps(size) - b, covariance(size, c, d) ** power)

    def student(size: int, a: Real, b: Real, c: Real, d: Real, freedom: Real) -> Real:
        gap, scale = a * steps(size) - b, covariance(size, c, d)
        constant = loggamma((freedom + size) / 2) - loggamma(freedom / 2) - log_det(pi * freedom * scale) / 2
        return constant - (freedom + size) / 2 * log1p((gap.T * scale**-1 * gap)[0] / freedom)

    def rows(size: int, a: Real, b: Real, c: Real, d: Real, e: Real) -> Real:
        kernel = covariance(size, c, d)
        return normal(a * steps(size), kernel / e) + normal(b * mp.ones(size, 1), kernel / 2)

    for size in (3, 9):
        y, location, spread = f"a * {steps_text(size)}", f"rep_vector(b, {size})", covariance_text(size, "c", "d")
        with_fifth = [(*point, 3.5) for point in points] + [(*points[0], fifth) for fifth in (1e-8, 1e12)]
        yield Case(f"multi_normal_prec_lpdf({y} | {location}, {spread})", partial(gaussian, size, -1), points)
        for ending, scale in [("", spread), ("_cholesky", f"cholesky_decompose({spread})")]:
            yield Case(f"multi_normal{ending}_lpdf({y} | {location}, {scale})", partial(gaussian, size, 1), points)
            yield Case(
                f"multi_student_t{ending}_lpdf({y} | e, {location}, {scale})", partial(student, size), with_fifth
            )
            yield Case(
                f"multi_gp{ending}_lpdf(append_col({y}, {location})' | {scale}, [e, 2]')",
                partial(rows, size),
                with_fifth,
            )
    yield Case(
        f"multi_normal_lpdf({{[a, b], [b, 0]}} | {{[0, a]', [b, b]'}}, {covariance_text(2, 'c', 'd')})",
        lambda a, b, c, d: fsum(normal(matrix(gap), covariance(2, c, d)) for gap in ([a, b - a], [0, -b])),
        points,
    )


def correlations() -> Iterator[Case]:
    def lkj(y: Matrix, shape: Real) -> Real:
        # Lewandowski, Kurowicka and Joe (2009), equation 16.
        halves = [(k, shape + (k - 1) / 2) for k in range(1, y.rows)]
        volume = fsum(k * ((2 * half - 1) * log(2) + log(beta(half, half))) for k, half in halves)
        return (shape - 1) * log(det(y)) - volume

    def alike(size: int, a: Real) -> Matrix:
        return a * mp.ones(size) + (1 - a) * eye(size)

    def of_factor(size: int, a: Real, shape: Real) -> Real:
        factor = mp.cholesky(alike(size, a))
        return lkj(alike(size, a), shape) + fsum((size - 1 - k) * log(factor[k, k]) for k in range(size))

    points = [(0.3, 2.5), (-0.1, 1), (0.999, 1e-8), (0.3, 1e12), (0.01, 1e4)]
    for size in (2, 6):
        y = f"(a * (1 - identity_matrix({size})) + identity_matrix({size}))"
        yield Case(f"lkj_corr_lpdf({y} | b)", partial(lambda n, a, b: lkj(alike(n, a), b), size), points)
        yield Case(f"lkj_corr_cholesky_lpdf(cholesky_decompose({y}) | b)", partial(of_factor, size), points)

    def scaled(a: Real, b: Real, c: Real, d: Real, shape: Real) -> Real:
        y = covariance(2, a, b)
        first, second = sqrt(y[0, 0]), sqrt(y[1, 1])
        logs = normal(matrix([log(first) - c, log(second)]), diag([d**2, 4])) - log(first * second)
        return logs + lkj(alike(2, b / first / second), shape)

    yield Case(
        f"lkj_cov_lpdf({covariance_text(2, 'a', 'b')} | [c, 0]', [d, 2]', e)",
        scaled,
        [(0.7, 1.5, -0.3, 0.8, 2.5), (0.7, 1.5, -0.3, 0.8, 1), (1e-100, 2e-100, 50, 1e-3, 1e6)],
    )


def wisharts() -> Iterator[Case]:
    def density(size: int, inverted: bool, of_factor: bool, a: Real, b: Real, c: Real, d: Real, n: Real) -> Real:
        y, scale = covariance(size, a, b), covariance(size, c, d)
        top, bottom = (scale, y) if inverted else (y, scale)
        ratio, factor = bottom**-1 * top, mp.cholesky(y / a) * sqrt(a)
        gammas = size * (size - 1) / 4 * log(pi) + fsum(loggamma((n - k) / 2) for k in range(size))
        value = n / 2 * log_det(ratio / 2) - (size + 1) / 2 * log_det(y) - fsum(ratio[k, k] for k in range(size)) / 2
        return value - gammas + of_factor * fsum(log(2 * factor[k, k] ** (size - k)) for k in range(size))

    for size, inverted in product((2, 5), (False, True)):
        name, texts = "inv_" * inverted + "wishart", [covariance_text(size, *names) for names in ("ab", "cd")]
        many = 1e8
        typical = many ** (-1 if inverted else 1)
        points = [
            (0.7, 1.5, 2, 0.4, 6.5),
            (0.7, 1.5, 2, 0.4, size - 1 + 1e-9),
            (1e-40, 2e-40, 1e30, 1e29, 6.5),
            (1e40, 2e40, 1e-30, 1e-29, 6.5),
            (2.0001 * typical, 0.4 * typical, 2, 0.4, many),
        ]
        yield Case(f"{name}_lpdf({texts[0]} | e, {texts[1]})", partial(density, size, inverted, False), points)
        yield Case(
            f"{name}_cholesky_lpdf(cholesky_decompose({texts[0]}) | e, cholesky_decompose({texts[1]}))",
            partial(density, size, inverted, True),
            points,
        )


def shares() -> Iterator[Case]:
    simplex, ways = "[a, b, 1 - a - b]'", log(binomial(302, 2))

    def dirichlet(a: Real, b: Real, *weights: Real) -> Real:
        terms = [(weight - 1) * log(y) - loggamma(weight) for y, weight in zip((a, b, 1 - a - b), weights)]
        return loggamma(fsum(weights)) + fsum(terms)

    def compound(counts: Point, *weights: Real) -> Real:
        def term(count: float, weight: Real) -> Real:
            return loggamma(weight + count) - loggamma(weight) - loggamma(count + 1)

        return fsum(map(term, counts, weights)) - term(sum(counts), fsum(weights))

    yield Case(
        f"dirichlet_lpdf({simplex} | [c, d, e]')",
        dirichlet,
        [
            (0.2, 0.5, 2, 0.5, 3),
            (1e-200, 1e-90, 1e-9, 4, 1),
            (0.2, 0.5, 1e-200, 2e-200, 1e-201),
            (0.25, 0.5, 1e4, 2e4, 1e4),
            (0.25, 0.5, 1e10, 2.0001e10, 1e10),
        ],
    )
    yield Case(
        f"multinomial_lpmf({{2, 0, 300}} | {simplex})",
        lambda a, b: ways + 2 * log(a) + 300 * log(1 - a - b),
        [(0.2, 0.5), (1e-200, 1e-9)],
    )
    yield Case(
        "multinomial_logit_lpmf({2, 0, 300} | [a, b, c]')",
        lambda *x: ways + 2 * x[0] + 300 * x[2] - 302 * log(fsum(map(exp, x))),
        [(0.3, -1, 2), (900, -900, 0), (-900, -900, -895)],
    )
    many = (100_000_000, 200_010_000, 100_000_000)
    many_ways, many_text = loggamma(sum(many) + 1) - fsum(loggamma(n + 1) for n in many), f"{{{str(many)[1:-1]}}}"
    yield Case(
        f"multinomial_lpmf({many_text} | {simplex})",
        lambda a, b: many_ways + fsum(n * log(p) for n, p in zip(many, (a, b, 1 - a - b))),
        [(0.25 + 2**-15, 0.5), (1e-200, 0.5)],
    )
    yield Case(
        f"multinomial_logit_lpmf({many_text} | [a, b, c]')",
        lambda *x: many_ways + fsum(n * odds for n, odds in zip(many, x)) - sum(many) * log(fsum(map(exp, x))),
        [(0.001, 0.69, 0), (900, -900, 0)],
    )
    yield Case(
        "dirichlet_multinomial_lpmf({2, 0, 300} | [a, b, c]')",
        partial(compound, (2, 0, 300)),
        [(0.3, 2, 5), (1e-100, 2e-100, 3e-100), (1e12, 1e11, 1e13)],
    )
    yield Case(f"dirichlet_multinomial_lpmf({many_text} | [a, b, c]')", partial(compound, many), [(0.3, 2, 5)])


def state_space() -> Iterator[Case]:
    """The truth is the joint normal distribution of all the observations."""

    def joint(shared: bool, a: Real, b: Real, c: Real, d: Real, e: Real) -> Real:
        y, design, move = matrix([a, 0.5, 1, -2, 3, a]), matrix([[1, b], [0.5, 2]]), matrix([[b, 1], [0, 0.75]])
        means, spreads = [matrix([a, 1])], [e * covariance(2, 1, 0.5)]
        for _ in range(3):
            means.append(move * means[-1])
            spreads.append(move * spreads[-1] * move.T + diag([d, 0]))
        whole = mp.zeros(6)
        for t in range(3):
            y[2 * t : 2 * t + 2, 0] -= design.T * means[t + 1]
            for s in range(t + 1):
                block = design.T * move ** (t - s) * spreads[s + 1] * design + (s == t) * covariance(2, c, shared * c)
                whole[2 * t : 2 * t + 2, 2 * s : 2 * s + 2] = block
                whole[2 * s : 2 * s + 2, 2 * t : 2 * t + 2] = block.T
        return normal(y, whole)

    for shared, noise in [(False, "[c, 2 * c]'"), (True, covariance_text(2, "c", "c"))]:
        yield Case(
            f"gaussian_dlm_obs_lpdf([[a, 1, 3], [0.5, -2, a]] | [[1, b], [0.5, 2]], [[b, 1], [0, 0.75]], {noise}, "
            f"[[d, 0], [0, 0]], [a, 1]', e * {covariance_text(2, '1', '0.5')})",
            partial(joint, shared),
            [(0.3, 0.9, 0.4, 1.5, 2), (0.3, 0.9, 0.4, 1.5, 1e12), (1e6, -3, 1e-3, 1e-9, 1e-9)],
        )


def log_sigmoid(x: Real) -> Real:
    return -log1p(exp(-x))


def log_binomial(y: int, trials: int, x: Real) -> Real:
    return log(binomial(trials, y)) + y * log_sigmoid(x) + (trials - y) * log_sigmoid(-x)


def log_negative_binomial(y: int, x: Real, precision: Real) -> Real:
    odds = x - log(precision)
    return log(binomial(y + precision - 1, y)) + y * log_sigmoid(odds) + precision * log_sigmoid(-odds)


# Each form of an argument, and what it means for each of two observations.
OUTCOMES = {"{0, 1}": (0, 1), "1": (1, 1)}
DESIGNS = {"[[1, 2], [-1, 3]]": ((1, 2), (-1, 3)), "[1, 2]": ((1, 2), (1, 2))}
INTERCEPTS = {"a": (1, 1), "[a, 2 * a]'": (1, 2)}
LINEAR_POINTS = [(0.3, -1, 0.4, 1.5), (200, 30, 5, 1e-8), (-400, -30, -100, 1e12)]


def regressions() -> Iterator[Case]:
    """The last argument of a formula is the trials, or the multiple of `d` that is the scale."""
    families: list[tuple[str, dict[str, tuple[int, int]], Formula]] = [
        (
            "normal_id_glm_lpdf({y} | {x}, {last})",
            {"d": (1, 1), "[d, 3 * d]'": (1, 3)},
            lambda y, x, d, k: normal(matrix([y - x]), matrix([(k * d) ** 2])),
        ),
        ("bernoulli_logit_glm_lpmf({y} | {x})", {"": (1, 1)}, lambda y, x, d, k: log_binomial(y, k, x)),
        (
            "binomial_logit_glm_lpmf({y} | {last}, {x})",
            {"4": (4, 4), "{4, 90}": (4, 90)},
            lambda y, x, d, k: log_binomial(y, k, x),
        ),
        ("poisson_log_glm_lpmf({y} | {x})", {"": (1, 1)}, lambda y, x, d, k: y * x - exp(x) - loggamma(y + 1)),
        ("neg_binomial_2_log_glm_lpmf({y} | {x}, d)", {"": (1, 1)}, lambda y, x, d, k: log_negative_binomial(y, x, d)),
    ]

    def total(density: Formula, rows: list[tuple[Real, ...]], a: Real, b: Real, c: Real, d: Real) -> Real:
        return fsum(density(y, share * a + x[0] * b + x[1] * c, d, k) for y, x, share, k in rows)

    for call, lasts, density in families:
        for y, x, intercept, last in product(OUTCOMES, DESIGNS, INTERCEPTS, lasts):
            if (y, x) != ("1", "[1, 2]"):
                rows = list(zip(OUTCOMES[y], DESIGNS[x], INTERCEPTS[intercept], lasts[last]))
                outcome = y.replace("{0, 1}", "[0, 1]'") if "lpdf" in call else y
                text = call.format(y=outcome, x=f"{x}, {intercept}, [b, c]'", last=last)
                yield Case(text, partial(total, density, rows), LINEAR_POINTS)


def choices() -> Iterator[Case]:
    def ordinal(y: int, x: Point, a: Real, b: Real, c: Real, d: Real) -> Real:
        left, right = ([-inf, c, c + d, inf][k] - a * x[0] - b * x[1] for k in (y - 1, y))
        low, high = (-right, -left) if left > 0 else (left, right)
        return log(exp(log_sigmoid(high)) - exp(log_sigmoid(low)))

    def categorical(y: int, x: Point, a: Real, b: Real, c: Real, d: Real) -> Real:
        odds = [a + b * x[0], c * x[1], 1 + d * x[0] - x[1]]
        return odds[y - 1] - log(fsum(map(exp, odds)))

    def total(mass: Formula, rows: Sequence[tuple[int, Point]], *point: Real) -> Real:
        return fsum(mass(y, x, *point) for y, x in rows)

    points = [(0.3, -1, 0.4, 1.5), (900, 30, 5, 2**-10), (-400, -30, -100, 800)]
    for (y, outcomes), x in product({"{1, 3}": (1, 3), "2": (2, 2)}.items(), DESIGNS):
        rows = list(zip(outcomes, DESIGNS[x]))[: 1 if (y, x) == ("2", "[1, 2]") else 2]
        yield Case(f"ordered_logistic_glm_lpmf({y} | {x}, [a, b]', [c, c + d]')", partial(total, ordinal, rows), points)
        yield Case(
            f"categorical_logit_glm_lpmf({y} | {x}, [a, 0, 1]', [[b, 0, d], [0, c, -1]])",
            partial(total, categorical, rows),
            points,
        )


REJECTED: dict[str, Point] = {
    "gaussian_dlm_obs_lpdf([[1]] | [[1]], [[1]], [9]', [[a]], [0]', [[1]])": [-0.5],
    "gaussian_dlm_obs_lpdf([[1]] | [[1]], [[1]], [a]', [[9]], [0]', [[1]])": [-0.5],
    "gaussian_dlm_obs_lpdf([[1]] | [[1]], [[1]], [a]', [[0]], [0]', [[0]])": [0],
    "lkj_cov_lpdf([[1, a], [a, 1]] | [0, 0]', [1, 1]', 2)": [1.5],
    "inv_wishart_lpdf([[1, 0], [0, 1]] | a, [[1, 0], [0, 1]])": [1],
    "multi_student_t_lpdf([0]' | a, [0]', [[1]])": [0],
    "multi_gp_lpdf([[1]] | [[1]], [a]')": [0],
}


def draws() -> Iterator[tuple[str, str]]:
    """Laws that involve every coordinate, and that hold at extreme arguments too."""
    spread = covariance_text(6, "0.5", "2")
    factor, location = f"cholesky_decompose({spread})", steps_text(6)
    for ending, scale in [("", spread), ("_cholesky", factor)]:
        yield (
            f"dot_self({factor} \\ (multi_normal{ending}_rng({{-{location}', {location}'}}, {scale})[2] - {location}))",
            "chi_square_lcdf(x | 6)",
        )
        # The ratio of a chi-square to the sum with another is beta distributed.
        for freedom in (0.5, 1e9):
            length = f"dot_self({factor} \\ multi_student_t{ending}_rng({freedom}, zeros_vector(6), {scale}))"
            yield f"{length} / {freedom}", f"beta_lccdf(1 / (1 + x) | {freedom / 2}, 3)"
        squared = "tcrossprod" if ending else ""
        for freedom in (5.5, 1e6):
            # The total of the entries of `spread` is 82.5.
            yield (
                f"sum({squared}(wishart{ending}_rng({freedom}, {scale}))) / 82.5",
                f"chi_square_lcdf(x | {freedom})",
            )
            yield (
                f"sum({squared}(inv_wishart{ending}_rng({freedom}, {scale}))) / 82.5",
                f"inv_chi_square_lcdf(x | {freedom - 5})",
            )
        for shape in (0.01, 1e6):
            yield (
                f"(1 + {squared}(lkj_corr{ending}_rng(6, {shape}))[6, 4]) / 2",
                f"beta_lcdf(x | {shape + 2}, {shape + 2})",
            )
    yield f"quad_form({spread}, multi_normal_prec_rng(zeros_vector(6), {spread}))", "chi_square_lcdf(x | 6)"
    yield "dirichlet_rng([0.02, 0.5, 1e4]')[1]", "beta_lcdf(x | 0.02, 10000.5)"
    yield "multinomial_rng([0.5, 0, 1e-8, 0.5 - 1e-8]', 1000000000)[3]", "poisson_lcdf(x | 10)"
    yield "bernoulli_logit_glm_rng([2, 1], [0, 1]', [-1, 0.5]')[2]", "bernoulli_lcdf(x | inv_logit(-0.5))"
