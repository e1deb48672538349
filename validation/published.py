"""Every figure of Mark H. White II's article on modelling the variance, beside ours.

    python -m validation.published [--data FOLDER]

The film ratings are the author's. They are read from FOLDER/ratings.csv, or else downloaded once and cached.
"""

import argparse
import sys
import warnings
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pooch
import statsmodels.formula.api as smf

from gamlsspy import GAMLSS, StandardErrorWarning, lr_test

from .r_random import RRandom

COMMIT = "408c25fc6702a66305fd7e25e71b83452091356b"
URL = f"https://raw.githubusercontent.com/markhwhiteii/blog/{COMMIT}/dglm_letterboxd/ratings.csv"
SHA256 = "2f358ad586ed8b7a494f7106bd1c6448585a7751f2ead63588b087172c2d251b"


class Figure(NamedTuple):
    """It must agree to the last printed digit, or within the relative `tolerance` where one is set."""

    name: str
    published: str
    ours: float
    tolerance: float = 0.0

    @property
    def difference(self) -> float:
        return self.ours - float(self.published.lstrip("<"))

    @property
    def agrees(self) -> bool:
        if self.published.startswith("<"):
            return self.difference < 0
        rounding = 0.5 * 10.0 ** int(Decimal(self.published).as_tuple().exponent)
        return abs(self.difference) <= max(rounding, self.tolerance * abs(float(self.published)))


def several(name: str, published: str, ours: pd.Series, tolerance: float = 0.0) -> Iterator[Figure]:
    for text, (label, value) in zip(published.split(), ours.items(), strict=True):
        yield Figure(f"{name} {label}", text, value, tolerance)


def path(results) -> pd.Series:
    return pd.Series(results.deviance_path, range(1, len(results.deviance_path) + 1))


def simulated() -> pd.DataFrame:
    stream, n = RRandom(1839), 100_000
    x, z = stream.runif(n), stream.runif(n)
    return pd.DataFrame({"x": x, "z": z, "y": 0.5 + 2 * x + np.exp(1.5 + 3 * z) * stream.rnorm(n)})


def simulation_figures() -> Iterator[Figure]:
    data = simulated()
    yield from several("simulation: x", "0.844398593 0.627767007", data.x[:2])
    yield from several("simulation: y", "101.604890 -2.134368", data.y[:2])
    results = GAMLSS("y ~ x + z", data, sigma_formula="~ x + z").fit()
    yield from several("simulation: deviance, cycle", "883354.8 883350.8 883350.8", path(results))
    yield from several("simulation:", "0.5 2.0 0.1 1.5 0.0 3.0", results.params)


def ratings_figures(ratings: pd.DataFrame) -> Iterator[Figure]:
    ols = smf.ols("rating ~ year", ratings).fit()
    yield from several("OLS estimate", "17.598037 -0.007155", ols.params)
    yield from several("OLS SE", "5.179044 0.002590", ols.bse)
    summary = {"residual SE": np.sqrt(ols.scale), "residual df": ols.df_resid, "R-squared": ols.rsquared}
    yield from several("OLS", "1.081 391 0.01914", pd.Series(summary))

    model = GAMLSS("rating ~ year", ratings, sigma_formula="~ year")
    results = model.fit()
    yield from several("deviance, cycle", "1162.715 1162.656 1162.656", path(results))
    names = ["nobs", "df_fit", "df_resid", "n_cycles", "global_deviance", "aic", "sbc"]
    facts = pd.Series({name: getattr(results, name) for name in names})
    yield from several("fit:", "393 4 389 3 1162.656 1170.656 1186.551", facts)
    yield from several("estimate", "16.529525 -0.006620 -1.290e+01 6.485e-03", results.params)
    yield from several("exact SE", "4.432216 0.0022241 3.637750 0.0018196", results.bse, 2e-4)
    yield from several("exact t", "3.729 -2.976 -3.547 3.564", results.tvalues)
    with warnings.catch_warnings(action="ignore", category=StandardErrorWarning):
        as_r = model.fit(cov_type="optimhess")
    yield from several("optimhess SE", "4.432572 0.002224 9.239e-01 6.772e-05", as_r.bse, 3e-4)
    yield from several("optimhess t", "3.729 -2.976 -13.97 95.75", as_r.tvalues, 3e-4)
    yield from several("optimhess p", "0.000221 0.003101 <2e-16 <2e-16", as_r.pvalues)
    yield from several("qr SE", "4.427843 0.002222 3.387793 0.001695", model.fit(cov_type="qr").bse, 2e-4)

    centred = GAMLSS("rating ~ year", ratings.assign(year=ratings.year - ratings.year.mean()), sigma_formula="~ year")
    as_r = centred.fit(cov_type="optimhess")
    yield Figure("centred year: optimhess SE", "0.001818", as_r.bse["sigma.year"])
    yield Figure("centred year: optimhess t", "3.566", as_r.tvalues["sigma.year"])
    test = lr_test(GAMLSS("rating ~ year", ratings).fit(), results)
    yield from several("likelihood ratio", "11.829 0.00058 1", pd.Series(test._asdict()))

    years = [1940, 1970, 2000, 2020]
    predicted = results.predict_all(pd.DataFrame({"year": years}, years))
    yield from several("mu in", "3.69 3.49 3.29 3.16", predicted["mu"])
    yield from several("sigma in", "0.72 0.88 1.07 1.22", predicted["sigma"])
    yield Figure("variance explained", "0.019031", results.variance_explained())


def read_ratings(folder: Path | None) -> pd.DataFrame:
    if folder is None:
        file = Path(pooch.retrieve(URL, SHA256, "ratings.csv", pooch.os_cache("gamlsspy")))
    elif pooch.file_hash(file := folder / "ratings.csv") != SHA256:
        raise ValueError(f"{file} is not the article's file: its SHA-256 differs.")
    return pd.read_csv(file).rename(columns=str.lower)


def report(figures: list[Figure]) -> bool:
    print("| Figure | Published | Ours | Difference | |\n|---|---:|---:|---:|---|")
    for figure in figures:
        verdict = "ok" if figure.agrees else "MISMATCH"
        print(f"| {figure.name} | {figure.published} | {figure.ours:.9g} | {figure.difference:.1e} | {verdict} |")
    print(f"\n{sum(figure.agrees for figure in figures)} of {len(figures)} figures agree.")
    return all(figure.agrees for figure in figures)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, metavar="FOLDER", help="the folder that holds ratings.csv")
    folder = parser.parse_args().data
    try:
        ratings = read_ratings(folder)
    except (OSError, ValueError) as error:
        if folder is not None or isinstance(error, ValueError):
            parser.error(str(error))
        agrees = report(list(simulation_figures()))
        print(f"The rows for the ratings were NOT RUN: the download failed ({type(error).__name__}). Use --data.")
        return int(not agrees)
    return int(not report([*ratings_figures(ratings), *simulation_figures()]))


if __name__ == "__main__":
    sys.exit(main())
