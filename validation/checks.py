"""How often `check()` flags right models, and models with each fault.

    python -m validation.checks [SAMPLES] [NAME...]

A design draws a frame from a seeded generator. A faulty one names the check that should find its fault, and gets a
quarter of the samples.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy import signal, special

from gamlsspy import families, gamlss


def frame(rng, n, levels=10):
    columns = {"x": rng.random(n), "z": rng.normal(size=n), "f": rng.choice(list("abc"), n)}
    return pd.DataFrame(columns | {"g": np.arange(n) * levels // n})


def effects(rng, d, sd=1.0):
    return sd * rng.normal(size=d.g.max() + 1)[d.g]


def ar1(rng, n, rho):
    return signal.lfilter([1], [1, -rho], rng.normal(size=n))


def draw(family, rng, **parameters):
    return families.get_family(family).rvs(rng=rng, **parameters)


def censored(rng, d):
    time, limit = draw("WEI", rng, mu=np.exp(d.x), sigma=1.5), rng.exponential(3, len(d))
    return {"y": np.minimum(time, limit), "seen": time < limit}


def surveyed(rng, d):
    """Rows with a positive error are three times as likely to be sampled."""
    error = np.abs(rng.normal(size=len(d))) * rng.choice([-1, 1], len(d), p=[0.25, 0.75])
    return {"y": d.x + error, "w": np.where(error > 0, 1.0, 3.0)}


def mimicked(rng, d):
    wave = np.sin(6 * d.x)
    return {"y": rng.normal(wave), "z": rng.normal(wave, 0.4)}


# name: rows, levels of g, formula, family, the response or a dict of columns, and other arguments of the fit
RIGHT = {
    "normal, 30 rows": (30, 1, "y ~ x + z", "NO", lambda r, d: r.normal(d.x)),
    "normal": (300, 1, "y ~ x + z + f", "NO", lambda r, d: r.normal(d.x)),
    "normal, 5,000 rows": (5000, 1, "y ~ x + z | x", "NO", lambda r, d: r.normal(d.x, np.exp(d.x))),
    "gamma, curves": (
        300,
        1,
        "y ~ pb(x) + z | pb(x)",
        "GA",
        lambda r, d: draw("GA", r, mu=np.exp(np.sin(6 * d.x)), sigma=0.2 + d.x**2 / 3),
    ),
    "BCT": (500, 1, "y ~ x", "BCTo", lambda r, d: draw("BCTo", r, mu=np.exp(d.x), sigma=0.1, nu=-1, tau=6)),
    "Poisson, 50 rows": (50, 1, "y ~ x + z", "PO", lambda r, d: r.poisson(np.exp(1 + d.x))),
    "Poisson, rare events": (300, 1, "y ~ x + f", "PO", lambda r, d: r.poisson(np.exp(d.x - 2))),
    "Poisson, 50 fixed levels": (
        200,
        50,
        "y ~ factor(g)",
        "PO",
        lambda r, d: r.poisson(np.exp(2 + effects(r, d, 0.3))),
    ),
    "Poisson, a curve": (200, 1, "y ~ s(x)", "PO", lambda r, d: r.poisson(np.exp(1 + np.sin(6 * d.x)))),
    "negative binomial": (300, 1, "y ~ x + z", "NBI", lambda r, d: draw("NBI", r, mu=np.exp(1 + d.x), sigma=0.7)),
    "zero-inflated Poisson": (300, 1, "y ~ x", "ZIP", lambda r, d: draw("ZIP", r, mu=np.exp(1 + d.x), sigma=0.3)),
    "binomial": (200, 1, "cbind(y, 8 - y) ~ z", "BI", lambda r, d: r.binomial(8, special.expit(d.z))),
    "censored Weibull": (300, 1, "Surv(y, seen) ~ x", "WEI", censored),
    "sampling weights": (600, 1, "y ~ x", "NO", surveyed, {"sampling_weights": "w"}),
    "normal, 30 x 6, slopes": (
        180,
        30,
        "y ~ z + (z | g)",
        "NO",
        lambda r, d: r.normal(effects(r, d) + d.z * effects(r, d)),
    ),
    "normal, 200 x 2": (400, 200, "y ~ x + (1 | g)", "NO", lambda r, d: r.normal(d.x + effects(r, d))),
    "Poisson, 100 x 4": (400, 100, "y ~ x + (1 | g)", "PO", lambda r, d: r.poisson(np.exp(d.x + effects(r, d)))),
    "binary, 200 x 4": (
        800,
        200,
        "y ~ z + (1 | g)",
        "BI",
        lambda r, d: r.binomial(1, special.expit(d.z + effects(r, d, 1.5))),
    ),
}
FAULTY = {
    "a missed bend": ("linearity", 200, 1, "y ~ x + z", "NO", lambda r, d: r.normal(5 * (d.x - 0.5) ** 2)),
    "too small a basis": ("linearity", 400, 1, "y ~ s(x, k=5)", "NO", lambda r, d: r.normal(np.sin(25 * d.x))),
    "a spread that grows": ("dispersion", 200, 1, "y ~ x", "NO", lambda r, d: r.normal(d.x, np.exp(d.x))),
    "overdispersion": (
        "dispersion",
        200,
        1,
        "y ~ x",
        "PO",
        lambda r, d: draw("NBI", r, mu=np.exp(1 + d.x), sigma=0.15),
    ),
    "underdispersion": ("dispersion", 200, 1, "y ~ x", "PO", lambda r, d: r.binomial(10, np.exp(d.x - 1.2))),
    "overdispersion, 40 x 8": (
        "dispersion",
        320,
        40,
        "y ~ x + (1 | g)",
        "PO",
        lambda r, d: draw("NBI", r, mu=np.exp(1 + effects(r, d, 0.5)), sigma=0.3),
    ),
    "extra zeros, Poisson": (
        "zeros",
        200,
        1,
        "y ~ x",
        "PO",
        lambda r, d: draw("ZIP", r, mu=np.exp(0.5 + d.x), sigma=0.15),
    ),
    "extra zeros, negative binomial": (
        "zeros",
        300,
        1,
        "y ~ x",
        "NBI",
        lambda r, d: draw("ZINBI", r, mu=np.exp(1.5 + d.x), sigma=0.3, nu=0.15),
    ),
    "skewness": ("shape", 200, 1, "y ~ x", "NO", lambda r, d: d.x + r.gamma(6, size=len(d))),
    "heavy tails": ("shape", 200, 1, "y ~ x", "NO", lambda r, d: d.x + r.standard_t(4, len(d))),
    "one row 6 sd out": (
        "outliers",
        200,
        1,
        "y ~ x",
        "NO",
        lambda r, d: np.where(d.index == 7, d.x + 6, r.normal(d.x)),
    ),
    "AR(1) errors of 0.3": ("autocorrelation", 200, 1, "y ~ x", "NO", lambda r, d: d.x + ar1(r, len(d), 0.3)),
    "AR(1) errors of 0.5, 40 x 10": (
        "autocorrelation",
        400,
        40,
        "y ~ x + (1 | g)",
        "NO",
        lambda r, d: effects(r, d) + ar1(r, len(d), 0.5),
    ),
    "a covariate that a smooth mimics": ("concurvity", 200, 1, "y ~ z + pb(x)", "NO", mimicked),
    "skewed effects, 100 x 5": (
        "random effects",
        500,
        100,
        "y ~ x + (1 | g)",
        "NO",
        lambda r, d: r.normal(r.exponential(2, 100)[d.g]),
    ),
}


def flags(seed, rows, levels, formula, family, response, options=None):
    """Which checks flag one sample of a design."""
    data = frame(rng := np.random.default_rng([seed, rows, len(formula)]), rows, levels)
    columns = response(rng, data)
    data = data.assign(**(columns if isinstance(columns, dict) else {"y": columns}))
    with warnings.catch_warnings(action="ignore"):
        fit = gamlss(formula, family=family, data=data, **(options or {}))
    return fit.check()["flagged"]


def main(samples=400, *names):
    """Print the percentage of samples with any flag, and with each."""
    for name, design in (RIGHT | {name: design[1:] for name, design in FAULTY.items()}).items():
        if not names or any(part in name for part in names):
            found = pd.DataFrame([flags(seed, *design) for seed in range(int(samples) // (1 if name in RIGHT else 4))])
            each = ", ".join(f"{check} {100 * share:.1f}" for check, share in found.mean().items() if share)
            print(f"{name:34}{100 * found.any(axis=1).mean():6.1f}   {each}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
