"""The correlation of two rows, as nlme defines it (Pinheiro and Bates 2000, section 5.3)."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import special
from statsmodels.tsa.arima_process import arma_acf

from ...formula.correlation import Correlation

#: The longest lag at which an ARMA process counts as correlated. It bounds the table of autocorrelations.
_LONGEST_LAG = 100_000
#: Start values for a correlation, as inverse hyperbolic tangents. The largest serves gaps of a million steps. Where all
#: gaps are even the sign is unknown, so the negative start mirrors an earlier one and loses that tie.
_CORRELATIONS = (0.2, 0.6, 1.2, 2.0, 3.0, 4.0, 5.5, 7.0, -0.6)
#: Those for the log of a range, in typical gaps.
_LOG_RANGES = (-1.0, 0.0, 1.0, 2.0, 3.5)
#: A function's correlation at a distance, in ranges.
_DECAYS = {
    "corExp": lambda d: np.exp(-d),
    "corGaus": lambda d: np.exp(-d * d),
    "corRatio": lambda d: 1 / (1 + d * d),
    "corSpher": lambda d: np.where(d < 1, 1 - 1.5 * d + 0.5 * d**3, 0.0),
}


@dataclass(frozen=True)
class Scale:
    """What keeps the fitter's numbers near 1: the typical `gap` between neighbours, and the `longest` series."""

    gap: float
    longest: int


class Structure(ABC):
    """A correlation function. The fitter sees the `values` of its parameters as unconstrained `free` ones.

    Attributes
    ----------
    bounds : dict
        Each parameter's name and range.
    is_markov : bool
        Whether, along one axis, a row depends on the past through its predecessor alone.
    is_stationary : bool
        Whether only the differences between places matter. If not, `times` has the places that it knows.
    """

    bounds: dict[str, tuple[float, float]]
    is_markov, is_stationary, times = False, True, np.zeros(0)

    @abstractmethod
    def between(self, values: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """The correlation of two different rows at these places, which have their coordinates on the last axis."""

    @abstractmethod
    def values(self, free: np.ndarray, scale: Scale) -> np.ndarray:
        """The parameters, as `bounds` names them."""

    def starts(self) -> list[np.ndarray]:
        """Free parameters from which a search might begin."""
        return [first * np.eye(len(self.bounds))[0] for first in _CORRELATIONS]

    def matrix(self, values: np.ndarray, places: np.ndarray) -> np.ndarray:
        """The correlation matrix of some places (..., rows, coordinates)."""
        found = self.between(values, places[..., :, None, :], places[..., None, :, :])
        np.einsum("...ii->...i", found)[:] = 1.0
        return found


def _distance(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.abs(a - b)[..., 0] if a.shape[-1] == 1 else np.sqrt(((a - b) ** 2).sum(axis=-1))


class Autoregressive(Structure):
    """Phi to the power of the lag."""

    is_markov = True

    def __init__(self) -> None:
        self.bounds = {"Phi": (-1.0, 1.0)}

    def between(self, values: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return values[0] ** _distance(a, b)

    def values(self, free: np.ndarray, scale: Scale) -> np.ndarray:
        return np.tanh(free)


class Arma(Structure):
    """z[t] = sum of Phi[i] z[t - i] + e[t] + sum of Theta[j] e[t - j].

    Each part is fitted by its partial autocorrelations, so that it is stationary or invertible (Jones 1980).
    """

    def __init__(self, p: int, q: int) -> None:
        names = [f"{name}{i + 1}" for name, order in (("Phi", p), ("Theta", q)) for i in range(order)]
        limits = [float(special.comb(order, i + 1)) for order in (p, q) for i in range(order)]
        self.p, self.bounds = p, {name: (-limit, limit) for name, limit in zip(names, limits)}
        self.is_markov = (p, q) == (1, 0)

    def between(self, values: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        lags, (ar, ma) = np.minimum(_distance(a, b), _LONGEST_LAG).astype(np.intp), np.split(values, [self.p])
        try:
            return arma_acf(np.r_[1, -ar], np.r_[1, ma], max(lags.max(initial=0), len(values)) + 1)[lags]
        except ValueError:  # it is not stationary
            return np.full(lags.shape, np.nan)

    def values(self, free: np.ndarray, scale: Scale) -> np.ndarray:
        partials = np.tanh(free)
        return np.append(_durbin(partials[: self.p]), -_durbin(-partials[self.p :]))


def _durbin(partials: np.ndarray) -> np.ndarray:
    """The coefficients of the autoregression with these partial autocorrelations."""
    found = np.zeros(0)
    for partial in partials:
        found = np.append(found - partial * found[::-1], partial)
    return found


class Exchangeable(Structure):
    """The same correlation Rho for every pair. Among m rows it must exceed -1 / (m - 1)."""

    def __init__(self) -> None:
        self.bounds = {"Rho": (-1.0, 1.0)}

    def between(self, values: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.full(np.broadcast_shapes(a.shape, b.shape)[:-1], values[0])

    def values(self, free: np.ndarray, scale: Scale) -> np.ndarray:
        ratio = np.exp(2 * free)  # of the two eigenvalues, as in Fisher's z for an intraclass correlation
        return (ratio - 1) / (ratio + scale.longest - 1)


class Unstructured(Structure):
    """A correlation for each pair of `times`, fitted by the partial correlations of its Cholesky factor."""

    is_stationary = False

    def __init__(self, times: np.ndarray, levels: tuple[str, ...]) -> None:
        self.times, self._pairs = times, np.triu_indices(len(times), 1)
        labels = [levels[int(time) - 1] if levels else f"{time:.10g}" for time in times]
        self.bounds = {f"cor({a}, {b})": (-1.0, 1.0) for a, b in combinations(labels, 2)}

    def between(self, values: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        table = np.eye(len(self.times))
        table[self._pairs] = table[self._pairs[::-1]] = values
        return table[self.times.searchsorted(a[..., 0]), self.times.searchsorted(b[..., 0])]

    def values(self, free: np.ndarray, scale: Scale) -> np.ndarray:
        partials = np.eye(len(self.times))
        partials[self._pairs] = np.tanh(free)
        left = np.cumprod(np.vstack([np.ones(len(partials)), 1 - partials[:-1] ** 2]), axis=0)
        root = partials * np.sqrt(left)
        return (root.T @ root)[self._pairs]

    def starts(self) -> list[np.ndarray]:
        """Equal correlations r, whose partial correlation given k others is r / (1 + k r)."""
        return [np.arctanh(r / (1 + self._pairs[0] * r)) for r in (0.1, 0.4, 0.7, 0.9)]


class Spatial(Structure):
    """(1 - nugget) f(distance / range). The nugget is fitted as sin^2, so that 0 is an ordinary maximum."""

    def __init__(self, kind: str, nugget: bool, coordinates: int) -> None:
        self.kind, self.bounds = kind, {"range": (0.0, np.inf)} | ({"nugget": (0.0, 1.0)} if nugget else {})
        self.is_markov = kind == "corExp" and not nugget and coordinates <= 1

    def between(self, values: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return (1 - values[1:].sum()) * _DECAYS[self.kind](_distance(a, b) / values[0])

    def values(self, free: np.ndarray, scale: Scale) -> np.ndarray:
        return np.append(scale.gap * np.exp(free[0]), np.sin(free[1:]) ** 2)

    def starts(self) -> list[np.ndarray]:
        nuggets = [[0.3], [0.8]] if "nugget" in self.bounds else [[]]
        return [np.array([log_range, *nugget]) for log_range in _LOG_RANGES for nugget in nuggets]


def structure_of(correlation: Correlation, times: np.ndarray) -> Structure:
    """`times` are the distinct ones, which only corSymm needs.

    corCAR1 is corExp with Phi = exp(-1 / range). It is kept as that range, since Phi rounds to 0 or 1 in some units.
    """
    if correlation.kind == "corCAR1":
        return Spatial("corExp", False, 1)
    if correlation.is_spatial:
        return Spatial(correlation.kind, correlation.nugget, len(correlation.places))
    if correlation.kind == "corARMA":
        return Arma(correlation.p, correlation.q)
    if correlation.kind == "corSymm":
        return Unstructured(times, correlation.levels)
    return Exchangeable() if correlation.kind == "corCompSymm" else Autoregressive()
