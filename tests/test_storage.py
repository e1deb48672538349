import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_series_equal

from gamlsspy import compare, families, gamlss, load, step_gaic
from gamlsspy.storage.file import checksum

SAVED = Path(__file__).parent / "saved"


@pytest.fixture(scope="module")
def chart(sites):
    formula = "y ~ fp(age) + sex + scale(z) + random(site) + offset(z / 100)"
    return gamlss(formula, "~ pb(age, by=sex) + random(site)", family="GG", data=sites)


def rewritten(path, change):
    """Edit a file as someone would who also mends its checksum."""
    document = json.loads(path.read_text())
    document["model"] = change(document["model"])
    path.write_text(json.dumps(document | {"checksum": checksum(document["model"])}))
    return path


def test_round_trip_is_exact(chart, sites, tmp_path):
    chart.save(tmp_path / "m.json", levels=True)
    loaded, new = load(tmp_path / "m.json"), sites[:40]
    assert str(loaded.summary()) == str(chart.summary())
    assert_frame_equal(loaded.centiles(new), chart.centiles(new), check_exact=True)
    assert_series_equal(loaded.evaluate(new), chart.evaluate(new), check_exact=True)
    assert_frame_equal(loaded.contributions(new, center=True), chart.contributions(new, center=True))
    assert compare(loaded, chart).delta.eq(0).all()
    assert loaded.update(data=sites).aic == pytest.approx(chart.aic)
    adapted = loaded.adapt(new.assign(site="new"))
    adapted.save(tmp_path / "m.json", levels=["site"])
    assert load(tmp_path / "m.json").zscores(new.assign(site="new")).equals(adapted.zscores(new.assign(site="new")))
    assert [file.name for file in tmp_path.iterdir()] == ["m.json"]


def test_no_rows_by_default(chart, sites, tmp_path):
    chart.save(tmp_path / "m.json")
    text = (tmp_path / "m.json").read_text()
    assert not any(repr(value) in text for value in [*sites.y, *sites.z])
    assert len(chart.resid) == 900
    with pytest.raises(ValueError, match="without its training rows"):
        load(tmp_path / "m.json").fitted()


def test_with_rows(sites, tmp_path):
    data = sites.assign(
        y=sites.y.round(),
        day=pd.date_range("2020-01-01", periods=900),
        sex=pd.Categorical(sites.sex, ["m", "f"]),
        old=sites.age > 10,
        w=1 + sites.index % 3,
    ).set_axis(pd.MultiIndex.from_product([["a", "b"], range(450)]))
    results = gamlss("y ~ day + sex + old + cs(age) + random(site)", family="PO", data=data, weights="w")
    results.save(tmp_path / "m.json", remove_data=False)
    loaded = load(tmp_path / "m.json")
    assert_series_equal(loaded.resid, results.resid)
    assert_frame_equal(loaded.drop1(), results.drop1())


def test_own_function_and_family_are_supplied_again(sites, tmp_path):
    def soft(x):
        return np.sqrt(x + 1)

    class Mine(families.LOGNO):
        pass

    results = gamlss("y ~ soft(age)", family=Mine(), data=sites)
    results.save(path := tmp_path / "m.json")
    with pytest.raises(ValueError, match="family="):
        load(path, functions={"soft": soft})
    with pytest.raises(ValueError, match=r"'soft'.*functions="):
        load(path, family=Mine())
    assert load(path, functions={"soft": soft}, family=Mine()).centiles(sites).equals(results.centiles(sites))


@pytest.mark.parametrize("old", ["sqrt(age)", "df=2"])
@pytest.mark.parametrize("call", ["trap(age)", "eval('trap(1)')", "np.save('trap', age)", "age.__class__"])
def test_a_file_never_runs_code(sites, tmp_path, monkeypatch, old, call):
    calls = []

    def trap(x):
        calls.append(x)
        return x

    monkeypatch.chdir(tmp_path)
    gamlss("y ~ sqrt(age) + pb(z, df=2)", data=sites).save(path := tmp_path / "m.json", remove_data=False)
    rewritten(path, lambda model: json.loads(json.dumps(model).replace(old, call if "(" in old else f"df={call}")))
    for use in (lambda m: m.update(family="GA"), lambda m: step_gaic(m, "~ . + np.abs(z)", progress=False)):
        with pytest.raises(ValueError):
            use(load(path))
    assert not calls and list(tmp_path.iterdir()) == [path]


def test_damaged_and_newer_files(chart, tmp_path):
    chart.save(path := tmp_path / "m.json")
    text = path.read_text()
    for bad, cause in [
        (text[:-500], "damaged"),
        (text.replace('"nobs": 900', '"nobs": 901'), "checksum"),
        (text.replace('"version": 2', '"version": 99'), "newer"),
        ("[1, 2]", "not a saved"),
        ("[" * 100_000, "damaged"),
    ]:
        path.write_text(bad)
        with pytest.raises(ValueError, match=cause):
            load(path)


@settings(max_examples=100)
@given(st.randoms(use_true_random=False), st.sampled_from([None, "x", -1, [], {}]))
def test_any_wrong_entry_loads_or_is_refused(tmp_path_factory, random, junk):
    def spoil(node):
        key = random.choice(list(node) if isinstance(node, dict) else range(len(node)))
        deeper = isinstance(node[key], dict | list) and node[key] and random.random() < 0.8
        node[key] = spoil(node[key]) if deeper else junk
        return node

    path = tmp_path_factory.mktemp("saved") / "m.json"
    path.write_bytes((SAVED / "version-1.json").read_bytes())
    try:
        assert "Global Deviance" in str(load(rewritten(path, spoil)).summary())
    except ValueError as error:
        assert str(path) in str(error)


def test_failed_save_keeps_the_old_file(chart, tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    (path := tmp_path / "m.json").write_text("old")
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match=r"m\.json"):
        chart.save(path)
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


def test_version_1_opens():
    """The files are never written again: they stand for those that users hold."""
    results, expected = load(SAVED / "version-1.json"), pd.read_csv(SAVED / "version-1.csv")
    shown, then = (  # a smooth term's test is computed anew, and has been corrected since
        [re.sub(r"^((?:mu|sigma)\.(?:fp|pbc?)\(.{0,40}).*", r"\1", line).split() for line in text.splitlines()]
        for text in (str(results.summary()), (SAVED / "version-1.txt").read_text())
    )
    assert shown == then
    known, new = expected[:5], expected[5:]  # version 1 gave a new level no effect, as random=False does
    for rows, random in ((known, True), (new, False)):
        assert_allclose(results.zscores(rows, random=random), rows.zscore, rtol=1e-9)
        assert_allclose(results.get_prediction(rows, "mean", random=random).se_mean, rows.mean_se, rtol=1e-6)
