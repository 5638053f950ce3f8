"""Writes complex_values.txt: a function, an argument, the value, and the slope where there is no cut."""

import cmath
from pathlib import Path

import mpmath

NAMES = ["exp", "log", "log10", "sqrt", "sin", "cos", "tan", "sinh", "cosh", "tanh"]
INVERSES = ["asin", "acos", "atan", "asinh", "acosh", "atanh"]
SMOOTH = [0.3 + 0.4j, -1.5 + 2j, -0.7 - 3j, 40 - 25j, 1e-9 + 2e-9j]
ON_AXES = [complex(x, y) for a in (0.5, 2.0, -0.5, -2.0) for zero in (0.0, -0.0) for x, y in ((a, zero), (zero, a))]


def line(name: str, *numbers: complex) -> str:
    return " ".join([name] + [f"{number.real!r} {number.imag!r}" for number in numbers]) + "\n"


def main() -> None:
    mpmath.mp.dps = 80
    lines = []
    for name in NAMES + INVERSES:
        function = getattr(mpmath, name)
        lines += [line(name, z, complex(function(z)), complex(mpmath.diff(function, mpmath.mpc(z)))) for z in SMOOTH]
        # mpmath has no signed zero, so the sides of a cut come from the C conventions of cmath.
        if name in ["log", "sqrt", *INVERSES]:
            lines += [line(name, z, getattr(cmath, name)(z)) for z in [*ON_AXES, complex(1e200, -1e200)]]
    Path(__file__).with_suffix(".txt").write_text("".join(lines))


if __name__ == "__main__":
    main()
