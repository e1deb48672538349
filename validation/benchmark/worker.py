"""Times one Python fitter on one case, in that fitter's own environment.

    python worker.py gamlsspy|gamlss|ondil|glum CASE.json DATA.csv

Prints JSON: the median seconds after a first, untimed fit, the deviance and the AIC.
"""

import json
import statistics
import sys
import time
import warnings
from pathlib import Path

import pandas as pd

FORMULAS = ("formula", "sigma_formula", "nu_formula", "tau_formula")


def split(case: dict, data: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows to fit, and those held out."""
    count = len(data) - case.get("held_out", 0)
    return data[:count], data[count:]


def with_gamlsspy(case: dict, data: pd.DataFrame) -> dict:
    import gamlsspy

    data, held_out = split(case, data)
    options = dict(zip(FORMULAS, case["formulas"]), data=data, family=case["family"], **case.get("keywords", {}))
    if case.get("many"):
        table = gamlsspy.fit_many(**options, responses=list(data.columns[2:]), progress=False)
        fits = table.drop_duplicates("outcome")
        return {
            "deviance": fits["global_deviance"].sum(),
            "aic": fits["aic"].sum(),
            "converged": fits["converged"].all().item(),
        }
    results = gamlsspy.GAMLSS(**options).fit()
    errors = results.bse

    def aic() -> float:
        """By R's definition. Its estimator of random effects is another one, which we have as ``method="rs"``."""
        own = results.model.fit(method="rs") if "random(" in case["formulas"][0] else results
        return own.global_deviance + 2 * own.df_fit

    def deviance() -> float:
        return -2 * results.get_distribution(held_out).logpdf(held_out["y"]).sum()

    return {
        "deviance": deviance if len(held_out) else results.global_deviance,
        "aic": aic,
        "converged": lambda: results.converged and not errors.hasnans,
    }


def with_gamlss(case: dict, data: pd.DataFrame) -> dict:
    import gamlss

    formulas = [text.replace("factor(", "C(") for text in case["formulas"]]
    fit = gamlss.gamlss(*formulas, family=getattr(gamlss, case["family"])(), data=data, n_cyc=200, trace=False)
    if not case["smooth"]:
        fit.vcov("se")
    return {"deviance": float(fit.G_deviance), "aic": float(fit.aic)}


def with_ondil(case: dict, data: pd.DataFrame) -> dict:
    """It takes matrices and gives no standard errors."""
    from ondil import distributions
    from ondil.estimators import OnlineDistributionalRegression

    if "held_out" in case:  # a lasso in the location and the scale, chosen by the same criterion as ours
        parts = split(case, data)
        (x, y), (new, wanted) = ((part.drop(columns="y").to_numpy(), part["y"].to_numpy()) for part in parts)
        distribution = getattr(distributions, case["ondil"])()
        terms = {0: "all", 1: "all", 2: "intercept", 3: "intercept"}
        fit = OnlineDistributionalRegression(distribution, terms, method="lasso", ic="bic").fit(x, y)
        return {"deviance": lambda: -2 * distribution.logpdf(wanted, fit.predict_distribution_parameters(new)).sum()}
    family, response, numbers, factors = case["ondil"]
    x = pd.get_dummies(data[numbers + factors], columns=factors, drop_first=True).to_numpy(float)
    y, distribution = data[response].to_numpy(float), getattr(distributions, family)()
    fit = OnlineDistributionalRegression(distribution, {0: "all", 1: "all"}).fit(x, y)
    return {"deviance": lambda: -2 * distribution.logpdf(y, fit.predict_distribution_parameters(x)).sum()}


def with_glum(case: dict, data: pd.DataFrame) -> dict:
    """It takes a frame of categoricals. Its standard errors are asked to be the quicker, model-based kind."""
    from glum import GeneralizedLinearRegressor
    from scipy import optimize, stats

    x, y = data.drop(columns="y"), data["y"].to_numpy()
    fit = GeneralizedLinearRegressor(family=case["glum"], alpha=0, drop_first=True, robust=False)
    fit.fit(x, y, store_covariance_matrix=True).std_errors()

    def deviance() -> float:
        mu = fit.predict(x)
        if case["glum"] == "poisson":
            return -2 * stats.poisson.logpmf(y, mu).sum()
        return optimize.minimize_scalar(
            lambda a: -2 * stats.gamma.logpdf(y, a, scale=mu / a).sum(), bounds=(0.1, 99)
        ).fun

    return {"deviance": deviance}


def main() -> None:
    fitter = {"gamlsspy": with_gamlsspy, "gamlss": with_gamlss, "ondil": with_ondil, "glum": with_glum}[sys.argv[1]]
    case, data = json.loads(Path(sys.argv[2]).read_text()), pd.read_csv(sys.argv[3])
    if "peer" in case:  # R's peers get factors too
        data = data.astype(dict.fromkeys(data.select_dtypes(exclude="number"), "category"))
    warnings.simplefilter("ignore")
    fitter(case, data)
    seconds: list[float] = []
    while len(seconds) < 3 or (len(seconds) < 31 and sum(seconds) < 2):
        start = time.perf_counter()
        found = fitter(case, data)
        seconds.append(time.perf_counter() - start)
    found = {key: value() if callable(value) else value for key, value in found.items()}  # work that is not timed
    print(json.dumps(found | {"seconds": statistics.median(seconds)}))


if __name__ == "__main__":
    main()
