"""Prints arviz.json: seeded draws with ArviZ's summaries of them."""

# mypy: allow-untyped-calls

import json
import math
from typing import Any

import arviz
import numpy as np
from numpy.typing import NDArray

Draws = NDArray[np.float64]
RNG = np.random.default_rng(1)


def autoregression(chains: int, draws: int, correlation: float) -> Draws:
    x = RNG.normal(size=(chains, draws))
    for t in range(1, draws):
        x[:, t] += correlation * x[:, t - 1]
    return x


def case(draws: Draws) -> dict[str, Any]:
    x = draws.round(3)
    figures = {
        "mean": x.mean(),
        "sd": x.std(ddof=1),
        "mcse": arviz.mcse(x),
        "median": np.median(x),
        "lower": np.quantile(x, 0.05),
        "upper": np.quantile(x, 0.95),
        "hdi_lower": arviz.hdi(x.ravel(), 0.9)[0],
        "hdi_upper": arviz.hdi(x.ravel(), 0.9)[1],
        "ess_bulk": arviz.ess(x),
        "ess_tail": arviz.ess(x, method="tail"),
        "rhat": arviz.rhat(x),
        "bfmi": arviz.bfmi(x)[0],
    }
    numbers = {name: np.asarray(value).item() for name, value in figures.items()}
    return {name: None if math.isnan(value) else value for name, value in numbers.items()} | {"draws": x.tolist()}


CASES = {
    "independent": autoregression(4, 100, 0),
    "antithetic": autoregression(2, 120, -0.7),
    "slow": autoregression(2, 400, 0.98),
    "odd length": autoregression(3, 51, 0.5),
    "one chain": autoregression(1, 151, 0.6),
    "shifted chain": autoregression(3, 90, 0.2) + np.array([[0], [0], [3]]),
    "wider chain": autoregression(2, 80, 0.2) * np.array([[1], [5]]),
    "heavy tails": RNG.standard_cauchy(size=(2, 70)) ** 3,
    "counts": RNG.poisson(3, size=(4, 61)).astype(float),
    "tied tenths": autoregression(3, 70, 0.4).round(0) / 10,
    "balanced coin": RNG.permutation(np.arange(80.0) % 2).reshape(2, 40),
    "rare event": (np.arange(100.0) == 17).astype(float).reshape(2, 50),
    "constant": np.full((2, 9), 2.5),
} | {f"{draws} draws": autoregression(2, draws, 0.3) for draws in range(3, 15)}

if __name__ == "__main__":
    lines = [f"{json.dumps(name)}:{json.dumps(case(x), separators=(',', ':'))}" for name, x in CASES.items()]
    print("{\n" + ",\n".join(lines) + "\n}")
