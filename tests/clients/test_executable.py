"""CmdStanPy, driving the executables of `ppl build`."""

import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import arviz
import cmdstanpy
import numpy as np
import pytest
from scipy import stats

Ppl = Callable[[str], str]
DATA = {"flips": 10, "heads": 7}
CENTRES = np.array([[11, 12, 13], [21, 22, 23]])
POINT = {"chance": 0.25, "shares": [0.5, 0.3, 0.2], "grid": CENTRES + 1.0}
PAIR = "parameters { vector[2] x; } model { x ~ multi_normal([0, 0], [[4, 5.4], [5.4, 9]]); }"
COVARIANCE = np.array([[4, 5.4], [5.4, 9]])


def build(ppl: Ppl, source: str) -> Any:
    Path("other.stan").write_text(source)
    ppl("build other.stan")
    return cmdstanpy.CmdStanModel(exe_file="other")


@pytest.fixture
def model(ppl: Ppl) -> Any:
    ppl("build known.stan")
    return cmdstanpy.CmdStanModel(exe_file="known")


def assert_is_the_posterior(fit: Any, slack: float = 1) -> None:
    assert fit.chance.mean() == pytest.approx(8 / 12, abs=0.015 * slack)
    np.testing.assert_allclose(fit.shares.mean(axis=0), [0.2, 0.3, 0.5], atol=0.015 * slack)
    np.testing.assert_allclose(fit.grid.mean(axis=0), CENTRES, atol=0.2 * slack)
    np.testing.assert_allclose(fit.grid.std(axis=0), 2, atol=0.2 * slack)


def test_info(model: Any) -> None:
    info = model.exe_info()
    assert [info[key] for key in ("stan_version_major", "stan_version_minor", "STAN_THREADS")] == ["2", "39", "true"]


def test_sampling_gives_the_draws_of_ppl_sample(ppl: Ppl, model: Any) -> None:
    fit = model.sample(DATA, seed=1, output_dir="output")
    assert_is_the_posterior(fit)
    ppl("sample known.stan --data known.json --seed 1 --output fit")
    own: Any = cmdstanpy.from_output_files("fit")
    again: Any = cmdstanpy.from_output_files("output")
    np.testing.assert_array_equal(fit.draws(), own.draws())
    np.testing.assert_array_equal(fit.draws(), again.draws())
    assert arviz.from_cmdstanpy(fit).posterior["grid"].shape == (4, 1000, 2, 3)
    assert arviz.from_cmdstan(fit.csv_files).posterior["grid"].shape == (4, 1000, 2, 3)
    summary = json.loads(ppl(f"summary {' '.join(fit.csv_files)} --json"))
    assert summary["variables"] == json.loads(ppl("summary fit --json"))["variables"]


def test_chains_in_processes_of_their_own(model: Any) -> None:
    fit = model.sample(DATA, seed=1, chain_ids=[2, 5, 7, 8], force_one_process_per_chain=True)
    assert_is_the_posterior(fit)
    assert len(set(fit.draws()[0, :, 0])) == 4


def test_explicit_arguments_are_honoured(model: Any) -> None:
    options = {"iter_warmup": 123, "iter_sampling": 50, "thin": 3, "max_treedepth": 2, "sig_figs": 3}
    fit = model.sample(DATA, seed=1, chains=2, **options)
    assert fit.draws().shape[:2] == (17, 2) and fit.config.method_config.num_warmup == 123
    assert fit.method_variables()["treedepth__"].max() == 2
    assert all(float(f"{value:.3g}") == value for value in fit.chance)
    bold, careful = (model.sample(DATA, seed=1, iter_warmup=300, adapt_delta=delta) for delta in (0.6, 0.95))
    assert bold.method_variables()["accept_stat__"].mean() == pytest.approx(0.6, abs=0.1)
    assert careful.method_variables()["accept_stat__"].mean() == pytest.approx(0.95, abs=0.03)
    assert model.sample(DATA, seed=1, iter_sampling=0).draws().shape[0] == 0


@pytest.mark.parametrize("argument", [{"save_warmup": True}, {"adapt_init_phase": 9}, {"save_diagnostics": True}])
def test_other_arguments_are_errors(model: Any, argument: dict[str, Any]) -> None:
    with pytest.raises(RuntimeError, match="cannot honour"):
        model.sample(DATA, **argument)


def test_a_fault_in_the_data_reaches_the_client(model: Any) -> None:
    with pytest.raises(RuntimeError, match="heads"):
        model.sample({"flips": 10})


def test_metrics_are_learnt_and_can_be_given_back(ppl: Ppl) -> None:
    model = build(ppl, PAIR)
    dense = model.sample(seed=1, metric="dense_e")
    np.testing.assert_allclose(dense.inv_metric[0], COVARIANCE, rtol=0.05)
    unit = model.sample(seed=1, metric="unit_e")
    np.testing.assert_allclose(np.cov(unit.x.T), COVARIANCE, rtol=0.25)
    for inverse in COVARIANCE, np.diag(COVARIANCE):
        fixed = model.sample(seed=1, adapt_engaged=False, iter_warmup=10, step_size=0.3, inv_metric=inverse)
        assert set(fixed.method_variables()["stepsize__"].flat) == {0.3}
        np.testing.assert_allclose(np.cov(fixed.x.T), COVARIANCE, rtol=0.25)
    # A given metric is the first, and it stays if warmup is too short to learn another.
    kept = model.sample(seed=1, iter_warmup=5, iter_sampling=1, inv_metric=COVARIANCE)
    np.testing.assert_allclose(kept.inv_metric[3], COVARIANCE, rtol=1e-12)


def test_initial_values_and_fixed_parameters(model: Any) -> None:
    inits = [POINT, {**POINT, "chance": 0.9}]
    fit = model.sample(DATA, seed=1, chains=2, inits=inits, fixed_param=True)
    np.testing.assert_allclose(fit.chance, np.repeat([0.25, 0.9], 1000))
    assert fit.again[:1000].mean() == pytest.approx(2.5, abs=0.2)
    still = {"adapt_engaged": False, "iter_warmup": 0, "iter_sampling": 1, "step_size": 1e-9, "max_treedepth": 1}
    np.testing.assert_allclose(model.sample(DATA, chains=2, inits=inits, **still).chance, [0.25, 0.9], atol=1e-6)
    np.testing.assert_allclose(model.sample(DATA, inits=0, **still).grid, 0, atol=1e-6)
    assert 0 < abs(model.sample(DATA, inits=0.1, **still).grid).max() <= 0.1 + 1e-6


def test_a_model_without_parameters(ppl: Ppl) -> None:
    fit = build(ppl, "generated quantities { real x = normal_rng(3, 1); }").sample(seed=1)
    assert fit.x.mean() == pytest.approx(3, abs=0.1) and fit.step_size.shape == (4,)


def test_generated_quantities_follow_from_the_draws_exactly(model: Any) -> None:
    fit = model.sample(DATA, seed=1, iter_sampling=200)
    quantities = model.generate_quantities(DATA, fit, seed=1)
    assert quantities.column_names[0] == "again"
    np.testing.assert_array_equal(quantities.stan_variable("copy"), fit.grid)
    np.testing.assert_array_equal(quantities.again, fit.again)
    more = model.generate_quantities({**DATA, "flips": 10_000}, fit.csv_files, seed=2)
    np.testing.assert_allclose(more.again / 10_000, fit.chance, atol=0.03)


def test_generated_quantities_of_another_model_are_an_error(ppl: Ppl, model: Any) -> None:
    with pytest.raises(RuntimeError, match="no column for the parameter `chance`"):
        model.generate_quantities(DATA, build(ppl, PAIR).sample(chains=1, iter_sampling=5))


def test_log_prob(model: Any) -> None:
    expected = stats.binom.logpmf(7, 10, 0.25) + stats.dirichlet.logpdf(POINT["shares"], [2, 3, 5])
    expected += 6 * stats.norm.logpdf(1, scale=2)
    plain, whole = (model.log_prob(POINT, DATA, jacobian=jacobian).iloc[0] for jacobian in (False, True))
    np.testing.assert_allclose(plain[["lp__", "g_chance", "g_grid.6"]], [expected, 7 - 2.5, -0.25], rtol=1e-8)
    log_jacobian = math.log(0.25 * 0.75) + math.log(0.5 * 0.3 * 0.2 * math.sqrt(3))
    np.testing.assert_allclose(whole[["lp__", "g_chance"]], [expected + log_jacobian, 8 - 3], rtol=1e-8)


def test_optimize(model: Any) -> None:
    likeliest = model.optimize(DATA, seed=1)
    assert likeliest.converged and likeliest.chance == pytest.approx(0.7, abs=1e-6)
    np.testing.assert_allclose(likeliest.shares, np.array([1, 2, 4]) / 7, atol=1e-6)
    assert model.optimize(DATA, seed=1, jacobian=True, inits=POINT).chance == pytest.approx(8 / 12, abs=1e-6)
    np.testing.assert_array_equal(model.generate_quantities(DATA, likeliest).stan_variable("copy")[0], likeliest.grid)
    with pytest.raises(RuntimeError, match="cannot honour"):
        model.optimize(DATA, algorithm="newton")


def test_laplace(model: Any) -> None:
    fit = model.laplace_sample(DATA, draws=4000, seed=1)
    logits = np.log(fit.odds)
    # At the mode, the curvature of 8 log(p) + 4 log(1 - p) in the logit is 12 p (1 - p).
    np.testing.assert_allclose([logits.mean(), logits.std()], [math.log(2), math.sqrt(3 / 8)], atol=0.03)
    assert fit.column_names[:2] == ("log_p__", "log_q__") and len(logits) == 4000


def test_variational(ppl: Ppl, model: Any) -> None:
    fit = model.variational(DATA, seed=1, draws=2000)
    assert_is_the_posterior(fit, slack=2)
    np.testing.assert_allclose(fit.stan_variable("grid", mean=True), CENTRES, atol=0.3)
    assert model.generate_quantities(DATA, fit).again.shape == (2000,)
    pair = build(ppl, PAIR)
    for algorithm, correlation in ("meanfield", 0), ("fullrank", 0.9):
        draws = pair.variational(seed=1, algorithm=algorithm).x
        assert np.corrcoef(draws.T)[0, 1] == pytest.approx(correlation, abs=0.1)


def test_pathfinder_gives_initial_values(model: Any) -> None:
    fit = model.pathfinder(DATA, seed=1, draws=1500)
    assert fit.draws().shape[0] == 1500 and fit.column_names[:2] == ("lp_approx__", "lp__")
    assert_is_the_posterior(fit, slack=3)
    assert_is_the_posterior(model.sample(DATA, seed=1, inits=fit.create_inits(seed=1)))
