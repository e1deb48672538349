import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from gamlsspy import families
from gamlsspy.autodiff import derivatives
from gamlsspy.families.numerics.rows import take
from tests.families import contract
from tests.families.cases import PARAMS, every_case, every_family, stacked


@every_case
def test_distribution_functions_agree_with_the_density(family, params):
    dist = families.Distribution(family, params)
    contract.density_accumulates_to_cdf(dist)
    contract.tails_are_complementary(dist)
    contract.quantiles_invert_the_tails(dist)
    contract.far_tails_follow_the_density(dist)
    contract.samples_follow_the_cdf(dist)


@every_case
def test_derivatives_match_differences(family, params):
    contract.derivatives_match_differences(families.Distribution(family, params))


@every_family
def test_moments_match_the_density(family):
    contract.moments_match_the_density(families.Distribution(family, PARAMS[family.name][0]))


@every_family
def test_a_vector_call_equals_its_rows_and_nan_stays_in_its_row(family):
    params, q = stacked(family), np.array([0.3, 0.9])
    y = family.ppf(q, **params)
    padded = {name: np.append(values, np.nan if name == "mu" else values[0]) for name, values in params.items()}
    for method, x in {"logpdf": y, "cdf": y, "logsf": y, "zscore": y, "ppf": q, "mean": None, "var": None}.items():
        function = getattr(family, method)
        rows = [function(*([] if x is None else [x[i]]), **one) for i, one in enumerate(PARAMS[family.name])]
        together = function(*([] if x is None else [np.append(x, x[0])]), **padded)
        assert_allclose(together, [*rows, np.nan], rtol=1e-13, err_msg=method)
        if x is not None:
            assert np.isnan(function(np.nan, **PARAMS[family.name][0]))


@pytest.mark.parametrize("name", [name for name, cls in families.FAMILIES.items() if cls().kind == "discrete"])
def test_quantiles_of_many_counts_are_those_of_few(name):
    family, rng = families.get_family(name), np.random.default_rng(0)
    params = {key: np.resize(values, 400) for key, values in stacked(family).items()}
    q = rng.uniform(0.001, 0.99, 400)
    q[:40] = family.cdf(family.ppf(q[:40], **take(params, slice(40))), **take(params, slice(40)))  # on a step
    for method, p in ((family.ppf, q), (family.isf, 1 - q)):
        few = [method(p[half], **take(params, half)) for half in (slice(200), slice(200, None))]
        assert_array_equal(method(p, **params), np.concatenate(few))


@every_family
def test_outside_the_support(family):
    params, support = PARAMS[family.name][0], family.support
    outside = np.array([-np.inf, support.low - 1, params.get("bd", support.high) + 1, np.inf])
    assert_array_equal(family.logpdf(outside, **params), -np.inf)
    assert_array_equal(family.cdf(outside, **params), [0, 0, 1, 1])
    assert_array_equal(family.sf(outside, **params), [1, 1, 0, 0])
    if family.kind == "discrete":
        assert family.pdf(1.5, **params) == 0
        assert family.cdf(1.5, **params) == family.cdf(1, **params)


@every_family
def test_an_invalid_parameter_is_named(family):
    for parameter in family.parameters:
        with pytest.raises(ValueError, match=f"{parameter.name} of {family.name}"):
            family.cdf(1, **(PARAMS[family.name][0] | {parameter.name: parameter.domain.low - 1}))


@every_family
def test_zscores_divide_an_atom_in_proportion_to_u(family):
    params = PARAMS[family.name][0]
    y, u = family.ppf([0.05, 0.5, 0.97], **params), np.array([0.2, 0.5, 0.9])
    atom = (family.kind == "discrete") | np.isin(y, contract.atoms(family))
    expected = family.cdf(y, **params) - (1 - u) * np.where(atom, family.pdf(y, **params), 0)
    assert_allclose(special.ndtr(family.zscore(y, u, **params)), expected, rtol=1e-9)


@every_case
def test_start_values_are_valid_and_respect_weights_and_order(family, params):
    y = family.ppf(np.linspace(0.01, 0.99, 12), **params)
    weights = np.arange(12) % 3 + 1.0
    trials = {"bd": params["bd"]} if family.binomial else {}

    def start(y, weights):
        return family.start(y, weights, *(np.full(len(y), bd) for bd in trials.values()))

    values = start(y, weights)
    assert tuple(values) == family.parameter_names
    assert values == pytest.approx(start(y[::-1], weights[::-1]), rel=1e-9, abs=1e-9)
    assert values == pytest.approx(start(np.repeat(y, weights.astype(int)), np.ones(24)), rel=1e-6, abs=1e-9)
    for sample in (y, y[:1], np.full(5, y[-1])):
        found = derivatives(
            family.log_density, wrt=family.parameter_names, y=sample, **start(sample, np.ones(len(sample))), **trials
        )
        assert all(np.isfinite(array).all() for array in found)


#: Stated information that is only an approximation.
APPROXIMATE = {"BCCG", "BCCGo", "BCT", "BCTo", "BCPE", "BCPEo", "CMP", "GG", "PIG"}


@pytest.mark.parametrize("name", [n for n, cls in families.FAMILIES.items() if cls().information(**PARAMS[n][0])])
def test_information_is_the_variance_of_the_score(name):
    family = families.get_family(name)
    params = PARAMS[name][0] | ({"sigma": 0.1} if name.startswith("BC") else {})
    dist = families.Distribution(family, params)
    for parameter, stated in family.information(**dist.params).items():

        def squared_score(y, parameter=parameter):
            return derivatives(family.log_density, wrt=[parameter], y=y, **params)[1][0] ** 2

        exact = contract.expectation(dist, squared_score)
        if name in APPROXIMATE:
            assert 0.5 < stated / exact < 2
        else:
            assert stated == pytest.approx(exact, rel=1e-6)


@every_family
def test_a_family_survives_pickle_and_plain_data(family):
    for copy in (pickle.loads(pickle.dumps(family)), families.from_dict(json.loads(json.dumps(family.to_dict())))):
        assert copy == family
        assert hash(copy) == hash(family)
    assert all(name in families.FAMILIES for name in family.limits.values())
    assert all(name in family.parameter_names and end in ("low", "high") for name, end in family.limits)
