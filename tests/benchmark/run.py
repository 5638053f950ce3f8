"""Times one gradient of each benchmark model in ppl, and in stanli and CmdStan where they are installed.

It prints a Markdown table, and fails if a value or a gradient differs between two systems or two forms of a model.
CmdStan is the folder named by the environment variable CMDSTAN. See docs/performance.md.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
from collections.abc import Iterable
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import systems
from simulate import FAMILIES, SIZES, simulate
from systems import FOLDER, Case, Measurement, Runner, System

ROOT = FOLDER.parent.parent
POINTS = 4
ROUNDS = 5
TOLERANCE = 1e-7

Row = dict[str, Measurement]


def main() -> int:
    arguments = parse_arguments()
    chosen = {"ppl": partial(systems.ppl, arguments.ppl or build_ppl())} | ({} if arguments.no_peers else peers())
    peer_names = list(chosen)[1:]
    titles = ["Model", "Size", "Compile (ms)", *(f"{name} (µs)" for name in chosen)]
    titles += ["Best peer / ppl"] * bool(peer_names) + ["Loops / vectorised"]
    print_row(titles)
    print_row(["---"] * 2 + ["---:"] * (len(titles) - 2))

    faults, gains = [], []
    for family in arguments.models or FAMILIES:
        for size in [arguments.size] if arguments.size else SIZES:
            rows = measure_family(family, size, chosen, arguments.seconds)
            faults += [f"{family}, {size}: {fault}" for fault in disagreements(rows)]
            for name, row in rows.items():
                times = {system: measured.seconds_per_gradient for system, measured in row.items()}
                cells = [name, size, figure(1e3 * (row["ppl"].compile_seconds or 0))]
                cells += [figure(1e6 * times[system]) if system in times else "failed" for system in chosen]
                if peer_names:
                    best = min((times[peer] for peer in peer_names if peer in times), default=None)
                    gains += [best / times["ppl"]] if best else []
                    cells.append(figure(gains[-1]) if best else "")
                twin = rows[f"{family}_vectorised"]["ppl"] if name == f"{family}_loops" else None
                print_row([*cells, figure(times["ppl"] / twin.seconds_per_gradient) if twin else ""])
    if gains:
        print(f"\nGeometric mean of best peer / ppl: {figure(statistics.geometric_mean(gains))}")
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"any of {', '.join(FAMILIES)}; all by default")
    parser.add_argument("--size", choices=SIZES, help="both by default")
    parser.add_argument("--ppl", type=Path, help="the program to time; by default this tree's release build")
    parser.add_argument("--no-peers", action="store_true", help="time ppl alone")
    parser.add_argument("--seconds", type=float, default=0.05, help=f"the length of each of the {ROUNDS} timings")
    arguments = parser.parse_args()
    if unknown := set(arguments.models) - set(FAMILIES):
        parser.error(f"there is no model named {', '.join(sorted(unknown))}")
    return arguments


def build_ppl() -> Path:
    messages = systems.output_of(["cargo", "build", "--release", "--bin", "ppl", "--message-format=json"], ROOT)
    return next(Path(path) for line in messages.splitlines() if (path := json.loads(line).get("executable")))


def peers() -> dict[str, System]:
    found: dict[str, System] = {}
    if find_spec("stanli"):
        found |= {"stanli": partial(systems.stanli, False), "stanli, fast math": partial(systems.stanli, True)}
    else:
        print("stanli is not installed, so it is left out", file=sys.stderr)
    if home := os.environ.get("CMDSTAN"):
        found["CmdStan"] = partial(systems.cmdstan, Path(home).resolve())
    else:
        print("CMDSTAN is not set, so CmdStan is left out", file=sys.stderr)
    return found


def measure_family(family: str, size: str, chosen: dict[str, System], seconds: float) -> dict[str, Row]:
    """Every form of a model gets the same data and the same points."""
    content, dimension = simulate(family, size)
    with tempfile.TemporaryDirectory() as folder:
        data, points = Path(folder, "data.json"), Path(folder, "points.json")
        data.write_text(json.dumps(content))
        points.write_text(json.dumps(np.random.default_rng(2).uniform(-1, 1, (POINTS, dimension)).tolist()))
        models = sorted((FOLDER / "models").glob(f"{family}*.stan"))
        return {model.stem: measure(Case(model, data, points), chosen, seconds) for model in models}


def measure(case: Case, chosen: dict[str, System], seconds: float) -> Row:
    """Keeps each system's best round. The systems take turns, so that a busy spell falls on all of them."""
    runners: dict[str, tuple[Runner, int]] = {}
    for name, system in chosen.items():
        try:
            runner = system(case)
            runners[name] = (runner, repeats_for(runner, seconds))
        except RuntimeError as error:
            if name == "ppl":
                raise
            print(f"{name} cannot run {case.model.stem}: {error}", file=sys.stderr)
    rounds = [{name: runner(repeats) for name, (runner, repeats) in runners.items()} for _ in range(ROUNDS)]
    best = {name: min((row[name] for row in rounds), key=lambda m: m.seconds_per_gradient) for name in runners}
    best["ppl"].compile_seconds = min(row["ppl"].compile_seconds or 0 for row in rounds)
    return best


def repeats_for(runner: Runner, seconds: float) -> int:
    repeats = POINTS
    while (elapsed := repeats * runner(repeats).seconds_per_gradient) < seconds / 10:
        repeats *= 10
    return max(POINTS, round(repeats * seconds / elapsed))


def disagreements(rows: dict[str, Row]) -> Iterable[str]:
    first_name, first_row = next(iter(rows.items()))
    ours = first_row["ppl"]
    for name, row in rows.items():
        for system, theirs in row.items():
            gaps = theirs.densities - ours.densities
            if system.startswith("stanli"):
                # It drops the terms that do not depend on a parameter.
                gaps -= gaps[0]
            errors = {
                "log density": np.abs(gaps).max() / np.abs(ours.densities).max(),
                "gradient": np.abs(theirs.gradients - ours.gradients).max() / np.abs(ours.gradients).max(),
            }
            for what, error in errors.items():
                if not error <= TOLERANCE:
                    yield f"the {what} of {name} in {system} differs from that of {first_name} in ppl by {error:.1e}"


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def print_row(cells: list[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    sys.exit(main())
