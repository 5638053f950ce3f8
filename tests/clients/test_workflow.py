"""Cross-validation and power scaling against ArviZ on the same draws, and the report in a real browser."""

import json
import shutil
import subprocess
from collections.abc import Callable
from html.parser import HTMLParser
from pathlib import Path

import arviz
import numpy as np
import pytest
import xarray

Ppl = Callable[[str], str]

MODEL = """
data { int N; vector[N] x; vector[N] y; }
parameters { real a; real b; real<lower=0> s; }
model { a ~ normal(0, 0.5); b ~ normal(0, 5); s ~ exponential(1); y ~ LAW; }
generated quantities {
  real lprior = normal_lpdf(a | 0, 0.5) + normal_lpdf(b | 0, 5) + exponential_lpdf(s | 1);
  vector[N] log_lik;
  for (n in 1:N) log_lik[n] = DENSITY;
}
"""
LAWS = {"normal": "normal(a + b * x, s)", "level": "cauchy(a, s)", "curve": "logistic(a + b * x ^ 3, s)"}


def fit(ppl: Ppl, name: str, options: str = "") -> arviz.InferenceData:
    rng = np.random.default_rng(1)
    x = rng.normal(size=60)
    y = 1 + 0.6 * x + rng.standard_t(2, size=60)
    Path("data.json").write_text(json.dumps({"N": 60, "x": x.tolist(), "y": y.tolist()}))
    density = LAWS[name].replace("(", "_lpdf(y[n] | ", 1).replace("* x", "* x[n]")
    Path("m.model").write_text(MODEL.replace("LAW", LAWS[name].replace("^", ".^")).replace("DENSITY", density))
    ppl(f"sample m.model --data data.json --seed 1 --output {name} --force {options}")
    return arviz.from_cmdstan(f"{name}/chain-*.csv", log_likelihood="log_lik")


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("options", ["", "--chains 1 --draws 150"])
def test_loo_and_waic_equal_arviz(ppl: Ppl, options: str) -> None:
    draws = fit(ppl, "normal", options)
    loo, waic = arviz.loo(draws, pointwise=True), arviz.waic(draws)
    expected = {"elpd_loo": loo.elpd_loo, "se": loo.se, "p_loo": loo.p_loo, "pareto_k": loo.pareto_k.values}
    expected |= {"pointwise": loo.loo_i.values, "elpd_waic": waic.elpd_waic, "p_waic": waic.p_waic, "se_waic": waic.se}
    ppl(f"sample m.model --data data.json --seed 1 --output lean --save lprior --format parquet {options}")
    for name in ["normal", "lean"]:
        answer = json.loads(ppl(f"loo {name} --json"))
        for key, value in expected.items():
            np.testing.assert_allclose(answer[key], value, rtol=1e-7, atol=1e-7, err_msg=key)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_comparison_equals_arviz(ppl: Ppl) -> None:
    expected = arviz.compare({name: fit(ppl, name) for name in LAWS})
    rows = json.loads(ppl(f"compare {' '.join(LAWS)} --json"))["fits"]
    assert [row["fit"] for row in rows] == list(expected.index)
    np.testing.assert_allclose([-row["elpd_diff"] for row in rows], expected.elpd_diff, atol=1e-7)
    np.testing.assert_allclose([row["se_diff"] for row in rows], expected.dse, atol=1e-7)
    np.testing.assert_allclose([row["weight"] for row in rows], expected.weight, atol=2e-3)
    assert sorted(expected.weight)[1] > 0.05


def test_sensitivity_equals_arviz(ppl: Ppl) -> None:
    draws = fit(ppl, "normal")
    draws.add_groups(log_prior=xarray.Dataset({"lprior": draws.posterior.lprior}))
    answer = json.loads(ppl("sensitivity normal --json"))["variables"]
    for part in ["prior", "likelihood"]:
        expected = arviz.psens(draws, component=part, var_names=list(answer))
        for name, figures in answer.items():
            assert figures[part] == pytest.approx(float(expected[name]), rel=1e-3)


class Census(HTMLParser):
    def __init__(self, page: str) -> None:
        super().__init__()
        self.tags: list[str] = []
        self.values: list[str] = []
        self.feed(page)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.tags.append(tag)
        self.values += [value or "" for _, value in attrs]


def test_the_report_renders_without_errors(ppl: Ppl) -> None:
    fit(ppl, "normal")
    ppl("report normal")
    browser = shutil.which("chromium") or pytest.fail("this test needs Chromium")
    options = ["--headless", "--no-sandbox", "--disable-background-networking", "--enable-logging=stderr", "--dump-dom"]
    call = [browser, *options, f"--user-data-dir={Path('profile').resolve()}", Path("normal.html").resolve().as_uri()]
    shown = subprocess.run(call, check=True, capture_output=True, text=True, timeout=120)
    assert ":CONSOLE" not in shown.stderr
    page, written = Census(shown.stdout), Census(Path("normal.html").read_text())
    assert page.tags.count("svg") == written.tags.count("svg") > 25
    assert page.tags.count("h2") == 9
    assert not {"script", "img", "link"} & set(page.tags)
    assert not [value for value in page.values if "NaN" in value or ("//" in value and "w3.org" not in value)]
