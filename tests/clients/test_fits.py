"""The files of a fit, as CmdStanPy, ArviZ and pandas read them."""

import io
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import arviz
import cmdstanpy
import numpy as np
import pandas
import pytest

Ppl = Callable[[str], str]
KNOWN = "known.stan --data known.json --seed 1"


def load(folder: str) -> Any:
    return cmdstanpy.from_output_files(folder)


def chains(folder: str) -> list[str]:
    return sorted(str(path) for path in Path(folder).glob("chain-*.csv"))


def test_cmdstanpy_loads_a_fit(ppl: Ppl) -> None:
    ppl(f"sample {KNOWN} --output fit --thin 2 --warmup 150")
    fit = load("fit")
    assert (fit.chain_ids, fit.num_draws_sampling, fit.thin) == ([1, 2, 3, 4], 1000, 2)
    assert fit.config.method_config.num_warmup == 150
    np.testing.assert_allclose(fit.grid.mean(axis=0), [[11, 12, 13], [21, 22, 23]], atol=0.15)
    assert list(fit.divergences) == [0] * 4
    assert load("fit/chain-3.csv").chains == 4


def test_arviz_agrees_with_the_summary(ppl: Ppl) -> None:
    ppl(f"sample {KNOWN} --output fit")
    ours = json.loads(ppl("summary fit --json"))["variables"]["grid.2.1"]
    for data in arviz.from_cmdstan(chains("fit")), arviz.from_cmdstanpy(load("fit")):
        draws = data.posterior["grid"].values[:, :, 1, 0]
        theirs = [draws.mean(), arviz.ess(draws), arviz.rhat(draws)]
        np.testing.assert_allclose([ours["mean"], ours["ess_bulk"], ours["rhat"]], theirs, rtol=1e-9)
        assert data.sample_stats["diverging"].shape == (4, 1000)


def test_lengthened_and_merged_fits_load(ppl: Ppl) -> None:
    for chain in 1, 2:
        ppl(f"sample {KNOWN} --chain-id {chain} --draws 50 --save again --output part-{chain}")
        ppl(f"resume part-{chain} --draws 120")
    assert load("part-2").chain_ids == [2]
    ppl("merge part-1 part-2 --output fit")
    fit = load("fit")
    assert list(fit.stan_variables()) == ["chance", "shares", "grid", "again"]
    np.testing.assert_array_equal(fit.draws()[:, 1], load("part-2").draws()[:, 0])
    assert arviz.from_cmdstan(chains("fit")).posterior["chance"].shape == (2, 120)


@pytest.mark.parametrize("command", ["sample", "vi", "laplace", "optimize"])
def test_every_method_loads_in_either_format(ppl: Ppl, command: str) -> None:
    ppl(f"{command} {KNOWN} --output csv")
    ppl(f"{command} {KNOWN} --output parquet --format parquet")
    table = pandas.read_parquet("parquet/chain-1.parquet")
    text = pandas.read_csv("csv/chain-1.csv", comment="#", dtype=float)
    pandas.testing.assert_frame_equal(table, text, check_exact=True)
    np.testing.assert_array_equal(np.atleast_1d(load("csv").chance)[: len(table)], table["chance"])
    np.testing.assert_array_equal(arviz.from_cmdstan(chains("csv")).posterior["chance"][0], table["chance"])
    assert ppl("summary csv --json") == ppl("summary parquet --json")


def test_the_summary_is_a_table(ppl: Ppl) -> None:
    ppl(f"sample {KNOWN} --output fit")
    table = pandas.read_csv(io.StringIO(ppl("summary fit --csv")), index_col="variable")
    assert dict(table.loc["grid[2,1]"]) == json.loads(ppl("summary fit --json"))["variables"]["grid.2.1"]
