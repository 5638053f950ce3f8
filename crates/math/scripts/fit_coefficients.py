"""Prints src/coefficients.rs. Run `cargo fmt` afterwards."""

from collections.abc import Callable, Iterable
from typing import Any

import mpmath as mp  # type: ignore[import-untyped]

Real = Any
mp.mp.dps = 70


def main() -> None:
    print("//! Written by `scripts/fit_coefficients.py`. Coefficients start at the constant term.")
    half = mp.log(2) / 2
    fit(
        "EXPM1",
        "(exp(r) - 1 - r) / r^2 for |r| <= log(2) / 2",
        lambda r: (mp.expm1(r) - r) / r**2,
        nodes(-half, half),
        9,
    )
    fit("ATANH", "2 (atanh(s) - s) / s^3 as a function of s^2 <= 0.0295", atanh_rest, nodes(0, 0.0295), 6)
    fit("ATANH_TO_A_THIRD", "`ATANH` for s^2 <= 1 / 9", atanh_rest, nodes(0, mp.mpf(1) / 9), 8)
    one_to_ten = [mp.exp(t) for t in nodes(0, mp.log(10))]
    fit(
        "LGAMMA",
        "lgamma(x) / ((x - 1) (x - 2)) on [1, 10]",
        lambda x: mp.loggamma(x) / (x - 1) / (x - 2),
        one_to_ten,
        9,
        9,
    )
    root = mp.findroot(mp.digamma, 1.46)
    table("DIGAMMA_ROOT", "The positive root of digamma, as a sum of two parts.", [root, root - float(root)])
    fit("DIGAMMA", "digamma(x) / (x - root) on [1, 10]", lambda x: mp.digamma(x) / (x - root), one_to_ten, 8, 8)
    # Repeating the node at zero makes Phi(0) exactly one half.
    to_forty = [mp.mpf(0)] * 400 + [2 * mp.expm1(t) for t in nodes(0, mp.log(21))]
    fit("MILLS", "Phi(-t) exp(t^2 / 2) on [0, 40]", lambda t: mp.ncdf(-t) * mp.exp(t * t / 2), to_forty, 9, 10)
    even = range(2, 18, 2)
    table("STIRLING", "B(2k) / (2k (2k - 1)), from k = 1.", [mp.bernoulli(k) / (k * (k - 1)) for k in even])
    table("STIRLING_SLOPE", "-B(2k) / 2k, from k = 1.", [-mp.bernoulli(k) / k for k in even])
    table("BERNOULLI", "B(2k), from k = 1.", [mp.bernoulli(k) for k in even])
    rising = [abs(mp.stirling1(10, k)) for k in range(11)]
    table("RISING", "x (x + 1) ... (x + 9).", rising)
    table("RISING_SLOPE", "The derivative of `RISING`.", [k * rising[k] for k in range(1, 11)])
    points, weights = mp.gauss_quadrature(32, "legendre01")
    table("GAUSS_NODES", "The nodes of Gauss-Legendre quadrature on [0, 1].", points)
    table("GAUSS_WEIGHTS", "The weights of `GAUSS_NODES`.", weights)


def atanh_rest(square: Real) -> Real:
    s = mp.sqrt(square)
    return 2 * (mp.atanh(s) - s) / s**3


def nodes(low: Real, high: Real, count: int = 80) -> list[Real]:
    return [low + (high - low) * (1 - mp.cospi(mp.mpf(2 * k + 1) / (2 * count))) / 2 for k in range(count)]


def fit(
    name: str, about: str, function: Callable[[Real], Real], points: list[Real], above: int, below: int = 0
) -> None:
    """Fits a ratio of polynomials of the given degrees, by Sanathanan and Koerner's reweighted least squares."""
    samples = [(x, function(x)) for x in points]
    denominator = [mp.mpf(1)]
    for _ in range(4 if below else 1):
        rows, right = [], []
        for x, y in samples:
            weight = 1 / (y * horner(denominator, x))
            rows.append([weight * x**k for k in range(above + 1)] + [-weight * y * x**k for k in range(1, below + 1)])
            right.append(weight * y)
        solution = list(mp.lu_solve(mp.matrix(rows), mp.matrix(right)))
        numerator = [float(c) for c in solution[: above + 1]]
        denominator = [1.0] + [float(c) for c in solution[above + 1 :]]
    error = max(abs(horner(numerator, x) / horner(denominator, x) / y - 1) for x, y in samples)
    about = f"{about}, within {float(error):.0e} relative."
    if below:
        table(f"{name}_NUMERATOR", about, numerator)
        table(f"{name}_DENOMINATOR", f"Divides `{name}_NUMERATOR`.", denominator)
    else:
        table(name, about, numerator)


def horner(coefficients: list[Real], x: Real) -> Real:
    total = mp.mpf(0)
    for coefficient in reversed(coefficients):
        total = total * x + coefficient
    return total


def table(name: str, about: str, values: Iterable[Real]) -> None:
    numbers = [float(value) for value in values]
    print(f"\n/// {about}\npub const {name}: [f64; {len(numbers)}] = {numbers};")


if __name__ == "__main__":
    main()
