"""Random terms in lme4's and nlme's spellings."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from gamlsspy.formula import Special, addable, droppable, term_labels, update_formula
from tests.formula.helpers import build, design, matrix, reloaded, sample

pytestmark = pytest.mark.filterwarnings("error")
DATA = sample()


@pytest.mark.parametrize(
    ("right", "labels"),
    [
        ("(x | g) + (1 + x | g)", ["(1 + x | g)"]),
        ("(x - 1 | g) + (1 || g) + (x || h)", ["(0 + x | g)", "(1 | g)", "(1 + x || h)"]),
        ("(1 | a/b/c) - (1 | b:a)", ["(1 | a)", "(1 | a:b:c)"]),
        ("re(fixed = ~z - 1, random = ~x | a/b, method='ML')", ["z", "(1 + x | a)", "(1 + x | a:b)"]),
        ("re(~z, list(Dog.id = ~day, Side = ~1), opt='optim')", ["z", "(1 + day | Dog.id)", "(1 | Dog.id:Side)"]),
        ("re(random = list(g = pdDiag(~x)), correlation=NULL)", ["(1 + x || g)"]),
    ],
)
def test_labels(right, labels):
    assert term_labels(f"y ~ {right}") == labels
    assert update_formula(f"y ~ {right}", "~ .") == "y ~ " + " + ".join(labels)


def test_editing():
    assert update_formula("y ~ re(fixed=~x, random=~1 | a/b)", "~ . - (1 | a:b)") == "y ~ x + (1 | a)"
    assert droppable("y ~ x + (x | g)") == ["x", "(1 + x | g)"]
    assert addable("y ~ (1 | a)", "~ x + (1 | a/b)") == ["x", "(1 | a:b)"]


@pytest.mark.parametrize("effects", ["x", "0 + x", "h", "0 + h", "poly(x, 2) * h"])
def test_effects_are_a_model_matrix(effects):
    frame = build(f"y ~ ({effects} | g)", DATA)
    assert frame.designs["mu"].specials[0].options["names"] == design(f"y ~ {effects}", DATA).column_names
    assert_array_equal(frame.take_matrices()["mu"].specials[0]["effects"], matrix(f"y ~ {effects}", DATA))


def test_groups_are_labels():
    fitted = reloaded(design("y ~ k + (1 | k) + (x || g:k)", DATA))
    options = {"names": ["Intercept", "x"], "correlated": False, "group": "g:k"}
    inputs = {"group": "g:k", "effects": "1 + x"}
    assert fitted.specials[1] == Special("(1 + x || g:k)", "|", options, inputs, ("x", "g", "k"), ("g", "k"))
    alone, crossed = fitted.evaluate({"k": [3.0, 9.0, 1.0], "g": ["a", "new", None], "x": [1, 2, 3]}).specials
    assert list(alone) == ["group"]
    assert alone["group"].tolist()[:2] == [3, 9]
    assert crossed["group"].tolist()[:2] == ["a:3", "new:9"]
    assert crossed["group"].codes[2] == -1


def test_groups_are_spelled_as_in_training():
    fitted = design("y ~ (1 | id:h)", DATA.assign(id=["01", "02"] * 12))
    assert fitted.evaluate({"id": [2], "h": ["u"]}).specials[0]["group"].tolist() == ["02:u"]


def test_groups_with_one_label_are_refused():
    with pytest.raises(ValueError, match="share a label"):
        build("y ~ (1 | a:b)", {"y": [1, 2], "a": ["p:q", "p"], "b": ["r", "q:r"]})


def test_effects_without_groups():
    fitted = design("y ~ (x | g) + random(k) + s(h, bs='re')", DATA)
    assert [special.grouping for special in fitted.specials] == [("g",), ("k",), ("h",)]
    slopes, *others = fitted.evaluate({"x": [5]}, ungrouped=[0, 1, 2]).specials
    assert {key: value.tolist() for key, value in slopes.items()} == {"effects": [[1, 5]]}
    assert others == [{}, {}]


@pytest.mark.parametrize(
    "term",
    [
        "(x | id)",
        "(1 | h/id)",
        "random(id)",
        "s(id, bs='re')",
        "random(factor(id, levels=ids))",
        "random(as.numeric(factor(id)))",
        "(1 | factor(id, labels='p'))",
    ],
)
def test_a_design_can_forget_its_groups(term):
    def saved(count):
        ids = [f"patient{i}" for i in range(count)]
        full = design(f"y ~ h + {term}", DATA.assign(id=np.resize(ids, 24)), {"ids": ids})
        return full.without_levels([special.label for special in full.specials])

    assert json.dumps(saved(4).to_dict()) == json.dumps(saved(6).to_dict())
    assert "patient" not in json.dumps(saved(4).to_dict())
    inputs = reloaded(saved(4)).evaluate({"id": ["b", "a", "b"], "h": ["u"] * 3, "x": [1, 2, 3]}).specials[-1]
    assert pd.factorize(inputs.get("group", inputs.get(0)))[0].tolist() == [0, 1, 0]
