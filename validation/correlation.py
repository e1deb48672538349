"""Correlated errors against simulated truth: intervals, the test of a flat smooth, and conditional z-scores.

python -m validation.correlation [FAMILY ...] [--design SERIES ROWS] [--replicates N]
python -m validation.correlation --time
"""

import argparse
import sys
import time
import warnings

import numpy as np
import pandas as pd
from scipy import signal, special

from gamlsspy import families, gamlss

PHI, SLOPE, STRUCTURE = 0.6, 0.3, "corAR1(form = ~t | g)"
#: Series, and rows a series.
DESIGNS = [(40, 8), (1, 300)]
#: For each family: mu's intercept on its link scale, and the other parameters.
TRUTHS = {"NO": (0.0, {"sigma": 1.0}), "GA": (1.0, {"sigma": 0.5}), "BCCGo": (3.0, {"sigma": 0.15, "nu": -0.5})}
LIMITS = {
    **dict.fromkeys(["trend", "x", "sigma", "Phi"], (92, 98)),
    "flat smooth": (0, 8),
    **dict.fromkeys(["z 1 ahead", "z 3 ahead"], (0.95, 1.05)),
}


def draw(name: str, series: int, rows: int, rng: np.random.Generator) -> pd.DataFrame:
    """x has an effect and time has none. A tenth of the visits are missed, and the rows are shuffled."""
    family, (intercept, others), noise = families.get_family(name), TRUTHS[name], rng.normal(size=(series, rows))
    noise[:, 1:] *= np.sqrt(1 - PHI**2)
    g, t = np.divmod(np.arange(noise.size), rows)
    x, z = rng.normal(size=noise.size), signal.lfilter([1], [1, -PHI], noise).ravel()
    mu = family.links["mu"].inverse(intercept + SLOPE * others["sigma"] * x)
    data = pd.DataFrame({"g": g, "t": t, "x": x, "y": family.ppf(special.ndtr(z), mu=mu, **others)})
    return data.sample(frac=0.9, random_state=rng)


def replicate(name: str, series: int, rows: int, rng: np.random.Generator) -> dict[str, float]:
    data, sigma = draw(name, series, rows, rng), TRUTHS[name][1]["sigma"]
    fit = gamlss("y ~ t + x", family=name, data=data, correlation=STRUCTURE)
    interval, phi = fit.conf_int(), fit.correlation_params.loc["Phi"]
    truths = {"trend": ("mu.t", 0.0), "x": ("mu.x", SLOPE * sigma), "sigma": ("sigma.Intercept", np.log(sigma))}
    found = {key: interval.loc[term, 0] <= value <= interval.loc[term, 1] for key, (term, value) in truths.items()}
    found["Phi"] = phi.conf_low <= PHI <= phi.conf_high
    smooth = fit.update("y ~ pb(t) + x")
    for key, own in (("flat smooth", smooth), ("if independent", smooth.update(correlation=None))):
        found[key] = own.smooth_table().p_value.item() < 0.05
    found["converged"] = fit.converged and smooth.converged
    new = draw(name, 50, 8, rng).eval(f"t = t + {rows // 2 - 4}")  # other series, in the middle of the fitted times
    step = new.t - new.t.min()
    scores = {f"z {k} ahead": fit.zscores(new[step == 3 + k], given=new[step <= 3]) for k in (1, 3)}
    return {key: 100.0 * value for key, value in found.items()} | {key: np.mean(z**2) for key, z in scores.items()}


def study(name: str, series: int, rows: int, replicates: int) -> pd.Series:
    """Percentages of the replicates, and the root mean square of the z-scores."""
    rng = np.random.default_rng([list(TRUTHS).index(name), rows])
    means = pd.DataFrame([replicate(name, series, rows, rng) for _ in range(replicates)]).mean()
    return means.where(~means.index.str.startswith("z "), np.sqrt(means))


def seconds(name: str, formula: str, series: int, rows: int) -> float:
    data, start = draw(name, series, rows, np.random.default_rng(0)), time.process_time()
    gamlss(formula, family=name, data=data, correlation=STRUCTURE)
    return time.process_time() - start


def timings() -> pd.DataFrame:
    """CPU seconds, for series of 15 times and for a single long one, by the rows that are left."""
    models = [
        ("NO", "y ~ x + (1 | g)", False),
        ("GA", "y ~ x", False),
        ("GA", "y ~ x", True),
        ("BCCGo", "y ~ pb(x)", False),
    ]
    table = {
        (name, formula, "one series" if is_long else "many"): {
            size * 9 // 10: seconds(name, formula, *((1, size) if is_long else (size // 15, 15)))
            for size in (3_000, 30_000, 300_000)
        }
        for name, formula, is_long in models
    }
    return pd.DataFrame(table).T


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=["GA", "BCCGo"])
    parser.add_argument("--design", nargs=2, type=int, action="append", metavar=("SERIES", "ROWS"))
    parser.add_argument("--replicates", type=int, default=400)
    parser.add_argument("--time", action="store_true", help="time fits of growing size instead")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    if options.time:
        print(timings().round(2).to_string())
        return 0
    cells = [(name, *design) for name in options.families for design in options.design or DESIGNS]
    index = pd.MultiIndex.from_tuples(cells, names=["family", "series", "rows"])
    table = pd.DataFrame([study(*cell, options.replicates) for cell in cells], index)
    print(table.round(3).to_string())
    missed = [key for key, limits in LIMITS.items() if not table[key].between(*limits).all()]
    print(f"Outside the limits: {', '.join(missed)}" if missed else "All within the limits.")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
