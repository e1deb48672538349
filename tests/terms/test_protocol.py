import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from gamlsspy import terms
from gamlsspy.terms.penalties import diagonalise

RNG = np.random.default_rng(0)
X, Z, W = RNG.random((3, 200))
LABELS = pd.Categorical(RNG.choice(list("abcd"), 200))
CHAIN = {"nb": {"a": ["b"], "b": ["a", "c"], "c": ["b", "d"], "d": ["c", "e"], "e": ["d"]}}
CASES = [
    *((kind, (X,), {}) for kind in "pb pbm pbc pbz ps cy cs scs fp bfp lo s".split()),  # noqa: SIM905
    *(("s", (X,), {"bs": bs}) for bs in ("ts", "cr", "cs", "cc", "ps")),
    ("s", (X, Z), {"k": 12}),
    ("s", (LABELS,), {"bs": "mrf", "xt": CHAIN}),
    ("s", (LABELS,), {"bs": "mrf", "xt": CHAIN, "k": 3}),
    ("te", (X, Z, W), {"k": 4, "bs": ["cr", "ps", "cc"]}),
    ("ti", (X, Z), {"bs": "tp"}),
    ("ri", (X, Z, W), {"order": 1}),
]


@pytest.mark.parametrize(("name", "inputs", "options"), CASES)
def test_every_term_keeps_the_protocol(name, inputs, options):
    kind = terms.TERMS[name]
    term = kind(*inputs, **options)
    inputs = [x if x is LABELS else 1.2 * x + 0.01 for x in inputs]  # some rows lie outside the training range
    basis = term.basis(*inputs)
    assert_allclose(term.basis(*(x[:3] for x in inputs)), basis[:3], atol=1e-9)
    assert np.array_equal(kind.from_state(term.state()).basis(*inputs), basis)
    if banded := term.banded(*inputs):
        first, values = banded
        spread = np.zeros_like(basis)
        np.put_along_axis(spread, first[:, None] + np.arange(values.shape[1]), values, axis=1)
        assert_allclose(spread, basis)
    form = diagonalise(term)
    columns = np.hstack([form.free, form.penalised])
    assert np.linalg.matrix_rank(columns) == basis.shape[1]
    for penalty, diagonal in zip(term.penalties(), form.diagonals, strict=True):
        assert_allclose(columns.T @ penalty @ columns, np.diag(np.pad(diagonal, (len(form.names), 0))), atol=1e-6)
    if ".constant" in form.names:
        assert_allclose(basis @ form.free[:, form.names.index(".constant")], 1)


@pytest.mark.parametrize("damage", [{"degree": "3"}, {"knots": [1, 2]}, {"basis": 1}, {"__class__": 1}, {"other": 1}])
def test_a_state_that_makes_no_sense_is_refused(damage):
    with pytest.raises(ValueError, match="state of pb"):
        terms.pb.from_state(terms.pb(X).state() | damage)


def test_thin_plate_knots_are_not_rows():
    spline = terms.s(X, Z).margins[0]
    knots = spline.knots * spline.units + spline.ranges.mean(axis=1)
    assert not np.isclose(knots[:, None, :], np.column_stack([X, Z]), rtol=0, atol=1e-5).all(axis=2).any()
    steps = (knots - spline.ranges[:, 0]) / np.ptp(spline.ranges, axis=1) * 64
    assert_allclose(steps, np.round(steps), atol=1e-9)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.permutations(range(200)), st.floats(-1e6, 1e6))
def test_a_surface_ignores_the_order_of_rows_and_the_origin(order, origin):
    first, second = terms.s(X, Z, k=10).basis(X, Z), terms.s(X[order] + origin, Z[order], k=10).basis(X + origin, Z)
    assert_allclose(first @ np.linalg.pinv(first), second @ np.linalg.pinv(second), atol=1e-3)


def test_penalties_without_common_axes_are_refused():
    class tangled(terms.Term):
        def penalties(self):
            return [root @ root.T for root in np.random.default_rng(0).normal(size=(3, 4, 4))]

    with pytest.raises(ValueError, match="diagonal"):
        diagonalise(tangled())
