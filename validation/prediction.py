"""How often a new response falls outside a 95% interval, or above the 99th centile, with and without uncertainty=True.

python validation/prediction.py [samples]
"""

import sys
import warnings

import numpy as np
import pandas as pd

from gamlsspy import gamlss
from gamlsspy.families import Distribution, get_family

#: The family, its true parameters, the rows, the covariates, and whether sigma has them too.
DESIGNS = [
    ("NO", {"mu": 0, "sigma": 1}, 30, 10, False),
    ("NO", {"mu": 0, "sigma": 1}, 60, 5, True),
    ("GA", {"mu": 1, "sigma": 0.5}, 40, 8, False),
    ("WEI", {"mu": 1, "sigma": 2}, 25, 4, False),
    ("NBI", {"mu": 20, "sigma": 0.1}, 40, 4, False),
    ("BCCG", {"mu": 10, "sigma": 0.15, "nu": -0.5}, 60, 2, False),
    ("RG", {"mu": 100, "sigma": 30}, 30, 0, False),
    *(("GEV", {"mu": 100, "sigma": 30, "nu": shape}, 30, 0, False) for shape in (-0.2, 0.1, 0.3)),
]


def misses(fit, new, truth):
    """The true percentages outside the interval and above the centile: without `uncertainty`, and then with it."""
    found = []
    for allow in (False, True):
        low, high, top = fit.centiles(new, [2.5, 97.5, 99], uncertainty=allow).to_numpy().T
        found += [np.mean(truth.cdf(truth.family.just_below(low)) + truth.sf(high)), np.mean(truth.sf(top))]
    return 100 * np.array(found)


def regression(rng, name, params, rows, covariates, in_sigma):
    data = pd.DataFrame(rng.normal(size=(rows + (10 if covariates else 1), max(covariates, 1)))).add_prefix("x")
    link, right = get_family(name).links["mu"], "~ " + (" + ".join(data.columns) if covariates else "1")
    mu = link.inverse(link.link(np.float64(params["mu"])) + 0.3 * bool(covariates) * data.x0.to_numpy())
    truth = Distribution(name, params | {"mu": mu})
    fit = gamlss("y" + right, right if in_sigma else None, family=name, data=data.assign(y=truth.rvs(rng=rng))[:rows])
    return misses(fit, data[rows:], truth.take(slice(rows, None)))


def smooth(rng):
    x = np.append(rng.random(50), np.linspace(0.05, 0.95, 10))
    truth = Distribution("NO", {"mu": np.sin(6 * x), "sigma": 0.3 * np.exp(x)})
    data = pd.DataFrame({"x": x, "y": truth.rvs(rng=rng)})
    return misses(gamlss("y ~ pb(x)", "~ pb(x)", data=data[:50]), data[50:], truth.take(slice(50, None)))


def new_level(rng):
    g = np.arange(30) % 6
    fit = gamlss("y ~ 1 + (1 | g)", data={"g": g, "y": rng.normal(rng.normal(size=6)[g], 0.7)})
    return misses(fit, {"g": [9]}, Distribution("NO", {"mu": 0, "sigma": np.hypot(1, 0.7)}))


def main(samples=400):
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(0)
    studies = {
        f"{name} {list(params.values())}, {rows} rows, {count} covariates{' in both' * both}": (
            lambda design=(name, params, rows, count, both): regression(rng, *design)
        )
        for name, params, rows, count, both in DESIGNS
    }
    studies["NO, 50 rows, pb(x) in both"] = lambda: smooth(rng)
    studies["NO, 6 levels of 5 rows, a new level"] = lambda: new_level(rng)
    print(f"{'':50} plain: outside, above   with uncertainty: outside, above")
    for label, one in studies.items():
        print(f"{label:50}", *(f"{x:12.2f}" for x in np.mean([one() for _ in range(samples)], axis=0)), flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
