"""What every term offers after a fit: predictions, bands, tests, pictures and saving."""

import json

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.optimize import minimize

from gamlsspy import ExtrapolationWarning, gamlss, load
from gamlsspy.terms import Term
from validation import coverage

MAP = "s(region, bs='mrf', xt=list(nb=nb))"
TERMS = [
    *"s(x) s(x,z,k=12) te(x,z) ti(x,z,by=g) te(x,z,by=w,k=3) te(x,z,w,k=3) s(x,bs='cc') pbz(x) ps(x) cy(x)".split(),  # noqa: SIM905
    *("scs(x)", "lo(~x + z)", "ri(x, z, w, Lp=1)", "pcat(region)", MAP, "s(region, bs='mrf', xt=list(polys=polys))"),
    "te(x, region, bs=c('cr', 'mrf'), k=c(4, 6), xt=list(nb=nb))",
]


@pytest.mark.parametrize("term", TERMS)
def test_every_term_after_the_fit(plane, strip, term, tmp_path):
    results = gamlss(f"y ~ {term}", data=plane, scope=strip)
    assert results.converged and results.smooth_table()["p_value"].between(0, 1).all()
    assert_allclose(results.contributions(center=True).sum(axis=1), results.fitted())
    (table,) = results.term_effects().values()
    assert (table.lower < table.upper).all()
    if "by=w" not in term and "ri(" not in term:  # the table is the term's centred contribution
        rows = table.iloc[::97, :-4].infer_objects()
        assert_allclose(results.contributions(rows, center=True).iloc[:, 1], table.effect[::97], atol=1e-8)
    assert results.plot_terms(fig=Figure(), partial_residuals=True).axes
    results.save(tmp_path / "m.json")
    loaded = load(tmp_path / "m.json")
    assert loaded.get_prediction(plane).summary_frame().equals(results.get_prediction(plane).summary_frame())
    assert str(loaded.summary()) == str(results.summary())


@pytest.mark.parametrize("term", ["s(x, z)", "te(x, z)", "lo(~x + z)", "ri(x, z)"])
def test_every_input_warns_outside_its_range(plane, term):
    results = gamlss(f"y ~ {term}", data=plane)
    for name in "xz":
        with pytest.warns(ExtrapolationWarning, match=f"range of {name}"):
            results.predict({"x": [0.5], "z": [0.5]} | {name: [1.2]})


def test_a_region_without_rows_lies_between_its_neighbours(plane, strip):
    results = gamlss(f"y ~ {MAP}", data=plane.assign(region=plane.region.astype(str)), scope=strip)
    left, empty, right = results.predict({"region": ["2", "3", "4"]})
    assert empty == pytest.approx((left + right) / 2)
    assert list(results.get_smooth().coef.index) == list("012345")
    (ax,) = results.plot_terms(fig=Figure(), polygons=strip["polys"]).axes
    assert_allclose(ax.collections[0].get_array(), results.term_effects()[MAP].effect)
    with pytest.raises(ValueError, match="'9' is not on the map"):
        results.predict({"region": ["9"]})


def test_random_effects_of_s_are_saved_without_their_levels(plane, tmp_path):
    data = plane.assign(id=[f"person{i % 20}" for i in range(240)])
    results = gamlss("y ~ s(id, bs='re') + s(id, x, bs='re')", data=data)
    assert results.llf == pytest.approx(gamlss("y ~ (1 | id) + (0 + x | id)", data=data).llf, abs=1e-3)
    results.save(tmp_path / "m.json")
    assert "person" not in json.dumps(json.loads((tmp_path / "m.json").read_text()))
    assert load(tmp_path / "m.json").predict({"x": [0.5]}, random=False).notna().all()


@pytest.mark.parametrize("term", ["s(x) + ti(x, z)", "ri(x, z, w, Lp=1)", "pcat(region)", "cs(x, spar=1.2)"])
def test_frequencies_are_repeated_rows(plane, term):
    data = plane.assign(n=1 + 3 * (plane.x > 0.7))
    weighted, repeated = (
        gamlss(f"y ~ {term}", data=data, freq_weights="n"),
        gamlss(f"y ~ {term}", data=data.loc[data.index.repeat(data.n)]),
    )
    assert_allclose(weighted.predict(plane), repeated.predict(plane), atol=2e-3)


def test_pbz_shrinks_to_a_constant_or_a_line(plane):
    noise = np.random.default_rng(0).normal(size=240)
    noise -= np.polyval(np.polyfit(plane.x, noise, 5), plane.x)
    for slope, df in ((0, 0), (5, 1)):
        assert gamlss("y ~ pbz(x)", data=plane.assign(y=slope * plane.x + noise)).get_smooth().edf == pytest.approx(
            df, abs=0.02
        )


@pytest.mark.parametrize("term", ["s(x, k=30)", "te(x, z, k=c(25, 4))", "pb(x, inter=40)"])
def test_fine_detail_is_not_taken_for_a_straight_line(plane, term):
    truth = np.cos(50 * plane.x)
    results = gamlss(f"y ~ {term}", data=plane.assign(y=np.random.default_rng(0).normal(truth, 0.3)))
    assert np.std(results.fitted() - truth) < 0.2


def test_a_monotone_curve_has_the_df_that_was_asked_for(plane):
    results = gamlss("y ~ pbm(x, df=2)", data=plane.assign(y=np.maximum(3 * plane.x, 1.5) + 0.1 * plane.y))
    assert results.converged and results.get_smooth().edf == pytest.approx(3, abs=0.05)


class two_penalties(Term):
    inputs = ("*",)

    def __init__(self, *x, method="REML"):
        self.method = method

    def basis(self, *x):
        return np.hstack([np.cos(np.outer(column, np.pi * np.arange(1, 7))) for column in x])

    def penalties(self):
        return [np.diag(np.tile(np.arange(1.0, 7) ** 4, 2)), np.kron([[1, 1], [1, 1]], np.eye(6))]


@pytest.mark.parametrize("method", ["REML", "GAIC"])
def test_a_users_term_with_two_penalties_minimises_its_criterion(plane, method):
    data = plane.assign(y=plane.y + np.cos(np.pi * plane.z) - np.cos(2 * np.pi * plane.z))
    results = gamlss(f"y ~ two_penalties(x, z, method='{method}') - 1", data=data, fixed={"sigma": 1}, scope=globals())
    fit = results.get_smooth()
    x = fit.term.basis(data.x, data.z)

    def criterion(logs):
        penalty = np.tensordot(np.exp(logs), fit.term.penalties(), 1)
        total = x.T @ x + penalty
        coefs = np.linalg.solve(total, x.T @ data.y)
        squares = np.sum((data.y - x @ coefs) ** 2)
        if method == "GAIC":
            return squares + 2 * np.linalg.solve(total, x.T @ x).trace()
        return squares + coefs @ penalty @ coefs + np.linalg.slogdet(total)[1] - np.linalg.slogdet(penalty)[1]

    assert criterion(np.log(fit.lambdas)) < minimize(criterion, [0, 0], method="Nelder-Mead").fun + 1e-3


def test_the_callers_own_function_keeps_its_name(plane):
    results = gamlss("y ~ s(x)", data=plane, scope={"s": np.sqrt})
    assert results.llf == pytest.approx(gamlss("y ~ sqrt(x)", data=plane).llf)


def test_a_surface_over_dates(plane):
    data = plane.assign(day=pd.Timestamp("2020-01-01") + pd.to_timedelta((700 * plane.x).round(), "D"))
    figure = gamlss("y ~ te(as.numeric(day), z)", data=data).plot_terms(fig=Figure())
    assert (figure.axes[0].get_xlabel(), figure.axes[0].get_ylabel()) == ("day", "z")


def test_tensor_bands_cover():
    assert 92 < coverage.tensor_bands("NO", 40).item() < 98


@pytest.mark.parametrize(
    ("term", "cause"),
    [
        ("s(x, bs='ds')", "ds"),
        ("s(x, pc=1)", "pc"),
        ("s(x, bs='gp', m=7)", "first of m"),
        ("s(x, z, bs='ad')", "one variable"),
        ("te(x, z, bs='ad')", "'ad'"),
        ("te(x, z, sp=c(1, -1))", "or none"),
        ("te(x, z, sp=1)", "2 penalties"),
        ("s(x, id=1) + s(z, w, id=1)", "same kind"),
        ("t2(x, z, fx=TRUE)", "no fx"),
        ("s(x, region, bs='sz')", "factor"),
        ("s(x, region, bs='fs')", "factor"),
        ("s(x, g, bs='fs', sp=1)", "no sp"),
        ("s(x, g, bs='fs', k=60)", "limit is 50"),
        ("s(x, g, bs='fs', xt='mrf')", "basis in xt"),
        ("te(x, g, bs=c('re', 'cr'))", "for the factor"),
        ("s(x, 20)", "named"),
        ("s(g)", "text"),
        ("s(x, k=100000000)", "1000"),
        ("s(region, k=8)", "lower k"),
        ("s(x, z, m=1)", "m must"),
        ("s(x, z, bs='cr')", "one variable"),
        ("s(x, bs='cr', m=1)", "no m"),
        ("s(x, xt=list(max.knots=10))", "no xt"),
        ("s(x, I(2 * x))", "collinear"),
        ("s(x, bs='re')", "groups"),
        ("s(g, bs='re', xt=3)", "no xt"),
        ("s(region, bs='mrf')", "nb=name"),
        ("s(region, bs='mrf', xt=list(nb=one_way))", "does not have"),
        ("te(x, z, w, k=100)", "limit"),
        ("te(x, z, k=40, by=factor(region))", "limit"),
        ("te(x, z, k=c(3, 4, 5))", "each of the 2"),
        ("te(x, z, d=3)", "add up"),
        ("lo(~x, family='symmetric')", "symmetric"),
        ("lo(~x, span=0.002)", "too small"),
        ("ri(x, z, Lp=0)", "Lp"),
        ("pcat(g, Lp=1)", "Lp"),
        ("pcat(g, by=x)", "no by"),
        ("cs(x, df=3, spar=1)", "not both"),
        ("cy(x, ts=TRUE)", "ts=TRUE"),
    ],
)
def test_what_is_not_supported_is_named(plane, term, cause):
    with pytest.raises(ValueError, match=cause):
        gamlss(f"y ~ {term}", data=plane, scope={"one_way": {0: [1], 1: []}})
