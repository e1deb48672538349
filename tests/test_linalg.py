"""The block matrix, the trust step and the whitening, against dense algebra."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize

from gamlsspy import families
from gamlsspy.design import Block, Dense, LinearPredictor
from gamlsspy.fitting.inner.quadratic import Quadratic
from gamlsspy.likelihood import Likelihood, Observations, Point
from gamlsspy.linalg import BlockMatrix, Entries, Pattern, Penalty, factorise, symmetric_root, whiten

seeds = st.integers(0, 10_000)


def assembled(rng, dense, effects, levels, is_sparse):
    """X'X for dense columns and random slopes, built piece by piece, and as an ordinary array."""
    codes, x, z = np.arange(40) % levels, rng.normal(size=(40, dense)), rng.normal(size=(40, effects))
    ranges = [slice(dense + i * levels, dense + (i + 1) * levels) for i in range(effects)]
    pattern = Pattern(np.arange(levels * dense), levels, dense) if is_sparse else None
    matrix, head = BlockMatrix.zeros(dense, effects, levels, pattern), slice(0, dense)
    matrix.add(head, head, x.T @ x)
    for i, a in enumerate(ranges):
        matrix.add(head, a, Entries(np.tile(np.arange(dense), 40), codes.repeat(dense), (x * z[:, [i]]).ravel()))
        for j, b in enumerate(ranges[: i + 1]):
            matrix.add(a, b, np.bincount(codes, z[:, i] * z[:, j]))
    columns = np.hstack([x, *(np.eye(levels)[codes] * z[:, [i]] for i in range(effects))])
    return matrix, columns.T @ columns, ranges


@given(seeds, st.integers(1, 4), st.integers(1, 3), st.integers(2, 6), st.booleans())
def test_solve_logdet_and_selected_inverse(seed, dense, effects, levels, is_sparse):
    rng = np.random.default_rng(seed)
    matrix, full, ranges = assembled(rng, dense, effects, levels, is_sparse)
    penalty = Penalty(rng.uniform(1, 2, len(full)), [(ranges[1], ranges[0], 0.4)] if effects > 1 else [])
    added, vector = penalty.times(np.eye(len(full))), rng.normal(size=len(full))
    factor, inverse = factorise(matrix, penalty), np.linalg.inv(full + added)
    assert matrix.quadratic(vector) == pytest.approx(vector @ full @ vector)
    assert_allclose(factor.solve(vector), inverse @ vector, atol=1e-10)
    assert factor.logdet() == pytest.approx(np.linalg.slogdet(full + added)[1])
    selected, head = factor.inverse(), slice(0, dense)
    assert_allclose(selected.diagonal, inverse.diagonal())
    assert_allclose(selected.block(ranges[-1], head), inverse[ranges[-1], head], atol=1e-12)
    assert_allclose(selected.between(ranges[-1], ranges[0]), inverse[ranges[-1], ranges[0]].diagonal(), atol=1e-12)
    assert_allclose(selected.shrinkage(penalty), (added @ inverse).diagonal(), atol=1e-12)


@pytest.mark.parametrize("place", [0, -1])
def test_an_indefinite_matrix_has_no_factor(place):
    matrix, full, _ = assembled(np.random.default_rng(0), 2, 2, 3, False)
    assert factorise(matrix, Penalty(-1e3 * np.eye(len(full))[place])) is None


def test_symmetric_root_allows_a_variance_of_zero():
    covariance = np.array([[4e8, 3.0, 0.0], [3.0, 1e-6, 0.0], [0.0, 0.0, 0.0]])
    root = symmetric_root(covariance)
    assert_allclose(root @ root.T, covariance, rtol=1e-12)


def quadratic(hessian, gradient):
    """A model with this curvature, in which a step's length is its Euclidean one."""
    count = len(gradient)
    columns = LinearPredictor([Block(Dense.of(np.sqrt(count) * np.eye(count)))])
    likelihood = Likelihood(families.PO(), Observations(np.arange(count, dtype=float)), [columns])
    matrix = BlockMatrix.zeros(count).plus_leading(hessian)
    point = Point(np.zeros(count), likelihood.layout, 0.0, gradient, matrix, np.zeros(1), np.zeros(1))
    return Quadratic(likelihood, point, Penalty(np.zeros(count)))


@given(seeds, st.floats(0.05, 5), st.sampled_from([-2.0, 0.0, 0.1]))
def test_the_trust_step_is_nearly_the_best_in_its_region(seed, radius, least):
    rng = np.random.default_rng(seed)
    axes, gradient = np.linalg.qr(rng.normal(size=(3, 3)))[0], rng.normal(size=3)
    hessian = (axes * [least, 1.0, 8.0]) @ axes.T
    model = quadratic(hessian, gradient)
    step = model.trusted_step(radius)
    inside = {"type": "ineq", "fun": lambda s: radius**2 - s @ s}
    best = max(
        -optimize.minimize(lambda s: s @ hessian @ s - 2 * gradient @ s, start, constraints=inside).fun
        for start in (radius * axes[:, 0], -radius * axes[:, 0])
    )
    assert np.linalg.norm(step) <= radius * (1 + 1e-9)
    assert 2 * gradient @ step - step @ hessian @ step >= best / 5  # a saddle is left by half the radius


@np.errstate(all="ignore")  # as the fitter runs
def test_the_trust_step_is_newtons_inside_the_region_and_leaves_a_saddle():
    assert_allclose(quadratic(np.diag([2.0, 4.0]), np.array([1.0, 1.0])).trusted_step(1.0), [0.5, 0.25])
    saddle = quadratic(np.diag([2.0, -1.0]), np.zeros(2))
    assert saddle.step is None and abs(saddle.trusted_step(1.0)[1]) >= 0.5


@given(seeds, st.sampled_from([1e-9, 1.0, 1e9]), st.sampled_from([0.0, 1e4]))
def test_whitening_is_orthonormal_in_any_units_and_drops_repeated_columns(seed, unit, origin):
    a, b = np.random.default_rng(seed).normal(size=(2, 50))
    x = np.array([np.ones(50), unit * (a + origin), b, a - b, (a + origin) ** 2])
    whitening, working = whiten(x, True, np.arange(5)), x.copy()
    working = working[whitening.apply(working) :]
    assert whitening.kept.tolist() == [True, True, True, False, True]
    assert_allclose(working @ working.T / 50, np.eye(4), atol=1e-6)
    assert_allclose(whitening.to_natural.T @ x, working, atol=1e-5)
