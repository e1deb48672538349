"""The terms against fits from mgcv and gamlss, which validation/terms/reference.R wrote."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gamlsspy import GAMLSSResults, gamlss

R = json.loads((Path(__file__).parents[2] / "validation/terms/reference.json").read_text())
DATA = pd.DataFrame(R["data"]).astype({"o": pd.CategoricalDtype(list("abc"), ordered=True)})
#: Where a detail differs from mgcv: the shrinkage of lines, overlapping terms, random effects, the origin of
#: t2's lines, and, with no smoothing to choose, the maximum-likelihood scale.
APPROXIMATE = ("'ts'", "'cs'", "s(x) + te", "by=o", "'re'", "d=c", "fx=TRUE", "t2", "sp=0.1", "sp=c")


@pytest.mark.parametrize("case", R["mgcv"], ids=lambda case: case["formula"])
def test_mgcv(case):
    sigma = None if case["family"] in ("PO", "BI") else case["sigma_formula"]
    formula = case["formula"]
    if "(month" in formula:  # mgcv joins December to January
        formula = f"{formula[:-1]}, calendar=FALSE)"
    results = gamlss(formula, sigma, family=case["family"], data=DATA, scope={"nb": R["nb"]}, select=case["select"])
    fitted = results.fitted_model
    given = GAMLSSResults(results.model, replace(fitted, covariance=fitted.given_smoothing, widening=None))
    found, wide = (fit.get_prediction(DATA.iloc[R["rows"]], type="link").summary_frame() for fit in (given, results))
    exact = case["family"] == "NO" and sigma == "~ 1" and not any(word in case["formula"] for word in APPROXIMATE)
    assert results.converged
    assert np.sqrt(np.mean(((found["mean"] - case["link"]) / case["se"]) ** 2)) < (0.02 if exact else 0.15)
    assert np.median(found["mean_se"] / case["se"]) == pytest.approx(1, abs=0.005 if exact else 0.05)
    assert results.df_fit == pytest.approx(case["df"], abs=0.05 if exact else 0.6)
    assert (wide["mean_se"] >= found["mean_se"] * (1 - 1e-9)).all()
    if exact and "(z)" not in formula:  # mgcv adds more for a curve that has become straight, as those in z may
        assert np.median(wide["mean_se"] / case["wide_se"]) == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("case", R["gamlss"], ids=lambda case: case["formula"])
def test_gamlss(case):
    results, formula = gamlss(case["formula"], data=DATA), case["formula"]
    distance = np.std(results.fitted().iloc[R["rows"]] - case["link"]) / np.std(case["link"])
    assert results.converged
    if "lo(" in formula:  # a spline with loess's df, which R finds from an interpolated surface
        assert distance < 0.05 and results.global_deviance < case["deviance"] + 1
        assert results.df_fit == pytest.approx(case["df"], rel=0.1)
    else:
        assert distance < 0.005 and results.global_deviance == pytest.approx(case["deviance"], abs=0.3)
        # R takes a constant off ri's df, although its columns are centred. A lasso here counts its non-zeros.
        assert "Lp=1" in formula or results.df_fit == pytest.approx(case["df"] + ("ri(" in formula), abs=0.1)
