"""Mixed models against simulated truth: intervals, tests and z-scores, by family and by rows a level.

python -m validation.mixed [FAMILY ...] [--design LEVELS ROWS]
"""

import argparse
import sys
import warnings

import numpy as np
import pandas as pd

from gamlsspy import families, gamlss, lr_test

REPLICATES, SLOPE = 500, 0.5
#: Levels, and rows a level.
DESIGNS = [(100, 2), (50, 5), (50, 20)]
#: For each family: the intercept, the unit of the slope and of the effects' sd on mu's link scale, and the rest.
TRUTHS = {
    "NO": (0.0, 1.0, {"sigma": 1.0}),
    "GA": (1.0, 0.5, {"sigma": 0.5}),
    "NBI": (1.5, 0.7, {"sigma": 0.5}),
    "BI": (0.0, 1.5, {"bd": 1}),
    "BCCGo": (3.0, 0.15, {"sigma": 0.15, "nu": -0.5}),
}
LIMITS = {
    **dict.fromkeys(["mu within", "mu between", "sigma"], (92, 98)),
    **dict.fromkeys(["t test", "ratio test", "variance test"], (0, 7.5)),
    **dict.fromkeys(["z training", "z known", "z new"], (0.95, 1.05)),
}


def replicate(name: str, levels: int, rows: int, rng: np.random.Generator) -> dict[str, float]:
    """x varies within levels and has an effect; b varies between them and has none."""
    family, (intercept, unit, others) = families.get_family(name), TRUTHS[name]
    between = rng.normal(size=levels)

    def draw(effects: np.ndarray, g: np.ndarray) -> pd.DataFrame:
        x = rng.normal(size=len(g))
        mu = family.links["mu"].inverse(intercept + unit * (SLOPE * x + effects[g]))
        return pd.DataFrame({"g": g, "x": x, "b": between[g], "y": family.rvs(rng=rng, mu=mu, **others)})

    effects, g = rng.normal(size=levels), np.repeat(np.arange(levels), rows)
    data, flat = draw(effects, g), draw(0 * effects, g)
    fit = gamlss("y ~ x + b + (1 | g)", family=family, data=data)
    interval, sd = fit.conf_int(), fit.variance_components().iloc[0]
    truths = {"mu within": ("mu.x", unit * SLOPE), "mu between": ("mu.b", 0.0)}
    truths |= {"sigma": ("sigma.Intercept", np.log(others["sigma"]))} if "sigma" in others else {}
    found = {key: interval.loc[term, 0] <= value <= interval.loc[term, 1] for key, (term, value) in truths.items()}
    found["effects' sd"] = sd.sd_lower <= unit <= sd.sd_upper
    found["t test"] = fit.pvalues["mu.b"] < 0.05
    found["ratio test"] = lr_test(fit.update(". ~ . - b"), fit).pvalue < 0.05
    nested = (gamlss(formula, family=family, data=flat) for formula in ("y ~ x", "y ~ x + (1 | g)"))
    found["variance test"] = lr_test(*nested).pvalue < 0.05
    found["converged"] = fit.converged
    once = np.arange(levels)
    scores = {
        "z training": fit.zscores(rng=rng),
        "z known": fit.zscores(draw(effects, once), rng=rng),
        "z new": fit.zscores(draw(rng.normal(size=levels), once).assign(g=-1), rng=rng),
    }
    return {key: 100.0 * value for key, value in found.items()} | {key: np.mean(z**2) for key, z in scores.items()}


def study(name: str, levels: int, rows: int) -> pd.Series:
    """Percentages of the replicates, and the root mean square of the z-scores."""
    rng = np.random.default_rng([list(TRUTHS).index(name), rows])
    means = pd.DataFrame([replicate(name, levels, rows, rng) for _ in range(REPLICATES)]).mean()
    return means.where(~means.index.str.startswith("z "), np.sqrt(means))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=list(TRUTHS))
    parser.add_argument("--design", nargs=2, type=int, action="append", metavar=("LEVELS", "ROWS"))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    cells = [(name, *design) for name in options.families for design in options.design or DESIGNS]
    index = pd.MultiIndex.from_tuples(cells, names=["family", "levels", "rows"])
    table = pd.DataFrame([study(*cell) for cell in cells], index)
    print(table.round(3).to_string())
    missed = [key for key, limits in LIMITS.items() if key in table and not table[key].dropna().between(*limits).all()]
    print(f"Outside the limits: {', '.join(missed)}" if missed else "All within the limits.")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
