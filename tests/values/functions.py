"""Scalar functions, containers, linear algebra, kernels and transforms."""

from collections.abc import Iterator, Sequence
from functools import partial

from cases import Case, Formula, Matrix, Point, Real, slopes
from mpmath import (
    beta,
    betainc,
    binomial,
    cholesky,
    det,
    diag,
    erfinv,
    exp,
    eye,
    ff,
    fsum,
    gammainc,
    log,
    loggamma,
    matrix,
    mp,
    mpf,
    ncdf,
    norm,
    pi,
    rf,
    sin,
    sqrt,
    tanh,
)
from univariate import sigmoid

POINT = (0.7, -1.3, 2.1, 0.4)


def cases() -> Iterator[Case]:
    for group in (scalars, containers, linear_algebra, kernels, transforms):
        yield from group()
    for expression, point in REJECTED.items():
        yield Case(expression, None, [point])


def at(expression: str, formula: Formula, *points: Point) -> Case:
    return Case(expression, formula, points)


def scalars() -> Iterator[Case]:
    yield at(
        "a * pi() + b * e() + c * sqrt2() + d * machine_precision()",
        lambda a, b, c, d: a * pi + b * mp.e + c * sqrt(2) + d / 2**52,
        POINT,
    )
    yield at("a * log2() + b * log10() + is_nan(not_a_number())", lambda a, b: a * log(2) + b * log(10) + 1, (1, 2))
    yield at("is_inf(a * negative_infinity()) + 2 * is_inf(a) + 4 * is_inf(not_a_number())", lambda a: 1, [1])
    yield at("step(a) + 2 * int_step(a) + 4 * step(0) + 8 * int_step(0)", lambda a: 3 * (a > 0) + 4, [0.5], [-0.5])
    yield at("ceil(a) + 10 * trunc(a)", lambda a: mp.ceil(a) + 10 * int(a), [1.5], [-1.5])
    yield at("fdim(a, b)", lambda a, b: max(a - b, 0), (2, 1), (1, 2))
    yield at("fma(a, b, c) + ldexp(d, 3)", lambda a, b, c, d: a * b + c + 8 * d, POINT)
    yield at(
        "square(a) + inv(b) + inv_sqrt(c) + inv_square(d)", lambda a, b, c, d: a**2 + 1 / b + c**-0.5 + d**-2, POINT
    )
    yield at("exp2(a) + log2(b) + log10(c)", lambda a, b, c: 2**a + log(b, 2) + log(c, 10), (0.7, 3, 5))
    yield at("log1m(a)", lambda a: log(1 - a), [0.3], [1e-20])
    yield at("log1p_exp(a)", lambda a: mp.log1p(exp(a)), [0.3], [900], [-50])
    yield at("log1m_inv_logit(a)", lambda a: -mp.log1p(exp(a)), [0.3], [900], [-50])
    yield at("log_diff_exp(a, b)", lambda a, b: log(exp(a) - exp(b)), (1, 0.3), (900, 899.999), (-900, -2000))
    yield at("log_diff_exp(a, negative_infinity()) + lmultiply(0, 0)", mpf, [2])
    yield at("lmultiply(a, b)", lambda a, b: a * log(b), (2, 3), (0, 3))
    yield at("log_mix(a, b, c)", lambda a, b, c: log(a * exp(b) + (1 - a) * exp(c)), (0.3, -1, 2), (0.3, -900, -2000))
    yield at("logit(a)", lambda a: log(a / (1 - a)), [0.3], [1e-200])
    yield at("log_inv_logit_diff(a, b)", lambda a, b: log(sigmoid(-b) - sigmoid(-a)), (1, -0.5), (901, 900))
    yield at("inv_cloglog(a)", lambda a: 1 - exp(-exp(a)), [0.3], [-50])
    yield at("Phi_approx(a)", lambda a: sigmoid(0.07056 * a**3 + 1.5976 * a), [0.3])
    yield at("std_normal_qf(a) + inv_erfc(b)", lambda a, b: sqrt(2) * erfinv(2 * a - 1) + erfinv(1 - b), (0.3, 1e-9))
    yield at("binary_log_loss(1, a) + binary_log_loss(0, b)", lambda a, b: -log(a * (1 - b)), (0.3, 0.4))
    yield at("beta(a, b)", beta, (0.3, 4))
    yield at(
        "inc_beta(a, b, c)", lambda a, b, c: betainc(a, b, 0, c, regularized=True), (2, 3.5, 0.3), (2, 0.1, 0.9999)
    )
    yield at("gamma_p(a, b) + 3 * gamma_q(a, b)", lambda a, b: 1 + 2 * gammainc(a, b, regularized=True), (2.5, 1.2))
    yield at("lmgamma(3, a)", lambda a: 1.5 * log(pi) + loggamma(a) + loggamma(a - 0.5) + loggamma(a - 1), [2.2])
    yield at("lchoose(a, b)", lambda a, b: log(binomial(a, b)), (7.5, 2.2), (1e12, 3), (4, 0))
    yield at("a * choose(33, 16) + choose(2, 3)", lambda a: a * binomial(33, 16), [1])
    yield at("log_rising_factorial(a, b)", lambda a, b: log(rf(a, b)), (2.5, 3.2), (1e15, 2))
    yield at("log_falling_factorial(a, b)", lambda a, b: log(ff(a, b)), (7.5, 3.2))
    yield at("rising_factorial(a, 3) + falling_factorial(b, 4)", lambda a, b: rf(a, 3) + ff(b, 4), (2.5, -1.2))
    yield at("normal_cdf([a, b] | 0, 1)", lambda a, b: ncdf(a) * ncdf(b), (0.3, -1))


def weighted(expression: str, elements: Formula, point: Point = POINT) -> Case:
    """Weights the elements by 1, 2, ..., so that their order counts. A matrix is listed by columns."""

    def formula(*values: Real) -> Real:
        return fsum(k * x for k, x in enumerate(elements(*values), 1))

    count = len(list(elements(*map(mpf, point))))
    return at(f"dot_product(to_vector({expression}), linspaced_vector({count}, 1, {count}))", formula, point)


def listed(expression: str, elements: str) -> Case:
    """For a function that only moves elements, which are named by letters and digits."""
    return weighted(
        expression, lambda *x: [x["abcd".index(name)] if name.isalpha() else int(name) for name in elements]
    )


def containers() -> Iterator[Case]:
    x, square = "[a, b, c, d]'", "[[a, b], [c, d]]"
    yield at(
        f"sum({square}) + prod({x}) + sum({{1, 2}}) * prod({{3, 4}})", lambda *x: fsum(x) + mp.fprod(x) + 36, POINT
    )
    yield at(
        f"max({x}) + 2 * min({square}) + max({{1, 3}}) * min({{5, 4}})", lambda *x: max(x) + 2 * min(x) + 12, POINT
    )
    yield at(
        f"mean({x}) + variance({x}) + sd({{a, b}})",
        lambda *x: fsum(x) / 4 + fsum((v - fsum(x) / 4) ** 2 for v in x) / 3 + abs(x[0] - x[1]) / sqrt(2),
        POINT,
    )
    yield at(f"log_sum_exp({x})", lambda *x: log(fsum(map(exp, x))), POINT, (900, 900, -900, 0))
    yield at(
        "log_sum_exp({a, b}) + log_sum_exp([a]) + exp(log_sum_exp(rep_vector(a, 0)))",
        lambda a, b: log(exp(a) + exp(b)) + a,
        (1, 2),
    )
    yield at("log_sum_exp([a, log_sum_exp(rep_vector(negative_infinity(), 3) + a), a])", lambda a: a + log(2), [1])
    yield at(
        "log_mix([a, 1 - a], {[b, c]', [c, d]'})",
        lambda a, b, c, d: log((a * exp(b) + (1 - a) * exp(c)) * (a * exp(c) + (1 - a) * exp(d))),
        POINT,
    )
    yield at(f"dot_self({x}) + norm1({x}) + norm2({x})", lambda *x: norm(x) ** 2 + norm(x, 1) + norm(x), POINT)
    yield at(
        "distance([a, b], [c, d]') + squared_distance(a, b)",
        lambda a, b, c, d: norm([a - c, b - d]) + (a - b) ** 2,
        POINT,
    )
    yield at(
        f"quantile({x}, 0.5) + quantile({x}, {{0.0, 1.0}})[2] + rank({x}, 1)",
        lambda a, b, c, d: (a + d) / 2 + c + 2,
        POINT,
    )
    yield weighted(f"softmax({x})", lambda *x: [exp(v) / fsum(map(exp, x)) for v in x])
    yield weighted(f"log_softmax({x})", lambda *x: [v - log(fsum(map(exp, x))) for v in x])
    yield weighted(f"cumulative_sum({x})", lambda *x: [fsum(x[: k + 1]) for k in range(4)])
    yield weighted("linspaced_array(3, b, a)", lambda a, b, c, d: [b, (a + b) / 2, a])
    yield weighted("uniform_simplex(2)", lambda *x: [0.5, 0.5])
    yield weighted(f"add_diag(add_diag({square}, 1), [a, b])", lambda a, b, c, d: [2 * a + 1, c, b, d + 1 + b])
    for expression, elements in {
        "sort_asc([a, b, c, d, 0, 9, 1])": "b0da1c9",
        "sort_desc({a, b, c, d, 1})": "c1adb",
        f"append_array(sort_indices_asc({x}), sort_indices_desc({x}))": "24133142",
        "append_array(sort_asc({3, 1, 2}), sort_desc(cumulative_sum({3, 1, 2})))": "123643",
        "append_row(rep_vector(a, 2), append_row(zeros_vector(1), ones_vector(2)))": "aa011",
        "append_col(rep_row_vector(a, 2), append_col(zeros_row_vector(1), ones_row_vector(2)))": "aa011",
        "{zeros_array(2), ones_array(2), one_hot_array(2, 2)}": "001101",
        "{zeros_int_array(2), ones_int_array(2), one_hot_int_array(2, 1)}": "001110",
        "append_col(append_col(a, one_hot_row_vector(2, 1)), b)": "a10b",
        "append_row(append_row(a, one_hot_vector(2, 2)), b)": "a01b",
        "{linspaced_int_array(4, 1, 8), linspaced_int_array(4, 1, 2)}": "13571122",
        "linspaced_row_vector(1, b, a)": "a",
        "append_row(rep_matrix(a, 1, 2), append_row(rep_matrix([b, c], 1), [d, 1]))": "abdac1",
        "append_row([1, 2], append_row([a, b], [c, d]))": "1ac2bd",
        "append_col(rep_matrix([a, b]', 2), append_col([c, d]', [1, 2]'))": "ababcd12",
        f"append_col([1, 2]', append_col({square}, [3, 4]'))": "12acbd34",
        f"to_array_1d(to_array_2d({square}))": "abcd",
        f"to_row_vector(to_matrix({square}))": "acbd",
        "to_array_1d({{1, 2}, {3, 4}})": "1234",
        "to_matrix({{a, b, 1}, {c, d, 2}})": "acbd12",
        "to_matrix({[a, b], [c, d]})": "acbd",
        f"to_matrix({x}, 2, 2)'": "acbd",
        f"to_matrix({x}, 2, 2, 0)": "acbd",
        "append_col(to_matrix([a, b]'), to_matrix([c, d])')": "abcd",
        f"append_col(row({square}, 2), sub_row({square}, 1, 2, 1))": "cdb",
        f"append_row(col({square}, 2), sub_col({square}, 1, 1, 2))": "bdac",
        f"block({square}, 2, 1, 1, 2)": "cd",
        f"diag_matrix(diagonal({square}))": "a00d",
        "identity_matrix(2)": "1001",
        f"symmetrize_from_lower_tri({square})": "accd",
        "csr_extract_w([[0, a], [b, c]])": "abc",
        "{csr_extract_v([[0, 7], [8, 9]]), csr_extract_u([[0, 7], [8, 9]])}": "212124",
        "csr_to_dense_matrix(2, 2, [a, b, c]', {2, 1, 2}, {1, 2, 4})": "0bac",
    }.items():
        yield listed(expression, elements)


def by_columns(value: Matrix) -> list[Real]:
    return [value[i, j] for j in range(value.cols) for i in range(value.rows)]


def lower(value: Matrix) -> Matrix:
    return matrix([[value[i, j] * (j <= i) for j in range(value.cols)] for i in range(value.rows)])


def trace(value: Matrix) -> Real:
    return fsum(value[i, i] for i in range(value.rows))


def linear_algebra() -> Iterator[Case]:
    """`G` is a general matrix, `S` is symmetric positive definite and `v` is a vector."""
    table: dict[str, Formula] = {
        "diag_pre_multiply({v}, {G})": lambda g, s, v: diag(v) * g,
        "diag_post_multiply({G}, {v})": lambda g, s, v: g * diag(v),
        "quad_form_diag({G}, {v})": lambda g, s, v: diag(v) * g * diag(v),
        "tcrossprod({G}) - 2 * crossprod({G})": lambda g, s, v: g * g.T - 2 * g.T * g,
        "multiply_lower_tri_self_transpose({G})": lambda g, s, v: lower(g) * lower(g).T,
        "quad_form({G}, {S}) + quad_form_sym({S}, {G})": lambda g, s, v: s * g * s + g.T * s * g,
        "[quad_form_sym({S}, {v}), trace_quad_form({G}, {v})]": lambda g, s, v: matrix(
            [(v.T * m * v)[0] for m in (s, g)]
        ),
        "[trace({G}), trace_quad_form({S}, {G})]": lambda g, s, v: matrix([trace(g), trace(g.T * s * g)]),
        "[trace_gen_quad_form({G}, {G}, {S})]": lambda g, s, v: matrix([trace(g * s * g * s)]),
        "rows_dot_product({G}, {S}) + rows_dot_self({G})": lambda g, s, v: matrix(
            [(g * (s + g.T))[i, i] for i in range(g.rows)]
        ),
        "columns_dot_product({G}, {S}) + columns_dot_self({G})": lambda g, s, v: matrix(
            [(g.T * (s + g))[i, i] for i in range(g.rows)]
        ),
        "matrix_power({G}, 5) + matrix_power({G}, -1)": lambda g, s, v: g**5 + g**-1,
        "[trace_dot({G}, {S})]": lambda g, s, v: matrix([trace(g * s)]),
        "matrix_exp({G})": lambda g, s, v: mp.expm(g),
        "matrix_exp_multiply({G}, {S})": lambda g, s, v: mp.expm(g) * s,
        "scale_matrix_exp_multiply(0.01, {G}, {S})": lambda g, s, v: mp.expm(0.01 * g) * s,
        "cholesky_decompose({S})": lambda g, s, v: cholesky(s),
        "mdivide_left_tri_low({G}, {v})": lambda g, s, v: lower(g) ** -1 * v,
        "mdivide_left_tri_low({G}, {S})": lambda g, s, v: lower(g) ** -1 * s,
        "mdivide_right_tri_low({v}', {G})": lambda g, s, v: v.T * lower(g) ** -1,
        "mdivide_left_spd({S}, {v}) + mdivide_right_spd({v}', {S})'": lambda g, s, v: 2 * s**-1 * v,
        "mdivide_right_spd({G}, {S})": lambda g, s, v: g * s**-1,
        "{G} \\ {v} + ({v}' / {G})'": lambda g, s, v: (g**-1 + g.T**-1) * v,
        "mdivide_right({S}, {G})": lambda g, s, v: s * g**-1,
        "inverse({G}) + inverse_spd({S}) + chol2inv(cholesky_decompose({S}))": lambda g, s, v: g**-1 + 2 * s**-1,
        "[determinant({G}), log_determinant({G}), log_determinant_spd({S})]": lambda g, s, v: matrix(
            [det(g), log(abs(det(g))), log(det(s))]
        ),
        "eigenvalues_sym({S})": lambda g, s, v: mp.eigsy(s)[0],
        "square(eigenvectors_sym({S}))": lambda g, s, v: mp.eigsy(s)[1].apply(lambda x: x**2),
        "qr_thin_R({G})": lambda g, s, v: cholesky(g.T * g).T,
        "qr_thin_Q({G})": lambda g, s, v: g * cholesky(g.T * g).T ** -1,
    }

    def elements(formula: Formula, size: int, a: Real, b: Real, c: Real, d: Real) -> list[Real]:
        steps = matrix(list(range(1, size + 1)))
        general = (a * steps + b) * (steps.T + c) / size + d * diag(steps)
        return by_columns(formula(general, c * diag(steps) + d * mp.ones(size), a * steps + b))

    # The two sizes fall on either side of the library's switch from scalar loops to matrix routines.
    for size in (3, 9):
        steps = f"linspaced_vector({size}, 1, {size})"
        names = {
            "G": f"add_diag((a * {steps} + b) * ({steps}' + c) / {size}, d * {steps})",
            "S": f"(diag_matrix(c * {steps}) + d)",
            "v": f"(a * {steps} + b)",
        }
        for expression, formula in table.items():
            if size == 3 or any(word in expression for word in ("cholesky", "tri_low")):
                yield weighted(expression.format(**names), partial(elements, formula, size))
    yield weighted(
        "csr_matrix_times_vector(2, 2, [a, b, 3]', {2, 1, 2}, {1, 2, 4}, [c, d]')",
        lambda a, b, c, d: [a * d, b * c + 3 * d],
    )


def kernels() -> Iterator[Case]:
    shapes: dict[str, Formula] = {
        "exp_quad": lambda r: exp(-(r**2) / 2),
        "exponential": lambda r: exp(-r),
        "matern32": lambda r: (1 + sqrt(3) * r) * exp(-sqrt(3) * r),
        "matern52": lambda r: (1 + sqrt(5) * r + 5 * r**2 / 3) * exp(-sqrt(5) * r),
    }
    inputs: dict[str, Formula] = {
        "{a, b}, c, d": lambda a, b, d: abs(a - b) / d,
        "{[a, 1]', [b, 2]'}, c, d": lambda a, b, d: norm([a - b, 1]) / d,
        "{[a, 1]', [b, 2]'}, c, {a, d}": lambda a, b, d: norm([(a - b) / a, 1 / d]),
    }

    def elements(shape: Formula, gap: Formula, a: Real, b: Real, c: Real, d: Real) -> list[Real]:
        return [c**2 * shape(r) for r in (0, gap(a, b, d), gap(a, b, d), 0)]

    for name, shape in shapes.items():
        for arguments, gap in inputs.items():
            yield weighted(f"gp_{name}_cov({arguments})", partial(elements, shape, gap))
    yield weighted(
        "gp_periodic_cov({a, b}, c, d, 3)",
        partial(elements, shapes["exp_quad"], lambda a, b, d: 2 * sin(pi * (a - b) / 3) / d),
    )
    yield weighted("gp_dot_prod_cov({a, b}, {c}, d)", lambda a, b, c, d: [d**2 + a * c, d**2 + b * c])
    yield weighted(
        "gp_dot_prod_cov({[a, b]', [c, 1]'}, d)",
        lambda a, b, c, d: [d**2 + x for x in (a**2 + b**2, a * c + b, a * c + b, c**2 + 1)],
    )


def transform(expression: str, elements: Formula, free: Sequence[int], point: Point) -> Case:
    """Adds the log determinant of the slopes of the `free` elements, which is found numerically."""
    plain = weighted(expression, elements, point)

    def formula(*y: Real) -> Real:
        rows = [slopes(partial(lambda k, *x: elements(*x)[k], k), y)[: len(free)] for k in free]
        assert plain.formula
        return plain.formula(*y) + log(abs(det(matrix(rows))))

    return at(plain.expression, formula, point)


def helmert(size: int) -> Matrix:
    return matrix([[(1 if i < n else -n * (i == n)) / sqrt(n * (n + 1)) for n in range(1, size)] for i in range(size)])


def simplex(*y: Real) -> list[Real]:
    weights = (helmert(len(y) + 1) * matrix(y)).apply(exp)
    return list(weights / fsum(weights))


def correlation_factor(below: Sequence[Sequence[Real]]) -> Matrix:
    factor = eye(len(below) + 1)
    for i, row in enumerate(below, 1):
        for j, share in enumerate([*map(tanh, row), 1]):
            factor[i, j] = share * sqrt(1 - fsum(factor[i, k] ** 2 for k in range(j)))
    return factor


def transforms() -> Iterator[Case]:
    three, y = POINT[:3], "[a, b, c]'"
    bounds: dict[str, Formula] = {
        "lower_bound_jacobian(a, b)": lambda a, b, c: [b + exp(a)],
        "upper_bound_jacobian(a, c)": lambda a, b, c: [c - exp(a)],
        "lower_bound_jacobian(a, negative_infinity())": lambda a, b, c: [a],
        "upper_bound_jacobian(a, positive_infinity())": lambda a, b, c: [a],
        "lower_upper_bound_jacobian(a, b, c)": lambda a, b, c: [b + (c - b) * sigmoid(a)],
        "lower_upper_bound_jacobian(a, b, positive_infinity())": lambda a, b, c: [b + exp(a)],
        "lower_upper_bound_jacobian(a, negative_infinity(), c)": lambda a, b, c: [c - exp(a)],
        "lower_upper_bound_jacobian(a, negative_infinity(), positive_infinity())": lambda a, b, c: [a],
        "offset_multiplier_jacobian(a, b, c)": lambda a, b, c: [b + c * a],
    }
    for expression, formula in bounds.items():
        yield transform(f"[{expression}]", formula, [0], three)
    yield transform(f"ordered_jacobian({y})", lambda a, b, c: [a, a + exp(b), a + exp(b) + exp(c)], range(3), three)
    yield transform(
        f"positive_ordered_jacobian({y})", lambda *y: [fsum(map(exp, y[:k])) for k in (1, 2, 3)], range(3), three
    )
    yield transform(f"simplex_jacobian({y})", simplex, range(3), three)
    yield transform(
        "stochastic_column_jacobian([[a, c], [b, d]])",
        lambda *y: simplex(*y[:2]) + simplex(*y[2:]),
        [0, 1, 3, 4],
        POINT,
    )
    yield transform(
        "stochastic_row_jacobian([[a, b], [c, d]])'", lambda *y: simplex(*y[:2]) + simplex(*y[2:]), [0, 1, 3, 4], POINT
    )
    yield weighted(f"sum_to_zero_jacobian({y})", lambda *y: helmert(4) * matrix(y), three)
    yield weighted(
        "sum_to_zero_jacobian([[a, b], [c, d]])",
        lambda *y: by_columns(helmert(3) * matrix([y[:2], y[2:]]) * helmert(3).T),
    )
    yield at(f"unit_vector_jacobian({y})[2]", lambda *y: y[1] / norm(y) - norm(y) ** 2 / 2, three)
    for point in (three, (0, 0, 0), (20, -1, 2)):
        yield transform(
            f"cholesky_factor_corr_jacobian({y}, 3)",
            lambda *y: by_columns(correlation_factor([y[:1], y[1:]])),
            [1, 2, 5],
            point,
        )

    def squared(factor: Matrix) -> list[Real]:
        return by_columns(factor * factor.T)

    yield transform(
        f"corr_matrix_jacobian({y}, 3)", lambda *y: squared(correlation_factor([y[:1], y[1:]])), [1, 2, 5], three
    )
    yield transform(
        f"cholesky_factor_cov_jacobian({y}, 2, 2)", lambda a, b, c: [exp(a), b, 0, exp(c)], [0, 1, 3], three
    )
    yield transform(f"cholesky_factor_cov_jacobian({y}, 3, 1)", lambda a, b, c: [exp(a), b, c], range(3), three)
    yield transform(
        f"cov_matrix_jacobian({y}, 2)", lambda a, b, c: squared(matrix([[exp(a), 0], [b, exp(c)]])), [0, 1, 3], three
    )


REJECTED: dict[str, Point] = {
    "log1m(a)": [1.5],
    "log_mix(a, 0, 0)": [1.5],
    "lchoose(2, a)": [4],
    "cholesky_decompose(diag_matrix([1, a, 1]'))[1, 1]": [-1],
    "cholesky_decompose(diag_matrix([1, a, 1, 1, 1, 1]'))[1, 1]": [0],
    "eigenvalues_sym([[1, a], [0, 1]])[1]": [1],
    "gp_exp_quad_cov({0.0}, 1, a)[1, 1]": [0],
    "lower_upper_bound_jacobian(0, a, 1)": [1],
    "offset_multiplier_jacobian(0, 0, a)": [0],
    "unit_vector_jacobian([a, 0]')[1]": [0],
}
