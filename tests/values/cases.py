"""What the tables of cases share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from mpmath import mpf

# mpmath has no type annotations.
Real = Any
Matrix = Any
Formula = Callable[..., Real]
Point = Sequence[float]


@dataclass
class Case:
    """An expression of the model language, and the same in mpmath. With no formula, each point is rejected."""

    expression: str
    formula: Formula | None
    points: Sequence[Point]


def slopes(formula: Formula, point: Sequence[Real]) -> list[Real]:
    """Central differences, whose error is far below a double's at 60 digits."""

    def slope(index: int) -> Real:
        # Some functions are singular at 1.
        size = abs(point[index] - 1) if 0 < abs(point[index] - 1) < 1e-6 else abs(point[index]) or 1
        step = size * mpf("1e-15")
        up, down = ([x + sign * step * (i == index) for i, x in enumerate(point)] for sign in (1, -1))
        return (formula(*up) - formula(*down)) / (2 * step)

    return [slope(index) for index in range(len(point))]
