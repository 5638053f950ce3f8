"""Fixtures for driving the real clients. PPL names the binary, which is otherwise the one that `cargo test` builds."""

import json
import os
import subprocess
from collections.abc import Callable
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]
PPL = Path(os.environ.get("PPL", CHECKOUT / os.environ.get("CARGO_TARGET_DIR", "target") / "debug/ppl")).resolve()

# The posterior is known: chance is beta(8, 4), shares are Dirichlet(2, 3, 5), and grid[i, j] is normal(10 i + j, 2).
MODEL = """
data { int flips; int heads; }
parameters { real<lower=0, upper=1> chance; simplex[3] shares; array[2] vector[3] grid; }
transformed parameters { real odds = chance / (1 - chance); }
model {
  heads ~ binomial(flips, chance);
  shares ~ dirichlet([2, 3, 5]);
  for (i in 1:2) for (j in 1:3) grid[i, j] ~ normal(10 * i + j, 2);
}
generated quantities { int again = binomial_rng(flips, chance); array[2] vector[3] copy = grid; }
"""


@pytest.fixture
def ppl(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Callable[[str], str]:
    """Runs ppl in a new working folder that holds known.stan and known.json, and where no CmdStan can be found."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CMDSTAN", str(tmp_path / "absent"))
    monkeypatch.setenv("STAN_NUM_THREADS", "1")
    Path("known.stan").write_text(MODEL)
    Path("known.json").write_text(json.dumps({"flips": 10, "heads": 7}))
    return lambda call: subprocess.run([PPL, *call.split()], check=True, stdout=subprocess.PIPE, text=True).stdout
