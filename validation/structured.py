"""Structured and tied random effects against simulated truth.

python -m validation.structured [DESIGN ...] [--replicates N]
"""

import argparse
import sys
import warnings

import numpy as np
import pandas as pd
from scipy import signal

from gamlsspy import families, gamlss

SLOPE, RHO, SD, TIE = 0.3, 0.7, 0.5, 0.8
AR1 = "ar1(factor(t) + 0 | g)"
#: For each design with an AR(1) effect: the family, the parameter that has the effect, mu's intercept, and the rest.
SERIES = {
    "NO": ("NO", "mu", 0.0, {"sigma": 0.4}),
    "PO": ("PO", "mu", 1.0, {}),
    "GA": ("GA", "mu", 1.0, {"sigma": 0.4}),
    "BI": ("BI", "mu", 0.0, {"bd": 1}),
    "BCCGo": ("BCCGo", "mu", 1.0, {"sigma": 0.3, "nu": 0.5}),
    "sigma": ("NO", "sigma", 0.0, {"sigma": 1.0}),
}


def holds(table: pd.DataFrame, truth: float, row: int = 0) -> bool:
    """Whether the interval in a table's last two columns covers."""
    return bool(table.iloc[row, -2] <= truth <= table.iloc[row, -1])


def scores(fit, new: pd.DataFrame, rng: np.random.Generator) -> dict[str, float]:
    z = fit.zscores(new, rng=rng)
    return {"converged": fit.converged, "z sd": np.mean(z**2), "over 97.5th": np.mean(z > 1.959964)}


def in_series(name: str, rng: np.random.Generator, groups: int = 40, steps: int = 15) -> dict[str, float]:
    """b varies between groups. The new rows are each group's next step."""
    label, where, intercept, others = SERIES[name]
    family, sd = families.get_family(label), 2 * SD if label == "BI" else SD
    noise = rng.normal(size=(groups, steps + 1)) * np.append(1, np.full(steps, np.sqrt(1 - RHO**2)))
    effects, (g, t) = sd * signal.lfilter([1], [1, -RHO], noise).ravel(), np.indices(noise.shape).reshape(2, -1)
    data = pd.DataFrame({"g": g, "t": t, "b": rng.normal(size=groups)[g]})
    params = {"mu": family.links["mu"].inverse(intercept + SLOPE * data.b + effects * (where == "mu")), **others}
    data["y"] = family.rvs(rng=rng, **params | ({"sigma": np.exp(effects)} if where == "sigma" else {}))
    formulas = [f"y ~ b + {AR1}"] if where == "mu" else ["y ~ b", f"~ {AR1}"]
    fit = gamlss(*formulas, family=family, data=data[t < steps])
    found = {"slope": holds(fit.conf_int(), SLOPE, 1), "sd": holds(fit.variance_components(), sd)}
    return found | {"correlation": holds(fit.cor_re(), RHO)} | scores(fit, data[t == steps], rng)


def tied(rng: np.random.Generator, groups: int = 100, rows: int = 8) -> dict[str, float]:
    """The new rows are of new levels."""

    def draw(g: np.ndarray) -> pd.DataFrame:
        b = rng.normal(size=g.max() + 1)[g]
        mu, sigma = rng.multivariate_normal([0, 0], [[1, TIE * SD], [TIE * SD, SD**2]], g.max() + 1)[g].T
        return pd.DataFrame({"g": g, "b": b, "y": rng.normal(SLOPE * b + mu, np.exp(sigma))})

    fit = gamlss("y ~ b + (1 | p | g)", "~ (1 | p | g)", data=draw(np.arange(groups * rows) // rows))
    found = {"slope": holds(fit.conf_int(), SLOPE, 1), "sd": holds(fit.variance_components(), SD, 1)}
    return found | {"correlation": holds(fit.cor_re(), TIE)} | scores(fit, draw(np.arange(500)).assign(g=-1), rng)


def visits(rng: np.random.Generator, groups: int = 40) -> dict[str, float]:
    """Four visits with growing variances. Those who score low tend to drop out. The slope is that at the last."""
    sds, lags = np.array([1, 1.2, 1.5, 2]), np.abs(np.subtract.outer(range(4), range(4)))

    def draw(count: int) -> tuple[pd.DataFrame, np.ndarray]:
        b, (g, t) = np.arange(count) % 2, np.indices((count, 4)).reshape(2, -1)
        y = SLOPE * b[:, None] + rng.multivariate_normal(np.zeros(4), np.outer(sds, sds) * RHO**lags, count)
        stays = np.c_[np.ones(count), y[:, :3] + rng.normal(size=(count, 3)) > -2].cumprod(axis=1) > 0
        return pd.DataFrame({"g": g, "t": t, "b": b[g], "y": y.ravel()}), stays.ravel()

    data, stays = draw(groups)
    fit = gamlss("y ~ 0 + factor(t) + factor(t):b + us(0 + factor(t) | g)", data=data[stays])
    found = {"slope": holds(fit.conf_int(), SLOPE, 7), "sd": holds(fit.variance_components(), sds[3], 3)}
    return found | {"correlation": holds(fit.cor_re(), RHO, 5)} | scores(fit, draw(50)[0].assign(g=-1), rng)


def main() -> int:
    designs = {name: lambda rng, name=name: in_series(name, rng) for name in SERIES} | {"tied": tied, "visits": visits}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("designs", nargs="*", default=list(designs))
    parser.add_argument("--replicates", type=int, default=100)
    options, found = parser.parse_args(), {}
    warnings.simplefilter("ignore")
    for name in options.designs:
        means = pd.DataFrame([designs[name](np.random.default_rng(seed)) for seed in range(options.replicates)]).mean()
        found[name] = {**(100 * means), "z sd": np.sqrt(means["z sd"])}
        print(f"{name}:", ", ".join(f"{key} {value:.4g}" for key, value in found[name].items()), flush=True)
    table = pd.DataFrame(found).T
    # With 100 samples, a coverage of 95% shows as under 88% about once in 700 times.
    return int(table[["slope", "sd", "correlation"]].min(axis=None) < 88 or (table["z sd"] - 1).abs().max() > 0.1)


if __name__ == "__main__":
    sys.exit(main())
