import numpy as np
import pytest

from gamlsspy import families
from tests.families.cases import R_CASES


def test_every_family_of_gamlss_dist_is_here():
    others = {"CMP", "GEV", "GLO", "GPD", "OL", "ORDBETA", "PE3", "TWEEDIE"}
    assert {case["family"] for case in R_CASES} == set(families.FAMILIES) - others
    assert len(families.FAMILIES) == 124


@pytest.mark.parametrize("case", R_CASES, ids=lambda case: case["family"])
def test_density_cdf_kind_and_links_are_those_of_r(case):
    family = getattr(families, case["family"])()
    assert family.kind == case["kind"]
    assert {p.name: family.links[p.name].name for p in family.parameters if p.fixed is None} == case["links"]
    np.testing.assert_allclose(family.logpdf(case["y"], **case["params"]), case["logpdf"], rtol=0, atol=1e-9)
    np.testing.assert_allclose(family.cdf(case["y"], **case["params"]), case["cdf"], rtol=0, atol=1e-9)
