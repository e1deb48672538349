import datetime
import io
import json
import re
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_series_equal

from gamlsspy import LevelsLeftOutWarning, compare, families, fit_many, gamlss, load, load_many, step_gaic
from gamlsspy.storage.codec import decode
from gamlsspy.storage.file import checksum, sealed

SAVED = Path(__file__).parent / "saved"


@pytest.fixture(scope="module")
def chart(sites):
    formula = "y ~ fp(age) + sex + scale(z) + random(site) + offset(z / 100)"
    return gamlss(formula, "~ pb(age, by=sex) + random(site)", family="GG", data=sites)


def rewritten(path, change):
    """Edit a file as someone would who also mends its checksum."""
    document = json.loads(path.read_text())
    document["model"] = change(document["model"])
    older = json.dumps(document | {"checksum": checksum(document["model"])})
    path.write_text(older if document["version"] < 3 else sealed(decode(document["model"])))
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
        (text.replace('"version": 4', '"version": 99'), "newer"),
        (text.replace('"nobs": 900', '"nobs": 900, "more": 1'), "added or removed"),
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


@pytest.mark.parametrize("kind", ["mixed", "no-levels", "censored", "mixture", "weighted"])
def test_version_2_opens(kind):
    """Each column of the table is the 90th centile that the fit gave before it was saved."""
    results, rows = load(SAVED / f"version-2-{kind}.json"), pd.read_csv(SAVED / "version-2.csv")
    found = results.centiles(rows, cent=[90], random="marginal" if kind == "no-levels" else True)
    assert_allclose(found.iloc[:, 0], rows[kind], rtol=1e-9)
    assert f"{results.aic:.2f}"[:-1] in str(results.summary())


@pytest.mark.parametrize(
    ("version", "kind"), [(3, "chart"), (3, "correlated"), (3, "structured"), (3, "large-factor"), (4, "large-factor")]
)
def test_later_versions_open(version, kind):
    """Likewise, and with whole numbers respelled as jq does. Only the chart was saved with its levels."""
    text = re.sub(r"(?<=\d)\.0(?=[,\]])", "", (SAVED / f"version-{version}-{kind}.json").read_text())
    results, rows = load(io.StringIO(text)), pd.read_csv(SAVED / "version-3.csv")
    found = results.centiles(rows, cent=[90], random=kind == "chart" or "marginal")
    assert_allclose(found.iloc[:, 0], rows[kind], rtol=1e-9)
    assert f"{results.aic:.2f}"[:-1] in str(results.summary())


def patients(count):
    rng, patient = np.random.default_rng(0), np.repeat(np.arange(count), 4)
    data = pd.DataFrame({"patient": 7_654_000 + patient, "age": rng.uniform(20, 80, count)[patient]})
    data = data.assign(clinic=[f"clinic-{i % 12}" for i in patient], t=np.tile(np.arange(4), count))
    return data.assign(y=rng.normal(size=count)[patient] * (1 + data.t / 4) + rng.normal(size=len(data)))


def numbers_in(text):
    return np.array(re.findall(r"-?\d+\.?\d*(?:e[-+]?\d+)?", text), dtype=float)


@pytest.mark.parametrize(
    "term", ["random(patient)", "random(factor(patient))", "(t | patient)", "(1 | clinic/patient)"]
)
def test_a_default_file_holds_nothing_by_level(term):
    counts = []
    for data in (patients(40), patients(400)):
        gamlss(f"y ~ age + {term}", data=data).save(file := io.StringIO())
        model = json.loads(file.getvalue())["model"]
        del model["fit"]["deviance_path"]
        assert "7654" not in re.sub(r"[\d.]{9,}", "", json.dumps(model)) and "clinic-" not in json.dumps(model)
        assert not np.isin(data.age, numbers_in(file.getvalue())).any()
        counts.append(len(numbers_in(json.dumps(model))))
    assert counts[1] <= counts[0] + 30  # a variance at zero can leave out a few slopes


def test_a_model_without_its_levels_takes_them_as_new_and_can_adapt(tmp_path):
    data = patients(60)
    fit = gamlss("y ~ age + (t | patient)", data=data)
    fit.save(tmp_path / "m.json")
    loaded = load(tmp_path / "m.json")
    with pytest.warns(LevelsLeftOutWarning):
        assert_series_equal(loaded.zscores(data), fit.zscores(data, random="marginal"))
    assert_frame_equal(loaded.variance_components(), fit.variance_components())
    with pytest.raises(ValueError, match="levels=True"):
        loaded.ranef("patient")
    assert_allclose(loaded.adapt(data[:4]).ranef("patient"), fit.ranef("patient")[:1], atol=1e-4)


def test_levels_are_saved_by_column_without_their_covariates(tmp_path):
    data, path = patients(60), tmp_path / "m.json"
    fit = gamlss("y ~ age + (1 | clinic) + (1 | patient)", data=data)
    fit.save(path, levels=["clinic"])
    assert "clinic-3" in path.read_text() and "7654003" not in path.read_text()
    fit.save(path, levels=True)
    loaded = load(path)
    assert_series_equal(loaded.zscores(data), fit.zscores(data))
    assert_allclose(loaded.get_prediction(data).se, fit.get_prediction(data).se, rtol=0.2)
    for group in loaded.fitted_model.groups:  # in a balanced design, every level is left with the same loadings
        assert np.ptp(group.loadings, axis=0).max() < 1e-6 * np.abs(group.loadings).max() + 1e-12
    with pytest.raises(ValueError, match="'ward'"):
        fit.save(path, levels=["ward"])


DAYS = pd.date_range("2020-03-01", periods=60, freq="D")
COLUMNS = {
    "period": lambda: DAYS.to_period("D"),
    "date": lambda: DAYS.date,
    "decimal": lambda: [Decimal(i) / 10 for i in range(60)],
    "arrow": lambda: pd.array(DAYS.date, dtype="date32[pyarrow]"),
    "arrow time": lambda: pd.array(DAYS, dtype="timestamp[us][pyarrow]"),
    "zone": lambda: DAYS.tz_localize("Europe/Paris"),
    "dateutil zone": lambda: DAYS.tz_localize("dateutil/Europe/Paris"),
    "named offset": lambda: DAYS.tz_localize(datetime.timezone(datetime.timedelta(hours=2), "Home")),
    "float32": lambda: np.float32([0.1, 0.2, 0.3] * 20),
    "nullable": lambda: pd.array(range(60), dtype="Int32"),
    "duration": lambda: DAYS - DAYS[0],
}


@pytest.mark.parametrize("kind", COLUMNS)
def test_saved_rows_give_the_same_fit_and_residuals(kind):
    if kind == "dateutil zone" and pd.__version__ < "3":
        pytest.skip("pandas 2 cannot make such a column from some systems' zone files")
    data = pd.DataFrame({"x": COLUMNS[kind](), "y": np.random.default_rng(0).poisson(3, 60)})
    data = data.set_axis(pd.Index(COLUMNS[kind]()) if kind != "float32" else DAYS.to_period("D"))
    fit = gamlss("y ~ factor(x)" if kind == "float32" else "y ~ x", family="PO", data=data)
    fit.save(file := io.BytesIO(), remove_data=False)
    loaded = load(io.BytesIO(file.getvalue()))
    assert_series_equal(loaded.update().params, fit.params)
    assert_allclose(loaded.resid, fit.resid)


def test_a_read_only_file_is_not_replaced(chart, tmp_path):
    (path := tmp_path / "m.json").write_text("old")
    path.chmod(0o444)
    with pytest.raises(PermissionError):
        chart.save(path)
    assert path.read_text() == "old"


def test_version_1_is_saved_again_whole(tmp_path):
    old, rows = load(SAVED / "version-1.json"), pd.read_csv(SAVED / "version-1.csv")
    old.save(tmp_path / "m.json", levels=True)
    assert_series_equal(load(tmp_path / "m.json").zscores(rows), old.zscores(rows))


def as_javascript_would(text):
    """Every number becomes a double, whole ones lose their point, keys are sorted and lines indented."""

    def double(digits):
        return int(float(digits)) if float(digits).is_integer() else float(digits)

    return json.dumps(json.loads(text, parse_int=double, parse_float=double), sort_keys=True, indent=2)


def test_a_file_survives_other_programs(sites, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    data = sites.assign(id=2**60 + sites.index % 7, dose=sites.index % 3 / 2)
    data = data.set_axis(pd.date_range("2020-01-01 00:00:00.000000001", periods=900))
    fit = gamlss("y ~ pb(z) + pb(age, df=2.0) + factor(dose) + (1 | id)", "~ age", family="GA", data=data)
    fit.save("~/m.json", remove_data=False)
    (path := tmp_path / "m.json").write_text(as_javascript_would(path.read_text()), encoding="utf-8-sig")
    loaded = load("~/m.json")
    assert str(loaded.summary()) == str(fit.summary()) and compare(loaded, fit).delta.eq(0).all()
    assert_series_equal(loaded.zscores(data), fit.zscores(data), check_exact=True)
    assert loaded.resid.index.equals(data.index)


def test_a_collection_survives_other_programs(sites):
    fits = fit_many("~ age", sites, ["y", "z"], keep_models=True, progress=False)
    fits.save(file := io.StringIO())
    text = "\r\n".join(map(as_javascript_would, file.getvalue().splitlines())) + "\n\n"
    assert_series_equal(load_many(io.StringIO(text))["z"].params, fits["z"].params, check_exact=True)
    with pytest.raises(ValueError, match="damaged"):
        load_many(io.StringIO(text[:-200]))


def test_version_1_refits_by_its_own_estimator():
    assert load(SAVED / "version-1.json").fitted_model.facts.control.method == "rs"


def test_a_missing_model_based_covariance_is_restored(sites, tmp_path):
    """Version 1 did not keep it beside a sandwich."""
    fit = gamlss("y ~ age", "~ z", family="GA", data=sites, cov_type="HC1")
    fit.save(path := tmp_path / "m.json", remove_data=False)
    loaded = load(rewritten(path, lambda model: model | {"covariance": model["covariance"] | {"model_based": None}}))
    assert_allclose(*(each.fitted_model.covariance_choice.model_based for each in (loaded, fit)), atol=1e-9)


def test_a_model_names_the_release_that_fitted_it():
    load(SAVED / "version-1.json").save(file := io.StringIO())
    assert "gamlsspy 0.1.0," in load(io.StringIO(file.getvalue())).describe()
    assert "gamlsspy 0.3.0 or earlier" in load(SAVED / "version-2-mixed.json").describe()
