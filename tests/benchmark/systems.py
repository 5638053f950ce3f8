"""The systems under comparison. Each turns a case into a function from a number of repeats to a measurement."""

import ctypes
import hashlib
import json
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from simulate import Reals

FOLDER = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "ppl-benchmark"


@dataclass
class Case:
    model: Path
    data: Path
    points: Path


@dataclass
class Measurement:
    densities: Reals
    gradients: Reals
    seconds_per_gradient: float
    compile_seconds: float | None = None


Runner = Callable[[int], Measurement]
System = Callable[[Case], Runner]


def ppl(program: Path, case: Case) -> Runner:
    command: list[str | Path] = [program, "log-density", case.model, "--data", case.data, "--at", case.points]
    return lambda repeats: parse(output_of([*command, "--repeat", str(repeats)]))


def stanli(fast_math: bool, case: Case) -> Runner:
    import stanli as package

    model = package.Model(stan_file=str(case.model), data=str(case.data), fast_math=fast_math)
    points = np.array(json.loads(case.points.read_text()))
    densities, gradients = map(np.array, zip(*map(model.log_prob_grad, points), strict=True))
    gradient = np.empty(points.shape[1])
    evaluate, loop = ctypes.cast(package._lib.stanli_grad, ctypes.c_void_p), stanli_loop()

    def run(repeats: int) -> Measurement:
        start = time.perf_counter()
        if loop.repeat(evaluate, model._m, points.ctypes.data, *points.shape, gradient.ctypes.data, repeats):
            raise RuntimeError("stanli rejected a point")
        return Measurement(densities, gradients, (time.perf_counter() - start) / repeats)

    return run


def cmdstan(home: Path, case: Case) -> Runner:
    program = build_with_cmdstan(home, case.model)
    return lambda repeats: parse(output_of([program, case.data, case.points, str(repeats)]))


@cache
def stanli_loop() -> ctypes.CDLL:
    source = FOLDER / "stanli_loop.c"
    path = cached(
        "stanli_loop.so",
        source.read_text(),
        lambda out: output_of(["cc", "-O2", "-shared", "-fPIC", source, "-o", out]),
    )
    library = ctypes.CDLL(str(path))
    pointer, count = ctypes.c_void_p, ctypes.c_long
    library.repeat.argtypes = [pointer, pointer, pointer, count, count, pointer, count]
    return library


def build_with_cmdstan(home: Path, model: Path) -> Path:
    """Uses CmdStan's own compiler flags and stanc's `--O1`, and writes nothing into CmdStan's folder."""
    compiler, linker, libraries = (make_variable(home, name) for name in ("COMPILE.cpp", "LINK.cpp", "LDLIBS"))
    # conda-forge's TBB needs the C++ library that lies beside it.
    linker = [*linker, *(f"-L{folder}" for folder in make_variable(home, "TBB_LIB"))]
    toolchain = f"{home} {compiler} {output_of([home / 'bin/stanc', '--version'])}"
    main_source = FOLDER / "cmdstan_main.cpp"

    def build_main(out: Path) -> None:
        output_of([*compiler, main_source, "-o", out], home)

    def build_header(out: Path) -> None:
        output_of([*compiler, "-x", "c++-header", "stan/src/stan/model/model_header.hpp", "-o", out], home)

    def build_model(out: Path) -> None:
        main = cached("main.o", toolchain + main_source.read_text(), build_main)
        header = cached("header.gch", toolchain, build_header).with_suffix("")
        source, compiled = out.with_suffix(".cpp"), out.with_suffix(".o")
        output_of([home / "bin/stanc", "--O1", f"--o={source}", model])
        output_of([*compiler, "-include", header, source, "-o", compiled], home)
        output_of([*linker, compiled, main, *libraries, "-o", out], home)
        source.unlink()
        compiled.unlink()

    return cached(model.stem, toolchain + main_source.read_text() + model.read_text(), build_model)


@cache
def make_variable(home: Path, name: str) -> list[str]:
    return shlex.split(output_of(["make", "--silent", f"print-{name}"], home).partition("=")[2])


def cached(name: str, inputs: str, build: Callable[[Path], object]) -> Path:
    """A file that is built once for each value of `inputs`."""
    path = CACHE / f"{hashlib.sha256(inputs.encode()).hexdigest()[:12]}-{name}"
    if not path.exists():
        print(f"building {name}", file=sys.stderr)
        CACHE.mkdir(parents=True, exist_ok=True)
        unfinished = CACHE / f"unfinished-{os.getpid()}-{name}"
        build(unfinished)
        unfinished.rename(path)
    return path


def output_of(command: list[str | Path], folder: Path | None = None) -> str:
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise RuntimeError(f"{command[0]} failed with status {result.returncode}:\n{result.stderr}")
    return result.stdout


def parse(text: str) -> Measurement:
    answer = json.loads(text)
    densities, gradients = (np.array([p[key] for p in answer["points"]], float) for key in ("log_density", "gradient"))
    return Measurement(densities, gradients, answer["seconds_per_gradient"], answer.get("compile_seconds"))
