"""Seeded data for each family of models, in a small and a large size."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Problem = tuple[dict[str, object], int]
Reals = NDArray[np.float64]
Ints = NDArray[np.int64]

SIZES = ("small", "large")


def simulate(family: str, size: str) -> Problem:
    """The data in the shape of CmdStan's JSON, and the number of unconstrained parameters."""
    simulator, *shapes = FAMILIES[family]
    data, dimension = simulator(np.random.default_rng(1), *shapes[SIZES.index(size)])
    return {name: np.asarray(value).tolist() for name, value in data.items()}, dimension


def regression(rng: Generator, rows: int, predictors: int) -> Problem:
    x = rng.normal(size=(rows, predictors))
    return {"N": rows, "K": predictors, "X": x, "y": rng.normal(1 + x @ rng.normal(size=predictors))}, predictors + 2


def glmm(rng: Generator, rows: int, predictors: int, groups: int) -> Problem:
    x, dose, group = rng.normal(size=(rows, predictors)), rng.normal(size=rows), rng.integers(groups, size=rows)
    intercept, slope = rng.normal(scale=0.5, size=(2, groups))
    y = coin_flips(rng, x @ rng.normal(scale=0.5, size=predictors) + intercept[group] + slope[group] * dose)
    data = {"N": rows, "K": predictors, "J": groups, "X": x, "dose": dose, "group": group + 1, "y": y}
    return data, predictors + 3 + 2 * groups


def ordinal(rng: Generator, rows: int, predictors: int, categories: int) -> Problem:
    x = rng.normal(size=(rows, predictors))
    latent = rng.logistic(x @ rng.normal(scale=0.5, size=predictors))
    y = np.searchsorted(np.linspace(-2, 2, categories - 1), latent) + 1
    return {"N": rows, "K": predictors, "C": categories, "X": x, "y": y}, predictors + categories - 1


def irt(rng: Generator, items: int, people: int) -> Problem:
    person, item = np.nonzero(rng.random((people, items)) < 0.8)
    gap = rng.normal(size=people)[person] - rng.normal(size=items)[item]
    y = coin_flips(rng, rng.lognormal(sigma=0.3, size=items)[item] * gap)
    data = {"N": len(y), "I": items, "P": people, "item": item + 1, "person": person + 1, "y": y}
    return data, people + 2 * items + 1


def mixture(rng: Generator, rows: int, components: int) -> Problem:
    data = {"N": rows, "K": components, "y": rng.normal(2.0 * rng.integers(components, size=rows) - 1)}
    return data, 3 * components - 1


def hmm(rng: Generator, rows: int, states: int) -> Problem:
    jumps = rng.integers(states, size=rows) * (rng.random(rows) < 0.2)
    return {"N": rows, "K": states, "y": rng.normal(2.0 * (np.cumsum(jumps) % states) - 1)}, states * states + states


def garch(rng: Generator, rows: int) -> Problem:
    y, variance = rng.standard_t(8, size=rows), 1.0
    for row in range(rows):
        y[row] *= np.sqrt(variance)
        variance = 0.2 + 0.15 * y[row] ** 2 + 0.6 * variance
    return {"N": rows, "y": y}, 5


def topics(rng: Generator, rows: int, count: int, vocabulary: int, documents: int) -> Problem:
    by_document = rng.dirichlet(np.full(count, 0.8), documents) @ rng.dirichlet(np.full(vocabulary, 0.5), count)
    word = np.concatenate([rng.choice(vocabulary, rows // documents, p=shares) for shares in by_document])
    document = np.repeat(np.arange(documents), rows // documents)
    data = {"N": len(word), "K": count, "V": vocabulary, "D": documents, "word": word + 1, "document": document + 1}
    return data, documents * (count - 1) + count * (vocabulary - 1)


def gp(rng: Generator, rows: int) -> Problem:
    x = np.sort(rng.uniform(-5, 5, size=rows))
    return {"N": rows, "x": x, "y": rng.normal(np.sin(x), 0.3)}, 3


def network(rng: Generator, rows: int, predictors: int, hidden: int) -> Problem:
    x = rng.normal(size=(rows, predictors))
    y = coin_flips(rng, np.tanh(x @ rng.normal(size=(predictors, hidden))) @ rng.normal(size=hidden))
    return {"N": rows, "K": predictors, "H": hidden, "X": x, "y": y}, (predictors + 2) * hidden + 1


def series(rng: Generator, rows: int) -> Problem:
    x = rng.uniform(-1, 1, size=rows)
    return {"N": rows, "x": x, "y": rng.poisson(np.exp(0.8 + 0.5 * x))}, 3


def recursion(rng: Generator, leaves: int) -> Problem:
    roots, children = list(range(1, leaves + 1)), []
    for parent in range(leaves + 1, 2 * leaves):
        children.append([roots.pop(rng.integers(len(roots))) for _ in range(2)])
        roots.append(parent)
    branch = rng.exponential(0.5, size=2 * leaves - 2)
    return {"N": leaves, "children": children, "trait": rng.integers(2, size=leaves), "branch": branch}, 2


def coin_flips(rng: Generator, log_odds: Reals) -> Ints:
    return (rng.logistic(log_odds) > 0).astype(np.int64)


# Each simulator, with its arguments for the small and the large size.
FAMILIES: dict[str, tuple[Callable[..., Problem], tuple[int, ...], tuple[int, ...]]] = {
    "regression": (regression, (100, 3), (20_000, 20)),
    "glmm": (glmm, (200, 3, 10), (20_000, 8, 400)),
    "ordinal": (ordinal, (100, 3, 4), (10_000, 8, 7)),
    "irt": (irt, (10, 25), (40, 600)),
    "mixture": (mixture, (100, 2), (10_000, 4)),
    "hmm": (hmm, (100, 2), (5_000, 4)),
    "garch": (garch, (100,), (10_000,)),
    "topics": (topics, (200, 2, 10, 10), (20_000, 5, 300, 100)),
    "gp": (gp, (25,), (500,)),
    "network": (network, (100, 3, 4), (2_000, 10, 16)),
    "series": (series, (50,), (2_000,)),
    "recursion": (recursion, (30,), (2_000,)),
}
