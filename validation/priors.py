"""What each constant of the weak priors buys and costs: ``python -m validation.priors [--samples N] [--all]``.

Every parameter gets ``pb(x)``, and a third of the models also get a random intercept in mu and sigma. Sigma truly
bends. In half of the samples nu truly varies, and in the rest it is constant. Each row of the table fits the same
samples, with no priors, with the present ones, or with one constant halved or doubled.
"""

import argparse
import sys
import warnings
from unittest import mock

import numpy as np
import pandas as pd
from scipy.special import expit

from gamlsspy import WeakDataWarning, families, gamlss
from gamlsspy.fitting.outer import restraint

exp = np.exp
#: Each family's parameters, from the signals in location, scale and shape.
TRUTHS = {
    "BCCGo": lambda a, b, c: {"mu": 9 * exp(a / 4), "sigma": 0.15 * exp(b), "nu": 3 * c - 0.3},
    "BCPEo": lambda a, b, c: {"mu": 9 * exp(a / 4), "sigma": 0.1 * exp(b), "nu": 3 * c, "tau": 1.6},
    "BCT": lambda a, b, c: {"mu": 9 * exp(a / 4), "sigma": 0.1 * exp(b), "nu": 3 * c, "tau": 5},
    "GG": lambda a, b, c: {"mu": 9 * exp(a / 4), "sigma": 0.25 * exp(b), "nu": 1 + 3 * c},
    "JSUo": lambda a, b, c: {"mu": 2 * a, "sigma": exp(b), "nu": c - 0.4, "tau": 1.5},
    "SHASHo2": lambda a, b, c: {"mu": 2 * a, "sigma": exp(b), "nu": 0.2 + c, "tau": 0.8},
    "SEP3": lambda a, b, c: {"mu": 2 * a, "sigma": exp(b), "nu": exp(0.2 + c), "tau": 2.2},
    "SST": lambda a, b, c: {"mu": 2 * a, "sigma": exp(b), "nu": exp(0.2 + c), "tau": 7},
    "TF": lambda a, b, c: {"mu": 2 * a, "sigma": exp(b), "nu": 4 * exp(c)},
    "ZAGA": lambda a, b, c: {"mu": exp(a), "sigma": 0.5 * exp(b), "nu": expit(3 * c - 1)},
}
#: A fit is absurd if its log score on new rows is this much worse than the truth's, a row.
ABSURD = 0.5


def one_fit(name: str, rows: int, seed: int, restrain: bool) -> dict[str, float]:
    rng, family = np.random.default_rng([seed, rows, *name.encode()]), getattr(families, name)()
    has_levels, phases = seed % 3 == 2, rng.uniform(0, 2 * np.pi, 3)
    effects = rng.normal(size=(2, 8)) * [[0.3], [0.2]] * has_levels

    def draw(x: np.ndarray) -> tuple[pd.DataFrame, dict]:
        g, (a, b, c) = np.arange(len(x)) % 8, np.sin(np.outer([6, 5, 3.5], x) + phases[:, None])
        truth = TRUTHS[name](a + effects[0, g], 0.4 * b + effects[1, g], 0.35 * c * (seed % 2))
        return pd.DataFrame({"x": x, "g": g, "y": family.rvs(rng=rng, **truth)}), truth

    data = draw(rng.random(rows))[0]
    new, truth = draw(rng.uniform(data.x.min(), data.x.max(), 400))
    sides = ["~ pb(x)" + " + random(g)" * (has_levels and k < 2) for k in range(len(family.parameter_names))]
    fit = gamlss("y " + sides[0], *sides[1:], family=name, data=data, restrain=restrain)
    loss = np.fmin(family.logpdf(new.y, **truth) - fit.get_distribution(new).logpdf(new.y), 10).mean()
    found = {"absurd": not loss < ABSURD, "loss": np.fmin(loss, ABSURD), "unconverged": not fit.converged}
    for which in ("sigma", "nu"):
        low, high = np.asarray(fit.get_prediction(new, which=which).conf_int()).T
        found[f"{which} covered"] = np.mean((low < truth[which]) & (truth[which] < high))
    return found | {"warned": any(isinstance(warning, WeakDataWarning) for warning in fit.warnings)}


def nesting(samples: int, restrain: bool) -> float:
    """How often the t family's deviance is over 2 above the normal's, on normal data."""
    rng, worse = np.random.default_rng(0), []
    for _ in range(samples):
        data = {"x": (x := rng.random(200)), "y": rng.normal(np.sin(6 * x), exp(x))}
        no, tf = (gamlss("y ~ pb(x)", "~ pb(x)", family=name, data=data, restrain=restrain) for name in ("NO", "TF"))
        worse.append(tf.global_deviance > no.global_deviance + 2)
    return float(np.mean(worse))


def row(label: str, samples: int, restrain: bool = True) -> list[float]:
    few, more = (
        pd.DataFrame([one_fit(name, rows, seed, restrain) for name in TRUTHS for seed in range(samples)]).mean()
        for rows in (60, 300)
    )
    figures = [few.absurd, few.unconverged, few.loss, few.warned, more.loss, more["sigma covered"], more["nu covered"]]
    figures += [more.warned, nesting(5 * samples, restrain)]
    print(f"| {label} | " + " | ".join(f"{figure:.3f}" for figure in figures) + " |", flush=True)
    return figures


def main() -> int:
    parser = argparse.ArgumentParser("python -m validation.priors", description=__doc__)
    parser.add_argument("--samples", type=int, default=12, help="for each family and size")
    parser.add_argument("--all", action="store_true", help="also fit without priors, and vary each constant")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    print(
        "| Priors | 60 rows: absurd | Unconverged | Loss | Warned | 300 rows: loss | Sigma covered | Nu covered ",
        end="",
    )
    print("| Warned | TF worse than NO |\n|---|" + "---:|" * 9)
    present = row("Present", args.samples)
    for name in ("TERM_SD", "REACH", "LINE_SD", "LEVEL_SD") if args.all else ():
        for key, value in dict(constants := getattr(restraint, name)).items():
            for factor in (0.5, 2):
                with mock.patch.dict(constants, {key: factor * value}):
                    row(f"{name}, {key}: {factor * value:g}", args.samples)
    if args.all:
        row("None", args.samples, restrain=False)
    return int(present[0] > 0.05 or present[5] < 0.9)


if __name__ == "__main__":
    sys.exit(main())
