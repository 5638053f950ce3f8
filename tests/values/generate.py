"""Writes the tables of true values that the standard library is tested against. Needs mpmath.

A line of library.tsv is an expression in a, b, c and d, their values, the result and its slopes. The result includes
what a transform adds to the Jacobian, and is `reject` for a domain error.
scalars.tsv has the same form, and is held to a tighter tolerance. Its lines are slow to work out, so those that it
already has are kept: after changing a formula, delete its lines.
matrices.tsv and multivariate.tsv have that form too.
A line of draws.tsv or multivariate_draws.tsv is a random draw and the log CDF at x that it follows.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

import distributions
import draws
import functions
import matrices
import multivariate
import special
import univariate
from cases import Case, Point, Real, slopes
from mpmath import mp, mpf


def main() -> None:
    mp.dps = 60
    folder = Path(__file__).parent
    lines = [line for case in chain(distributions.cases(), functions.cases()) for line in lines_of(case)]
    (folder / "library.tsv").write_text("".join(lines))
    update(folder / "scalars.tsv", chain(univariate.cases(), special.cases()))
    for name, cases in [("matrices", matrices.cases()), ("multivariate", multivariate.cases())]:
        (folder / f"{name}.tsv").write_text("".join(line for case in cases for line in lines_of(case)))
    for name, laws in [("draws", draws.cases()), ("multivariate_draws", multivariate.draws())]:
        (folder / f"{name}.tsv").write_text("".join(f"{draw}\t{log_cdf}\n" for draw, log_cdf in laws))


def update(table: Path, cases: Iterable[Case]) -> None:
    known = {line.rsplit("\t", 2)[0]: line for line in table.read_text().splitlines(keepends=True)}
    singles = (replace(case, points=[point]) for case in cases for point in case.points)
    table.write_text("".join(known.get(start_of(one, one.points[0])) or next(lines_of(one)) for one in singles))


def start_of(case: Case, point: Point) -> str:
    return f"{case.expression}\t{','.join(repr(float(x)) for x in point)}"


def lines_of(case: Case) -> Iterator[str]:
    for point in case.points:
        start = start_of(case, point)
        if case.formula is None:
            yield f"{start}\treject\t\n"
            continue
        exact = [mpf(x) for x in point]
        yield f"{start}\t{rounded(case.formula(*exact))}\t{','.join(map(rounded, slopes(case.formula, exact)))}\n"


def rounded(x: Real) -> str:
    return repr(float(x))


if __name__ == "__main__":
    main()
