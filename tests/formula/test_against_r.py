"""Matrices equal R's model.matrix; validation/formulas/reference.R writes the reference values."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from gamlsspy.formula import Response
from tests.formula.helpers import build, reloaded

FOLDER = Path(__file__).parents[2] / "validation" / "formulas"
CASES = json.loads((FOLDER / "reference.json").read_text())
DATA = pd.read_csv(FOLDER / "data.csv", parse_dates=["day"])
DATA["o"] = pd.Categorical(DATA["o"], ["low", "mid", "high"], ordered=True)


def assert_matches(values, expected):
    values = values[:, None] if values.ndim == 1 else values
    i = np.arange(1, len(values) + 1)
    digest = np.array([values[0], np.sin(i) @ values, np.cos(7 * i) @ values])
    assert_allclose(digest, np.reshape(expected, digest.shape), rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["formula"])
def test_matrix_equals_model_matrix(case):
    frame = build(case["formula"], DATA)
    design, built = frame.designs["mu"], frame.take_matrices()["mu"]
    assert built.x.shape == (case["rows"], len(case["names"]))
    assert_matches(built.x, case["x"])
    assert_matches(frame.y, case["y"])
    assert (built.offset is None) == (case["offset"] is None)
    if case["offset"]:
        assert_matches(built.offset, case["offset"])
    widths = [term.columns.stop - term.columns.start for term in design.terms]
    assert widths == np.unique(case["assign"], return_counts=True)[1].tolist()

    # A saved design gives the same rows again, in any order and without the others.
    rows = [17, 3, 8]
    assert_allclose(reloaded(design).evaluate(frame.data.iloc[rows]).x, built.x[rows], rtol=1e-13, atol=1e-13)
    assert_allclose(Response.from_dict(frame.response.to_dict()).evaluate(frame.data.iloc[rows]), frame.y[rows])
    assert_allclose(build(frame.formulas, frame.data).take_matrices()["mu"].x, built.x, rtol=1e-13, atol=1e-13)


@pytest.mark.parametrize(
    "case", [case for case in CASES if case["formula"].startswith("y ~ cut(")], ids=lambda c: c["formula"]
)
def test_intervals_are_labelled_as_in_r(case):
    names = build(case["formula"], DATA).designs["mu"].column_names
    for ours, theirs in zip(names[1:], case["names"][1:], strict=True):
        label = ours.partition("[T.")[2][:-1]
        assert theirs.replace(" ", "").endswith(label)
