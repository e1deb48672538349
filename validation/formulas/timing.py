"""Time the mu and sigma designs of one model on 2,000 rows, beside patsy."""

import timeit

import numpy as np
import pandas as pd
import patsy

from gamlsspy.formula import build_frame

rng = np.random.default_rng(0)
n = 2_000
data = pd.DataFrame(rng.normal(size=(n, 3)), columns=["y", "x", "z"])
data = data.assign(g=rng.integers(2, size=n), h=rng.integers(3, size=n))
mu, sigma = "y ~ x + z + C(g) + C(h)", "~ z + x + C(g) + C(h)"

runs = {
    "gamlsspy": lambda: build_frame({"mu": mu, "sigma": sigma}, data, scope={}, is_special=lambda name: False),
    "patsy": lambda: (patsy.dmatrices(mu, data), patsy.dmatrix(sigma, data)),
}
for name, run in runs.items():
    print(f"{name}: {np.median(timeit.repeat(run, number=10, repeat=9)) * 100:.2f} ms")
