"""Decompositions, and the forms of the transforms that add no Jacobian."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from cases import Case, Formula, Matrix, Point, Real
from functions import POINT, at, by_columns, correlation_factor, helmert, listed, simplex, weighted
from mpmath import cholesky, exp, eye, fsum, log, matrix, mp, norm


def cases() -> Iterator[Case]:
    for group in (decompositions, constraining, unconstraining):
        yield from group()
    for expression, point in REJECTED.items():
        yield Case(expression, None, [point])


def decompositions() -> Iterator[Case]:
    """`X` is tall. What has a free sign is squared, or multiplied by what shares the sign."""

    def pseudoinverse(x: Matrix) -> Matrix:
        return (x.T * x) ** -1 * x.T

    def triangle(x: Matrix) -> Matrix:
        return cholesky(x.T * x).T

    def squares(x: Matrix) -> Matrix:
        return x.apply(lambda entry: entry**2)

    table: dict[str, Formula] = {
        "singular_values({X}) + singular_values({X}')": lambda x: 2 * mp.svd_r(x)[1],
        "square(svd_U({X})) + square(svd_V({X}'))": lambda x: 2 * squares(mp.svd_r(x)[0]),
        "svd_V({X}) * svd_U({X})'": lambda x: (mp.svd_r(x)[0] * mp.svd_r(x)[2]).T,
        "generalized_inverse({X}) + 2 * generalized_inverse({X}')'": lambda x: 3 * pseudoinverse(x),
        "generalized_inverse({X} * {X}')": lambda x: pseudoinverse(x).T * pseudoinverse(x),
        "qr_Q({X})[:, 1:2] + qr_thin_Q({X})": lambda x: 2 * x * triangle(x) ** -1,
        "tcrossprod(qr_Q({X})[:, 3:])": lambda x: eye(4) - x * pseudoinverse(x),
        "qr_R({X})": lambda x: matrix(triangle(x).tolist() + [[0, 0]] * 2),
        "qr_thin_R({X}')": lambda x: triangle(x[:2, :].T).T ** -1 * x[:2, :] * x.T,
    }

    def elements(formula: Formula, a: Real, b: Real, c: Real, d: Real) -> list[Real]:
        return by_columns(formula(matrix([[a, b], [c, d], [1, a], [b, -2]])))

    for expression, formula in table.items():
        yield weighted(expression.format(X="[[a, b], [c, d], [1, a], [b, -2]]"), partial(elements, formula))


def constraining() -> Iterator[Case]:
    def squared(factor: Matrix) -> list[Real]:
        return by_columns(factor * factor.T)

    y = "[a, b, c]'"
    table: dict[str, Any] = {
        "[lower_bound_constrain(a, b), upper_bound_constrain(a, c)]": lambda a, b, c: [b + exp(a), c - exp(a)],
        "[lower_upper_bound_constrain(a, b, c)]": lambda a, b, c: [b + (c - b) / (1 + exp(-a))],
        "[offset_multiplier_constrain(a, b, c)]": lambda a, b, c: [b + c * a],
        f"ordered_constrain({y})": lambda a, b, c: [a, a + exp(b), a + exp(b) + exp(c)],
        f"positive_ordered_constrain({y})": lambda *y: [fsum(map(exp, y[:k])) for k in (1, 2, 3)],
        f"simplex_constrain({y})": lambda *y: simplex(*y),
        f"unit_vector_constrain({y})": lambda *y: matrix(y) / norm(y),
        f"sum_to_zero_constrain({y})": lambda *y: helmert(4) * matrix(y),
        "stochastic_column_constrain([[a, c], [b, a]])": lambda a, b, c: simplex(a, b) + simplex(c, a),
        "stochastic_row_constrain([[a, b], [c, a]])'": lambda a, b, c: simplex(a, b) + simplex(c, a),
        f"cholesky_factor_corr_constrain({y}, 3)": lambda *y: by_columns(correlation_factor([y[:1], y[1:]])),
        "corr_matrix_constrain([a, b, 1, c, 2, -1]', 4)": lambda a, b, c: squared(
            correlation_factor([[a], [b, c], [1, 2, -1]])
        ),
        f"cholesky_factor_cov_constrain({y}, 2, 2)": lambda a, b, c: [exp(a), b, 0, exp(c)],
        f"cov_matrix_constrain({y}, 2)": lambda a, b, c: squared(matrix([[exp(a), 0], [b, exp(c)]])),
        "simplex_constrain({{[a]', [b]'}, {[c]', [1]'}})": lambda a, b, c: [
            p for y in (a, b, c, 1) for p in simplex(y)
        ],
    }
    for expression, formula in table.items():
        yield weighted(expression, formula, POINT[:3])
    yield at("ordered_jacobian({{[a, b]'}, {[c, d]'}})[2, 1, 2]", lambda a, b, c, d: c + exp(d) + b + d, POINT)
    yield listed("dims(simplex_constrain(rep_array([a]', 2, 0)))", "200")


def unconstraining() -> Iterator[Case]:
    """The constraining maps are known to be right, so a round trip proves an inverse."""
    y, square = "[a, b, c, d, 1, 2]'", "[[a, c, 1], [b, d, 2]]"
    for name, free, arguments in [
        *[(name, y, "") for name in ("ordered", "positive_ordered", "simplex", "sum_to_zero")],
        *[(name, square, "") for name in ("sum_to_zero", "stochastic_column", "stochastic_row")],
        ("cholesky_factor_corr", y, ", 4"),
        ("corr_matrix", y, ", 4"),
        ("cholesky_factor_cov", y, ", 3, 3"),
        ("cholesky_factor_cov", y, ", 6, 1"),
        ("cov_matrix", y, ", 3"),
    ]:
        yield listed(f"{name}_unconstrain({name}_constrain({{{free}}}{arguments}))", "abcd12")
    for name, bounds in [
        ("lower_bound", "b"),
        ("lower_bound", "negative_infinity()"),
        ("upper_bound", "b"),
        ("lower_upper_bound", "b, c"),
        ("offset_multiplier", "b, c"),
    ]:
        yield listed(f"{name}_unconstrain({name}_constrain({y}, {bounds}), {bounds})", "abcd12")
    yield at("unit_vector_unconstrain(unit_vector_constrain([a, b]'))[1]", lambda *y: y[0] / norm(y), POINT[:2])
    yield at("cholesky_factor_corr_unconstrain(cholesky_factor_corr_constrain([a]', 2))[1]", lambda a: a, [30], [-30])
    yield at("lower_upper_bound_unconstrain(a, -1, 0)", lambda a: log((1 + a) / -a), [-1e-100])


REJECTED: dict[str, Point] = {
    "lower_bound_unconstrain(a, 0)": [-1],
    "upper_bound_unconstrain(a, 0)": [1],
    "ordered_unconstrain([a, 1]')[1]": [1],
    "simplex_unconstrain({[0.5, 0.5]', [a, 0.5]'})[1, 1]": [0.6],
    "corr_matrix_unconstrain([[a, 0], [0, 1]])[1]": [2],
    "cov_matrix_unconstrain([[1, a], [a, 1]])[1]": [2],
}
