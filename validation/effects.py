"""How often the 95% intervals of centiles, marginal effects and curves hold the truth, on simulated data.

Run ``python -m validation.effects [SAMPLES] [CASE ...]``. Each line has the percentage of intervals that lie wholly
above the truth, that hold it, and that lie wholly below it.
"""

import sys
import warnings
from collections import defaultdict

import numpy as np
from scipy import special, stats

from gamlsspy import families, gamlss

ONE = {"x": [0.8]}


def bands(results, truth, cent, methods=("delta", "region", "profile"), **options):
    for method in methods:
        table = results.centile_bands(ONE, cent, method=method, **options)
        yield f"P{cent}, {method}", table["lower"].iloc[0, 0], truth, table["upper"].iloc[0, 0]


def row(label, table, truth):
    return label, table["conf_low"].to_numpy(), truth, table["conf_high"].to_numpy()


def gev(rng):
    """40 annual maxima."""
    truth = stats.genextreme(-0.1, 30, 15)
    yield from bands(gamlss("y ~ 1", family="GEV", data={"y": truth.rvs(40, rng)}), truth.ppf(0.99), 99)


def bct(rng):
    """100 rows, with one covariate in mu."""
    x, shape, family = rng.random(100), {"sigma": 0.15, "nu": 0.3, "tau": 8}, families.BCTo()
    results = gamlss("y ~ x", family=family, data={"x": x, "y": family.rvs(rng=rng, mu=np.exp(x), **shape)})
    yield from bands(results, family.ppf(0.99, mu=np.exp(0.8), **shape), 99, ("delta", "region"))


def amounts(rng):
    """60 gamma amounts, of which about 45% are zero."""
    x, family = rng.random(60), families.ZAGA()
    y = family.rvs(rng=rng, mu=np.exp(x), sigma=0.8, nu=special.expit(x - 0.7))
    results = gamlss("y ~ x", "~ 1", "~ x", family=family, data={"x": x, "y": y})
    for cent in (60, 99):
        truth = family.ppf(cent / 100, mu=np.exp(0.8), sigma=0.8, nu=special.expit(0.1))
        yield from bands(results, truth, cent, ("delta", "region"))


def sites(rng):
    """A normal response at 10 sites of 10 rows, and a new site."""
    x, site = rng.random(100), np.arange(100) // 10
    y = x + rng.normal(size=10)[site] + rng.normal(size=100)
    results = gamlss("y ~ x + (1 | site)", data={"x": x, "site": site, "y": y})
    yield from bands(results, 0.8 + 2**0.5 * special.ndtri(0.97), 97, ("delta", "region"), random="marginal")
    yield row("marginal mean", results.marginal_means("x", at=ONE), 0.8)


def counts(rng):
    """80 negative binomial counts, with one covariate in mu and in sigma."""

    def truth(x):
        return families.Distribution("NBI", {"mu": np.exp(1.5 + x), "sigma": np.exp(-1.2 + 0.8 * x)})

    x = rng.random(80)
    results = gamlss("y ~ x", "~ x", family="NBI", data={"x": x, "y": truth(x).rvs(rng=rng)})
    for which, of in (("mean", families.Distribution.mean), ("sd", families.Distribution.std)):
        slope = (of(truth(x + 1e-5)) - of(truth(x - 1e-5))).mean() / 2e-5
        yield row(f"effect on the {which}", results.marginal_effects(which=which), slope)


def growth(rng):
    """A growth spurt in 600 rows, fitted by pb."""
    x, at = rng.uniform(8, 18, 600), {"x": np.linspace(8.5, 17.5, 46)}
    results = gamlss("y ~ pb(x)", data={"x": x, "y": 2 * x + 20 * special.expit(x - 13) + 2 * rng.normal(size=600)})
    share = special.expit(at["x"] - 13)
    for order, truth in enumerate([2 * at["x"] + 20 * share, 2 + 20 * share * (1 - share)]):
        yield row(
            f"derivative {order}, simultaneous", results.curve("x", at=at, derivative=order, simultaneous=True), truth
        )
    yield row("age at peak velocity", results.peak("x", at=at, derivative=1), 13)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    samples = int(sys.argv[1]) if len(sys.argv) > 1 else 300
    for case in (gev, bct, amounts, sites, counts, growth):
        if case.__name__ in sys.argv[2:] or len(sys.argv) < 3:
            found = defaultdict(list)
            for seed in range(samples):
                for label, low, truth, high in case(np.random.default_rng(seed)):
                    found[label].append(
                        [np.any(low > truth), np.all((low <= truth) & (truth <= high)), np.any(high < truth)]
                    )
            for label, hits in found.items():
                print(
                    f"{case.__name__:7} {label:28}",
                    *(f"{100 * share:5.1f}" for share in np.mean(hits, axis=0)),
                    flush=True,
                )
