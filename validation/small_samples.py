"""Levels and power of 5% tests on few rows and few levels, in seeded simulations.

python -m validation.small_samples [rows | levels | bootstrap | higher] [--replicates N] [--seed N]

Each replicate tests a true null, and on the same data a real effect of about three standard errors. "Plain" is the
test of `tvalues` on the residual degrees of freedom, as in R's gamlss. "higher" is run only by name: it varies how far
above its estimate the variance is taken, for the degrees of freedom of unequal levels.
"""

import argparse
import sys
import warnings
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from unittest import mock

import numpy as np
import pandas as pd
from scipy import stats

from gamlsspy import GAMLSSResults, bootstrap, families, gamlss, lr_test

#: For each family: its parameters at covariates of zero, and about the sd of a response on mu's link scale.
TRUTHS = {
    "NO": ({"mu": 0.0, "sigma": 1.0}, 1.0),
    "GA": ({"mu": 2.0, "sigma": 0.5}, 0.5),
    "WEI": ({"mu": 2.0, "sigma": 2.0}, 0.5),
    "BE": ({"mu": 0.4, "sigma": 0.3}, 0.6),
    "NBI": ({"mu": 5.0, "sigma": 0.4}, 0.8),
    "ZAGA": ({"mu": 2.0, "sigma": 0.5, "nu": 0.3}, 0.6),
    "TF": ({"mu": 0.0, "sigma": 1.0, "nu": 6.0}, 1.15),
    "PO": ({"mu": 3.0}, 0.6),
    "BI": ({"mu": 0.5}, 2.0),
}
#: A family, the rows, and the covariates in mu and in sigma.
ROWS = [
    ("NO", 15, 4, 0),
    ("GA", 25, 6, 0),
    ("WEI", 30, 6, 0),
    ("BE", 30, 6, 0),
    ("NBI", 40, 8, 0),
    ("ZAGA", 40, 6, 0),
    ("TF", 50, 8, 0),
    ("PO", 30, 6, 0),
    ("NO", 24, 2, 2),
    ("NO", 45, 4, 4),
    ("GA", 50, 6, 3),
]
#: A family, the parameter with random effects, each level's rows, and the effects' sd in those of a response.
FOUR, SIX, TEN = [3, 50, 12, 35], [5, 40, 12, 8, 30, 20], [3, 5, 8, 12, 20, 30, 6, 10, 15, 25]
LEVELS = [
    ("NO", "mu", SIX, 0.5),
    ("NO", "mu", TEN, 0.0),
    ("GA", "mu", SIX, 0.5),
    ("PO", "mu", SIX, 0.5),
    ("NBI", "mu", TEN, 0.3),
    ("BI", "mu", [12] * 10, 0.5),
    ("NO", "sigma", SIX, 0.4),
]
#: The greatest acceptable level, before two standard errors of the simulation are added.
MOST = 0.065


def draw(name: str, shifts: dict[str, np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """Responses whose predictors are moved by the `shifts`."""
    family, values = families.get_family(name), dict(TRUTHS[name][0])
    for key, shift in shifts.items():
        values[key] = family.links[key].inverse(family.links[key].link(np.float64(values[key])) + shift)
    return family.rvs(rng=rng, **values, **({"bd": 1} if family.binomial else {}))


def rejections(fit: GAMLSSResults, null: str, real: str) -> dict[str, bool]:
    plain = 2 * stats.t.sf(abs(fit.tvalues[null]), fit.df_resid)
    return {"plain": plain < 0.05, "t": fit.pvalues[null] < 0.05, "t power": fit.pvalues[real] < 0.05}


def few_rows(name: str, n: int, p: int, q: int, rng: np.random.Generator) -> dict[str, bool]:
    """x0 moves mu, and nothing else matters. The ratio test is of mu's other covariates together."""
    columns, (values, unit) = [f"x{j}" for j in range(p)], TRUTHS[name]
    data = pd.DataFrame(rng.normal(size=(n, p)), columns=columns)
    data["y"] = draw(name, {"mu": 3 * unit / np.sqrt(n - p) * data.x0.to_numpy()}, rng)

    def fitted(terms: list[str], spread: list[str]) -> GAMLSSResults:
        others = ["~ " + " + ".join(["1", *spread])] * ("sigma" in values)
        return gamlss("y ~ " + " + ".join(terms), *others, family=name, data=data)

    fit = fitted(columns, columns[:q])
    found = rejections(fit, "mu.x1", "mu.x0")
    found["ratio"] = lr_test(fitted(columns[:1], columns[:q]), fit).pvalue < 0.05
    found["ratio power"] = lr_test(fitted(columns[1:], columns[:q]), fit).pvalue < 0.05
    if "sigma" in values:
        low, high = fit.conf_int().loc["sigma.Intercept"]
        found["sigma missed"] = not low <= fit.family.links["sigma"].link(np.float64(values["sigma"])) <= high
    if q:
        found["sigma t"] = fit.pvalues["sigma.x0"] < 0.05
        found["sigma ratio"] = lr_test(fitted(columns, []), fit).pvalue < 0.05
    return found


def between_levels(name: str, which: str, sizes: list[int], sd: float, rng: np.random.Generator) -> pd.DataFrame:
    """Two groupings of the levels, of which `a` has an effect and `b` has none."""
    g, unit = np.repeat(np.arange(len(sizes)), sizes), TRUTHS[name][1] if which == "mu" else 0.7
    error = 2 * np.sqrt((sd**2 + np.mean(1 / np.array(sizes))) / len(sizes))
    a, b = 1.0 * (g >= len(sizes) // 2), g % 2
    shift = unit * (3 * error * (a - 0.5) + sd * rng.normal(size=len(sizes))[g])
    return pd.DataFrame({"g": g, "a": a, "b": b, "y": draw(name, {which: shift}, rng)})


def few_levels(name: str, which: str, sizes: list[int], sd: float, rng: np.random.Generator) -> dict[str, bool]:
    data = between_levels(name, which, sizes, sd, rng)

    def fitted(terms: str) -> GAMLSSResults:
        side = f"~ {terms} + (1 | g)"
        return gamlss(*(["y " + side] if which == "mu" else ["y ~ 1", side]), family=name, data=data)

    fit = fitted("a + b")
    found = rejections(fit, f"{which}.b", f"{which}.a")
    return found | {
        "ratio": lr_test(fitted("a"), fit).pvalue < 0.05,
        "ratio power": lr_test(fitted("b"), fit).pvalue < 0.05,
    }


def bootstrapped(sizes: list[int], sd: float, rng: np.random.Generator) -> dict[str, bool]:
    """Whether the parametric bootstrap's interval leaves out zero. "Plain" is the percentile interval."""
    fit = gamlss("y ~ a + b + (1 | g)", data=between_levels("NO", "mu", sizes, sd, rng))
    boot = bootstrap(fit, 100, rng=rng, n_jobs=1, progress=False)
    plain, ends = boot.params["mu.b"].quantile([0.025, 0.975]).prod(), boot.conf_int().prod(axis=1)
    return {"plain": plain > 0, "t": ends["mu.b"] > 0, "t power": ends["mu.a"] > 0}


def taken_higher(name: str, sizes: list[int], sd: float, rng: np.random.Generator) -> dict[str, bool]:
    data, found = pd.DataFrame({"g": (g := np.repeat(np.arange(len(sizes)), sizes)), "b": g % 2}), {}
    data["y"] = draw(name, {"mu": TRUTHS[name][1] * sd * rng.normal(size=len(sizes))[g]}, rng)
    for errors in (0, 1, 3):
        with mock.patch("gamlsspy.fitting.marginal.few_levels._HIGHER", errors):
            p = gamlss("y ~ b + (1 | g)", family=name, data=data).pvalues["mu.b"]
        found[f"{errors} errors higher"] = p < 0.05
    return found


def designs(study: str) -> Iterator[tuple[str, Callable[[np.random.Generator], dict[str, bool]]]]:
    for name, n, p, q in ROWS if study == "rows" else ():
        yield f"{name}, {n} rows, {p} and {q} covariates", partial(few_rows, name, n, p, q)
    for name, which, sizes, sd in LEVELS if study == "levels" else ():
        yield f"{name}, {len(sizes)} levels in {which}, sd {sd}", partial(few_levels, name, which, sizes, sd)
    for name in ("NO", "PO") if study == "higher" else ():
        yield f"{name}, 4 levels, sd 0.7", partial(taken_higher, name, FOUR, 0.7)
    if study == "bootstrap":
        yield "NO, 6 levels, sd 1", partial(bootstrapped, SIX, 1.0)


def main() -> int:
    counts = {"rows": 300, "levels": 150, "bootstrap": 100}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("studies", nargs="*", default=list(counts))
    parser.add_argument("--replicates", type=int)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    held = True
    for study in options.studies:
        count = options.replicates or counts.get(study, 1000)
        print(f"\n{study}: percent of {count} samples")
        for label, one in designs(study):
            rng = np.random.default_rng([options.seed, zlib.crc32(label.encode())])
            shares = pd.DataFrame([one(rng) for _ in range(count)]).mean()
            print(f"{label}:", ", ".join(f"{key} {100 * share:.1f}" for key, share in shares.items()), flush=True)
            levels = shares[~shares.index.str.contains("plain|power|higher")]
            held &= not (levels > MOST + 2 * np.sqrt(0.05 * 0.95 / count)).any()
    print("Every level is within its limit." if held else "A level is over its limit.")
    return int(not held)


if __name__ == "__main__":
    sys.exit(main())
