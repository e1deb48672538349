"""One measurement of scale, in a process of its own so that its peak memory is its own.

python -m validation.benchmark.scale NAME
"""

import compileall
import json
import os
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable

import numpy as np

import gamlsspy
from gamlsspy import GAMLSS, bootstrap, cross_validate, fit_many

from . import cases
from .runner import THREAD_VARIABLES

#: A measurement's description, its figure, and the figure's upper limit if it has one.
Row = tuple[str, float, float | None]


def seconds(work: Callable[[], object], repeats: int = 5) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def peak_gib() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)


def fit_normal(data):
    return GAMLSS(f"y ~ {cases.TEN}", data, sigma_formula=f"~ {cases.TEN}").fit()


def fit_sites(data):
    return GAMLSS("y ~ pb(age) + random(site)", data, sigma_formula="~ pb(age)", family="GA").fit()


def fit_chart(data):
    return GAMLSS("y ~ pb(age) + sex", data, sigma_formula="~ pb(age)", family="GG").fit()


def growth() -> list[Row]:
    rows = []
    for title, make, fit in (
        ("NO with 10 covariates", cases.normal, fit_normal),
        ("GA with pb and 1,000 sites", lambda n: cases.sites(n, 1000, 1), fit_sites),
    ):
        small, large = make(100_000), make(1_000_000)
        short, long = (seconds(lambda data=data, fit=fit: fit(data)) for data in (small, large))
        rows.append((f"{title}: time for a million rows ({long:.2f} s) over that for 100,000", long / short, 12))
        rows.append(scoring(title, fit(large), large, long, 1))
    return rows


def scoring(title: str, results, data, fit_seconds: float, limit: float | None) -> Row:
    took = seconds(lambda: (results.zscores(data), results.centiles(data, [3, 50, 97])), 3)
    return f"{title}: z-scores and 3 centiles of a million new rows, over the fit's time", took / fit_seconds, limit


def counts() -> list[Row]:
    data = cases.counts(1_000_000)

    def fit():
        return GAMLSS(f"y ~ {cases.TEN}", data, family="NBI").fit()

    took = seconds(fit)
    return [scoring(f"NBI with 10 covariates (fit {took:.2f} s)", fit(), data, took, None)]


def one_row() -> list[Row]:
    data = cases.sites(2000, 20)
    row, rows = data[:1], []
    for title, results in (("GG with pb", fit_chart(data)), ("GA with pb and a known site", fit_sites(data))):
        took = seconds(lambda results=results: results.zscores(row), 301)
        rows.append((f"{title}: milliseconds for the z-score of one new row", 1000 * took, None))
    return rows


def refits() -> list[Row]:
    """What one of many fits costs, beside a fit from the formula."""
    data, rng = cases.sites(5000, 20), np.random.default_rng(8)
    results, first = fit_chart(data), seconds(lambda: fit_chart(data), 11)
    replicate = seconds(lambda: bootstrap(results, 50, progress=False), 3) / 50
    fold = seconds(lambda: cross_validate(results, 10, progress=False), 3) / 10

    outcomes = {f"y{i}": data["y"] * rng.lognormal(0, 0.05, len(data)) for i in range(30)}
    wide = data.assign(**outcomes)
    model = {"sigma_formula": "~ pb(age) + sex", "family": "GG", "data": wide}
    right = "~ pb(age) + sex + random(site)"
    alone = seconds(lambda: [GAMLSS(f"{name} {right}", **model).fit() for name in outcomes], 3)
    together = seconds(lambda: fit_many(right, responses=list(outcomes), progress=False, **model), 3)
    each = 1000 * together / len(outcomes)
    return [
        (f"GG with pb, 5,000 rows ({1000 * first:.0f} ms): a bootstrap replicate over that fit", replicate / first, 1),
        ("The same: a fold of cross-validation, with its scores, over that fit", fold / first, None),
        (f"With 20 random sites: fit_many ({each:.0f} ms an outcome) over a loop of fits", together / alone, 0.33),
    ]


def questions() -> list[Row]:
    rng, rows = np.random.default_rng(11), 20_000
    age, g, (u, v) = rng.uniform(1, 20, rows), rng.integers(200, size=rows), rng.normal(0, 0.12, (2, 200))
    mu, sigma = np.exp(2 + 0.03 * age + u[g]), np.exp(-2 + 0.02 * age + v[g])
    data = {"age": age, "g": g, "y": gamlsspy.families.BCCGo().rvs(rng=rng, mu=mu, sigma=sigma, nu=-0.5)}
    model = GAMLSS("y ~ age + (1 | g)", data, family="BCCGo", sigma_formula="~ age + (1 | g)")
    fit, took = model.fit(), seconds(model.fit, 3)
    title = f"BCCGo with random effects in mu and sigma, 20,000 rows ({took:.1f} s): {{}} over that fit"
    names = ("marginal_effects", "centiles", "centile_bands", "expected_shortfall", "evaluate", "r2")
    asked = {name: getattr(fit, name) for name in names}
    asked["get_prediction"] = lambda: fit.get_prediction().summary_frame()
    asked["evaluate for new sites"] = lambda: fit.evaluate(random="marginal")
    asked["evaluate with uncertainty"] = lambda: fit.evaluate(uncertainty=True)
    found = [(title.format(name), seconds(work, 1) / took, 5) for name, work in asked.items()]
    data["y"] = gamlsspy.families.NBI().rvs(rng=rng, mu=mu, sigma=sigma)
    model = GAMLSS("y ~ age + (1 | g)", data, family="NBI", sigma_formula="~ age + (1 | g)")
    fit, took = model.fit(), seconds(model.fit, 3)
    title = f"NBI with the same terms ({took:.1f} s): {{}} over that fit"
    asked = {name: getattr(fit, name) for name in names[:-1]}
    asked["expected_shortfall for new sites"] = lambda: fit.expected_shortfall(random="marginal")
    asked["evaluate for new sites"] = lambda: fit.evaluate(random="marginal")
    found += [(title.format(name), seconds(work, 1) / took, 5) for name, work in asked.items()]
    data = {"age": age, "g": rng.integers(2500, size=rows), "y": data["y"]}

    def fit_factor() -> gamlsspy.GAMLSSResults:
        return GAMLSS("y ~ age + factor(g)", data, family="PO").fit()

    fit, took = fit_factor(), seconds(fit_factor, 3)
    title = f"PO with a fixed factor of 2,500 levels, 20,000 rows ({took:.2f} s): {{}} over that fit"
    return found + [
        (title.format(name), seconds(getattr(fit, name), 1) / took, 5) for name in ("anova", "marginal_effects")
    ]


def million() -> list[Row]:
    assert fit_sites(cases.sites(1_000_000, 1000, 1)).converged
    return [("GA with pb in mu and sigma and 1,000 sites, a million rows: peak GiB", peak_gib(), 1.5)]


def levels() -> list[Row]:
    assert fit_sites(cases.sites(100_000, 20_000, 1)).converged
    return [("The same with 20,000 sites on 100,000 rows: peak GiB", peak_gib(), 1.5)]


def ten_million() -> list[Row]:
    data = cases.normal(10_000_000)
    size, took = data.memory_usage().sum() / 2**30, seconds(lambda: fit_normal(data).bse, 1)
    return [
        (f"NO with 10 covariates, ten million rows ({took:.1f} s): peak over the frame's size", peak_gib() / size, 4)
    ]


def cores() -> list[Row]:
    """Each thread count in a process of its own, since BLAS reads its limit once."""
    rows: list[Row] = []
    for title, fit, data in (
        ("NO with 10 covariates", "fit_normal", "normal(10**6)"),
        ("GG with pb in mu and sigma", "fit_chart", "sites(10**6)"),
    ):
        code = f"from {__spec__.name} import *; d = cases.{data}; print(seconds(lambda: {fit}(d), 3))"
        one, two = (
            float(
                subprocess.check_output(
                    [sys.executable, "-c", code], env=os.environ | dict.fromkeys(THREAD_VARIABLES, n)
                )
            )
            for n in "12"
        )
        rows.append((f"{title}, a million rows: time on two cores over that on one ({one:.2f} s)", two / one, 0.625))
    return rows


def importing() -> list[Row]:
    compileall.compile_dir(gamlsspy.__path__[0], quiet=2)  # as pip does; statsmodels has its bytecode too

    def cost(module: str) -> float:
        return seconds(lambda: subprocess.run([sys.executable, "-c", f"import {module}"], check=True), 1)

    ours, theirs = np.median([(cost("gamlsspy"), cost("statsmodels.api")) for _ in range(9)], axis=0)
    return [(f"import gamlsspy ({ours:.2f} s) over import statsmodels.api", ours / theirs, 1.2)]


MEASUREMENTS = {
    function.__name__: function
    for function in (growth, counts, one_row, refits, questions, million, levels, ten_million, cores, importing)
}

if __name__ == "__main__":
    print(json.dumps(MEASUREMENTS[sys.argv[1]]()))
