"""A refit uses the rows, weights and clusters of the fit, or says that it cannot."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gamlsspy import gamlss, load, step_gaic


@pytest.fixture
def data(sites):
    return sites[:200].assign(w=1 + np.arange(200) % 3, gappy=sites.z.mask(sites.index < 6))


@pytest.mark.parametrize("subsetted", [False, True])
def test_later_changes_to_the_callers_data_do_not_reach_it(data, subsetted):
    arrays = {name: data[name].to_numpy(copy=True) for name in ("y", "age", "z")}
    weights, mask = data.w.to_numpy(copy=True), np.array(data.age > 3)
    results = gamlss("y ~ age", data=arrays, weights=weights, subset=mask if subsetted else None)
    expected = gamlss("y ~ age + z", data=data[mask] if subsetted else data, weights="w").aic
    arrays["y"] *= 2
    weights[:], mask[:] = 9, True
    assert results.update(". ~ . + z").aic == pytest.approx(expected)


def test_new_data_keep_the_weights_and_subset(data, tmp_path):
    weighted, part = gamlss("y ~ age", data=data, weights="w"), gamlss("y ~ age", data=data, subset="sex == 'f'")
    for results in (weighted, part):
        for same in (
            pickle.loads(pickle.dumps(results)),
            results.update(family="GA"),
            step_gaic(results, progress=False),
        ):
            assert same.update(data=data).nobs == same.update().nobs == results.nobs != 200
    for remove_data in (True, False):
        weighted.save(path := tmp_path / "m.json", remove_data)
        assert load(path).update(data=data).nobs == weighted.nobs
        part.save(path, remove_data)
        with pytest.raises(ValueError, match="subset= again"):
            load(path).update(data=data)
    with pytest.raises(ValueError, match="weights= again"):
        gamlss("y ~ age", data=data, weights=data.w).update(data=data)


def test_a_subset_is_not_saved(data, tmp_path):
    chosen = [f"patient{i}" for i in range(100)]
    results = gamlss("y ~ age", data=data.assign(id=[f"patient{i}" for i in range(200)]), subset="id %in% chosen")
    results.save(tmp_path / "m.json")
    assert results.nobs == len(chosen) and "patient" not in (tmp_path / "m.json").read_text()


@pytest.mark.parametrize("by_name", [False, True])
def test_a_search_keeps_the_clusters_and_other_columns(data, by_name):
    start = gamlss("y ~ 1", data=data, cov_type="cluster", cov_kwds={"groups": "site" if by_name else data.site})
    with pytest.warns(UserWarning, match="6 rows"):
        chosen = step_gaic(start, "~ age + gappy", k="sbc", progress=False)
    expected = gamlss("y ~ age + sex", data=data[6:], cov_type="cluster", cov_kwds={"groups": "site"})
    assert_allclose(chosen.update(". ~ . + sex").bse, expected.bse)
