import re

import numpy as np
import pytest
from scipy import special, stats

from gamlsspy import families
from tests.families.cases import PARAMS
from validation.families import write_docs
from validation.families.typeset import typeset

FIELDS = {name: write_docs.fields(cls()) for name, cls in families.FAMILIES.items()}
FUNCTIONS = {name: getattr(np, name) for name in ("abs", "exp", "log", "sqrt", "sinh", "pi", "euler_gamma")}
FUNCTIONS |= {"G": special.gamma, "kv": special.kv, "zeta": special.zeta, "digamma": special.digamma}


def formulas(field):
    found = {name: re.match("``(.*)``", fields.get(field, "")) for name, fields in FIELDS.items()}
    return [pytest.param(name, match[1], id=name) for name, match in found.items() if match]


def test_the_families_page_is_current():
    assert write_docs.PAGE.read_text(encoding="utf-8") == write_docs.page()


@pytest.mark.parametrize(("name", "formula"), formulas("Mean"))
def test_the_documented_mean_is_right(name, formula):
    params = PARAMS[name][name == "LNO"]  # its formula is for nu = 0
    assert families.get_family(name).mean(**params) == pytest.approx(eval(formula, FUNCTIONS | params), rel=1e-10)


@pytest.mark.parametrize(("name", "formula"), formulas("SciPy"))
def test_the_documented_scipy_equivalent_is_right(name, formula):
    for params in PARAMS[name]:
        ours = families.Distribution(name, params)
        theirs = eval(formula, vars(stats) | FUNCTIONS | params)
        y = ours.ppf([0.001, 0.3, 0.8, 0.99])
        log_density = theirs.logpmf if ours.family.kind == "discrete" else theirs.logpdf
        np.testing.assert_allclose(ours.logpdf(y), log_density(y), rtol=1e-8, atol=1e-10)
        np.testing.assert_allclose(ours.cdf(y), theirs.cdf(y), rtol=1e-6)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Gamma with a shape a = 1 / sigma^2.", r"Gamma with a shape $a=1/\sigma ^{2}$."),
        ("It is abs(z)^-(nu + 1), or sqrt(t(z; nu)).", r"It is $\lvert z\rvert ^{-(\nu +1)}$, or $\sqrt{t(z;\nu )}$."),
    ],
)
def test_definitions_are_typeset(text, expected):
    assert typeset(text) == expected
