"""Fits, terms and diagnostics against the values that validation/fits/reference.R wrote."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from gamlsspy import GAMLSS
from validation import coverage, published

R = json.loads((Path(__file__).parents[1] / "validation/fits/reference.json").read_text())
DATA = pd.DataFrame(R["data"])


@pytest.mark.parametrize("case", R["fits"], ids=lambda case: f"{case['family']} {case['formula']}")
def test_fit(case):
    formula, sigma = case["formula"], None if case["family"] == "PO" else case["sigma_formula"]
    model = GAMLSS(formula, DATA, sigma_formula=sigma, family=case["family"], weights=case["weights"])
    results = default = model.fit()
    assert default.converged
    if default.smooth_table()["lambda"].notna().any() and "random" not in formula:
        results = model.fit(method="rs")
        assert default.aic < results.aic + 2
    distance = np.abs(results.fitted()[:25] - case["mu"]).max() / np.std(case["mu"])
    if "lambda" in formula or not results.smooth_table()["lambda"].notna().any():  # there is one right answer
        assert results.global_deviance == pytest.approx(case["deviance"], abs=2e-3)
        assert distance < 2e-4
    else:
        assert results.global_deviance == pytest.approx(case["deviance"], abs=1)
        assert distance < 0.01
    # R counts the constant twice for a random term, and not at all for a varying coefficient; and where the line
    # is outside the penalty's null space, it counts only the smoother's trace.
    slack = 1.1 if any(word in formula for word in ("random", "pvc", "order=1")) else 0.25
    assert results.df_fit == pytest.approx(case["df_fit"], abs=slack)


def test_diagnostics():
    results, expected = GAMLSS("heavy ~ x", DATA, sigma_formula="~ x", family="TF").fit(), R["diagnostics"]
    assert_allclose(results.q_stats("x", 6).iloc[:, :5], expected["q_stats"], atol=1e-3)
    assert_allclose(list(results.worm("x").attrs["coefficients"].values()), expected["worm"], atol=1e-4)
    assert_allclose(results.residual_summary(), expected["moments"], atol=1e-4)
    assert results.generalised_r2() == pytest.approx(expected["r2"], abs=1e-5)


def test_published_simulation():
    figures = list(published.simulation_figures())
    assert len(figures) == 13
    assert [figure for figure in figures if not figure.agrees] == []


def test_validation_reports_a_mismatch(capsys):
    assert not published.report([published.Figure("deviance", "1162.656", 1162.657)])
    assert "MISMATCH" in capsys.readouterr().out


def test_intervals_cover():
    assert coverage.coefficients("NO", 1000).between(93, 97).all()


def test_bands_cover():
    assert coverage.bands("NO", 150).between(92, 98).all()
