"""Prints the table in arviz.rs: ArviZ's smoothing of importance ratios."""

# mypy: allow-untyped-calls

import arviz
import numpy as np

for count, shape in [(100, 0.3), (1000, 0.9), (4000, -0.5)]:
    uniform = (np.arange(1, count + 1) * 0.6180339887498949) % 1
    log_weights, k = arviz.psislw(np.log((uniform**-shape - 1) / shape + 0.1))
    print(f"({count}, {shape}, {float(k)!r}, {float(np.exp(log_weights).max())!r}),")
