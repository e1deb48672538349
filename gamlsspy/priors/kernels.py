"""The correlation R between the levels of a random term that lie in time or in space.

The effects have covariance v R. At a distance d within one series, R is

    ar1        rho^d
    ou, exp    exp(-d / range)
    gau        exp(-(d / range)^2)
    mat        x^nu K_nu(x) / (2^(nu - 1) Gamma(nu)), with x = d / range and the smoothness nu

A kernel's `shape` holds atanh(rho), or the logs of the range and the smoothness.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import special
from scipy.interpolate import CubicSpline

from ..linalg import Chain, Clusters, Linked, LinkedFactor, Penalty, factor_linked

#: The names of each kernel's parameters.
KERNELS = {"ar1": ("rho",), "ou": ("range",), "exp": ("range",), "gau": ("range",), "mat": ("range", "smoothness")}
#: Among a model's thetas, this follows a term's key to name its kernel's shape.
SHAPE = "shape"
#: The most places of one series whose correlations are a dense matrix. Several series may have as many pairs in all.
MAX_PLACES = 3_000
#: This share of the variance is independent between places, so that a smooth field's R has an inverse with ten digits.
_NUGGET = 1e-6
#: Central differences over this step in the shape give its slopes to about ten digits.
_STEP = 1e-5
#: How far each part of the shape can go from its centre: rho to within 2e-6 of 1, the range to a million times the
#: usual distance between neighbours, and the smoothness from 0.1 to 10. Nothing further can be told from the limit.
_REACH = {"rho": 7.0, "range": 14.0, "smoothness": 2.3}
#: Bessel's function is slow. A cubic spline through this many log distances matches the correlation far within the
#: nugget.
_NODES = 4_000


@dataclass(frozen=True, eq=False)
class Kernel:
    """A `kind` of correlation among levels, each with a `series` and a row of `places`, and sorted by those."""

    kind: str
    series: np.ndarray
    places: np.ndarray
    _last: dict[bytes, Correlation] = field(default_factory=dict, init=False, repr=False)

    @property
    def is_chain(self) -> bool:
        """Whether the process is Markov's, so that the inverse of R is tridiagonal."""
        return self.kind in ("ar1", "ou", "exp") and self.places.shape[1] == 1

    def has_links_of(self, other: Kernel | None) -> bool:
        return (
            other is not None
            and self.is_chain == other.is_chain
            and np.array_equal(self.series, other.series)
            and np.array_equal(self.places, other.places)
        )

    def check_size(self) -> None:
        sizes = np.bincount(self.series)
        if not self.is_chain and sizes @ sizes > MAX_PLACES**2:
            raise ValueError(
                f"{self.kind}() needs the correlations among {sizes.sum():,} places, up to {sizes.max():,} in a group. "
                f"The limit is {MAX_PLACES:,} in one group, or {MAX_PLACES**2:,} pairs over all groups. Round the "
                "coordinates, or use a smooth of them such as s(x, y)"
            )

    @cached_property
    def members(self) -> list[np.ndarray]:
        """For each size of series, the levels of those that have it."""
        _, firsts, sizes = np.unique(self.series, return_index=True, return_counts=True)
        return [firsts[sizes == size, None] + np.arange(size) for size in np.unique(sizes)]

    @cached_property
    def gaps(self) -> np.ndarray:
        """In a chain, the distance to the next level; infinite at the end of a series."""
        return np.where(np.diff(self.series) == 0, np.diff(self.places[:, 0]), np.inf)

    @cached_property
    def distances(self) -> list[np.ndarray]:
        """Otherwise, those within each series, stacked as the `members` are."""
        return [np.sqrt(sum((x[m][:, :, None] - x[m][:, None, :]) ** 2 for x in self.places.T)) for m in self.members]

    @cached_property
    def _centre(self) -> np.ndarray:
        """No correlation for ar1; otherwise a smoothness of 1, and the usual distance between neighbours as range."""
        if self.kind == "ar1":
            return np.zeros(1)
        nearest = (
            self.gaps
            if self.is_chain
            else np.concatenate([np.where(own > 0, own, np.inf).min(axis=2).ravel() for own in self.distances])
        )
        usual = np.median(finite) if len(finite := nearest[np.isfinite(nearest)]) else 1.0
        return np.log([usual, 1.0][: len(KERNELS[self.kind])])

    @property
    def _reach(self) -> np.ndarray:
        return np.array([_REACH[name] for name in KERNELS[self.kind]])

    def shape(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The shape for unconstrained numbers, and its slopes. A sine makes each end an ordinary maximum."""
        return self._centre + self._reach * np.sin(x / self._reach), np.cos(x / self._reach)

    def bend(self, x: np.ndarray) -> np.ndarray:
        """The second derivative of each part of the shape in its own number."""
        return -np.sin(x / self._reach) / self._reach

    def start(self, shape: np.ndarray | None = None) -> np.ndarray:
        """The numbers for about this shape; by default, for a correlation of about 0.6 between neighbours."""
        distance = np.array([0.7, 0.0][: len(self._centre)]) if shape is None else shape - self._centre
        return self._reach * np.arcsin(np.clip(distance / self._reach, -0.5, 0.5))

    def at(self, shape: np.ndarray) -> Correlation:
        """The last one is kept, since each evaluation of a likelihood asks for it several times."""
        if (found := self._last.get(key := shape.tobytes())) is None:
            self._last.clear()
            found = self._last[key] = (_Markov if self.is_chain else _Dense)(self, shape)
        return found

    def link(self, penalty: Penalty, where: slice, shape: np.ndarray) -> None:
        """Correlate some effects that the penalty has as independent, with one variance."""
        diagonal, rest = self.at(shape).precision.split()
        penalty.links.append((where, rest.scaled(penalty.diagonal[where.start])))
        penalty.diagonal[where] *= diagonal

    def forget(self) -> None:
        """Free the dense matrices."""
        self._last.clear()
        vars(self).pop("distances", None)


class Correlation:
    """R at one shape.

    Attributes
    ----------
    precision, logdet
        Its inverse Q, and log|Q|.
    slopes : list
        The slopes of those two in each part of the shape.
    """

    precision: Linked
    logdet: float

    def __init__(self, kernel: Kernel, shape: np.ndarray) -> None:
        self._kernel, self._shape, self._steps = kernel, shape, _STEP * np.eye(len(shape))

    @cached_property
    def slopes(self) -> list[tuple[Linked, float]]:
        return [self._slope(step) for step in self._steps]

    def _slope(self, step: np.ndarray) -> tuple[Linked, float]:
        raise NotImplementedError

    def _factor(self, matrix: Linked) -> LinkedFactor:
        if (factor := factor_linked(np.zeros((len(self._kernel.series), 1, 1)), [matrix])) is None:
            raise np.linalg.LinAlgError("the correlations have no inverse")
        return factor

    @cached_property
    def factor(self) -> LinkedFactor:
        """That of Q, which draws effects."""
        return self._factor(self.precision)

    def times(self, values: np.ndarray) -> np.ndarray:
        """R times a vector."""
        return self.factor.solve(values)


class _Markov(Correlation):
    """Each effect is a times the one before it, plus an innovation with variance 1 - a^2."""

    def __init__(self, kernel: Kernel, shape: np.ndarray) -> None:
        super().__init__(kernel, shape)
        self.precision, self.logdet = self._at(shape)

    def _at(self, shape: np.ndarray) -> tuple[Chain, float]:
        gaps = self._kernel.gaps
        a = np.tanh(shape) ** gaps if self._kernel.kind == "ar1" else (1 - _NUGGET**1.5) * np.exp(-gaps / np.exp(shape))
        inverse = 1 / ((1 - a) * (1 + a))
        return Chain(np.append(1.0, inverse) + np.append(a * a * inverse, 0.0), -a * inverse), np.log(inverse).sum()

    def _slope(self, step: np.ndarray) -> tuple[Chain, float]:
        (above, high), (below, low) = self._at(self._shape + step), self._at(self._shape - step)
        change = Chain(above.diagonal - below.diagonal, above.beside - below.beside)
        return change.scaled(0.5 / _STEP), (high - low) / (2 * _STEP)


class _Dense(Correlation):
    precision: Clusters

    def __init__(self, kernel: Kernel, shape: np.ndarray) -> None:
        super().__init__(kernel, shape)
        self._matrix = Clusters(kernel.members, self._at(shape))
        factor = self._factor(self._matrix)
        self.precision, self.logdet = factor.among(0), -factor.logdet

    def _at(self, shape: np.ndarray) -> list[np.ndarray]:
        found = []
        for distances in self._kernel.distances:
            x, kind = distances / np.exp(shape[0]), self._kernel.kind
            own = (1 - _NUGGET) * (
                _matern(x, np.exp(shape[1])) if kind == "mat" else np.exp(-(x * x if kind == "gau" else x))
            )
            own[own < _NUGGET**4] = 0.0  # products of such numbers underflow, which is very slow
            np.einsum("gii->gi", own)[:] = 1.0
            found.append(own)
        return found

    def _slope(self, step: np.ndarray) -> tuple[Clusters, float]:
        changes = zip(self._at(self._shape + step), self._at(self._shape - step))
        halves = [q @ ((below - above) / (2 * _STEP)) for q, (above, below) in zip(self.precision.stacks, changes)]
        slope = Clusters(self._kernel.members, [half @ q for half, q in zip(halves, self.precision.stacks)])
        return slope, sum(np.einsum("gii->", half) for half in halves)

    def times(self, values: np.ndarray) -> np.ndarray:
        return self._matrix.times(values)


def _matern(x: np.ndarray, nu: float) -> np.ndarray:
    def exact(logs: np.ndarray) -> np.ndarray:
        x = np.exp(logs)
        return special.kve(nu, x) * np.exp(nu * logs - x - (nu - 1) * np.log(2) - special.gammaln(nu))

    found, logs = np.ones(x.shape), np.log(x[x > 0])
    if len(logs) <= _NODES:
        found[x > 0] = exact(logs)
    else:
        nodes = np.linspace(logs.min() - 1, logs.max() + 1, _NODES)
        found[x > 0] = CubicSpline(nodes, exact(nodes))(logs)
    return found
