"""The time of a censored fit over that of the same fit to the uncensored response.

python validation/families/censored_speed.py

The model has three covariates in mu, and 30% of the rows are censored on the right. Times are the least of five,
in processor time on one thread, and include reading the formula.
"""

import time
import timeit
import warnings

import numpy as np
import pandas as pd

from gamlsspy import GAMLSS, families

PARAMS = {
    "NO": {"sigma": 1},
    "LOGNO": {"sigma": 0.5},
    "WEI": {"sigma": 1.5},
    "GEV": {"sigma": 1, "nu": 0.1},
    "BCCGo": {"sigma": 0.15, "nu": 0.5},
    "PO": {},
    "GA": {"sigma": 0.5},
    "TF": {"sigma": 1, "nu": 6},
    "NBI": {"sigma": 0.4},
}
#: These have cdfs that are integrated or summed, and are timed on few rows only.
NUMERICAL = {
    "SN1": {"sigma": 1, "nu": 2},
    "SICHEL": {"sigma": 0.5, "nu": 1},
    "GIG": {"sigma": 0.5, "nu": 1},
    "SEP1": {"sigma": 1, "nu": 1, "tau": 1.6},
    "ST1": {"sigma": 1, "nu": 1, "tau": 6},
}


def times(name, rows):
    """Seconds for the censored fit, and for the uncensored one."""
    family, rng = families.get_family(name), np.random.default_rng(1)
    data = pd.DataFrame(rng.normal(size=(rows, 3)), columns=list("abc"))
    y = family.rvs(rng=rng, mu=family.links["mu"].inverse(1 + 0.3 * data["a"]), **(PARAMS | NUMERICAL)[name])
    limit = np.quantile(y, rng.uniform(0.4, 1, rows), method="lower")
    data = data.assign(y=y, t=np.minimum(y, limit), seen=y <= limit)

    def seconds(left):
        timer = timeit.Timer(lambda: GAMLSS(f"{left} ~ a + b + c", data, family=family).fit(), timer=time.process_time)
        return min(timer.repeat(5, 1))

    return seconds("Surv(t, seen)"), seconds("y")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    ratios = {name: {n: np.divide(*times(name, n)) for n in (500, 5000, 50000)} for name in PARAMS}
    print(pd.DataFrame(ratios).round(1))
    print(pd.DataFrame({name: times(name, 500) for name in NUMERICAL}, ["censored", "uncensored"]).round(3))
