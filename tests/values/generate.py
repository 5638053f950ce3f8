"""Writes library.tsv and draws.tsv, the true values that the standard library is tested against. Needs mpmath.

A line of library.tsv is an expression in a, b, c and d, their values, the result and its slopes. The result includes
what a transform adds to the Jacobian, and is `reject` for a domain error.
A line of draws.tsv is a random draw and the log CDF at x that it follows.
"""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import distributions
import draws
import functions
from cases import Case, Real, slopes
from mpmath import mp, mpf


def main() -> None:
    mp.dps = 60
    folder = Path(__file__).parent
    lines = [line for case in chain(distributions.cases(), functions.cases()) for line in lines_of(case)]
    (folder / "library.tsv").write_text("".join(lines))
    (folder / "draws.tsv").write_text("".join(f"{draw}\t{log_cdf}\n" for draw, log_cdf in draws.cases()))


def lines_of(case: Case) -> Iterator[str]:
    for point in case.points:
        start = f"{case.expression}\t{','.join(repr(float(x)) for x in point)}"
        if case.formula is None:
            yield f"{start}\treject\t\n"
            continue
        exact = [mpf(x) for x in point]
        yield f"{start}\t{rounded(case.formula(*exact))}\t{','.join(map(rounded, slopes(case.formula, exact)))}\n"


def rounded(x: Real) -> str:
    return repr(float(x))


if __name__ == "__main__":
    main()
