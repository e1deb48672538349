"""The distribution of a response whose linear predictors are themselves normal."""

from collections.abc import Mapping
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
from scipy import special
from scipy.stats import qmc

from ..core.arguments import as_numbers, evaluate
from ..core.base import Family
from ..distribution import Distribution
from ..numerics.axis import Axis
from ..ranges import NON_NEGATIVE
from ..scoring import crps_of_rows
from ..types import Array, Columns, Pair
from .averaged import Averaged
from .averaged_mixture import averaged
from .predictors import NormalPredictor

#: The probabilities at which an integral over y must resolve the average: in the bulk, and also far out.
_BULK, _FAR = (0.1, 0.9), (0.1, 0.9999)
#: The nodes of `as_points`, in arcsinh of the distance from the centre in spreads.
_STEP = 1 / 7
_NODES = _STEP * np.arange(-56, 57)


class IntegratedDistribution(Distribution):
    """A family averaged over normal linear predictors, as for a new level of a random effect.

    Z-scores and centiles are accurate to about 0.001 standard deviations. A predictor that could leave its
    parameter's valid range is truncated to it.

    Parameters
    ----------
    family : str or Family
        The family.
    params : mapping
        Each parameter at the centre of its linear predictor, with ``bd`` for a binomial type.
    variances : mapping
        For some parameters, the variance of the linear predictor in each row. A pair of them, in the family's
        order, gives their covariance; other predictors are independent, as are those of a mixture's different
        components.

    Examples
    --------
    >>> from gamlsspy import families
    >>> new_level = families.IntegratedDistribution("NO", {"mu": [0], "sigma": 3}, {"mu": 16})
    >>> new_level.std().round(2)
    array([5.])
    """

    _keeps_all = False

    def __init__(
        self, family: str | Family | type[Family], params: Mapping[str, Any], variances: Mapping[Any, Any]
    ) -> None:
        super().__init__(family, params)
        names = self.family.parameter_names
        pairs = list(combinations(names, 2))
        if unknown := [name for name in variances if name not in (*names, *pairs)]:
            raise TypeError(f"{self.family.name} has no parameter {unknown[0]!r}; it takes {', '.join(names)}.")
        self.variances = {name: np.array(variances[name], dtype=float) for name in names if name in variances}
        for name, values in self.variances.items():
            if (bad := ~(NON_NEGATIVE.contains(values) | np.isnan(values))).any():
                raise ValueError(f"The variance of {name} takes {NON_NEGATIVE}, but got {values[bad][0]:g}.")
        self.covariances = {pair: np.array(variances[pair], dtype=float) for pair in pairs if pair in variances}
        arrays = np.broadcast_arrays(*self.params.values(), *self.variances.values())
        self.params = {name: values.copy() for name, values in zip(self.params, arrays)}
        self._functions = self._averaged = averaged(self.family, tuple(self.variances))

    @cached_property
    def _columns(self) -> Columns:
        with np.errstate(all="ignore"):
            return self._averaged.columns(self.params, self.variances | self.covariances, self._keeps_all)

    def crps(self, y: Any) -> Array:
        def of_rows(y: Array, **columns: Array) -> Array:
            return crps_of_rows(self._averaged, y, **self._averaged.with_rules(columns, _BULK))

        return evaluate(of_rows, {"y": as_numbers("y", y), **self._columns})

    @np.errstate(all="ignore")
    def as_points(self) -> Pair:
        """A continuous distribution as rising values and their probabilities, (rows, points), for taking means.

        A row's probabilities add up to 1 only if the points are close enough for its density.
        """
        family, axis = self._averaged, Axis(self.family.support.low, self.family.support.high)
        columns = family.with_rules({name: values.ravel() for name, values in self._columns.items()}, _FAR)
        size = next(iter(columns.values())).size
        low, high = (axis.forward(family.rough_quantile(np.full(size, p), False, columns))[:, None] for p in _BULK)
        spread = 0.4 * (high - low)
        y = axis.inverse(0.5 * (low + high) + spread * np.sinh(_NODES))
        inside = (y > axis.low) & (y < axis.high)
        density = family.log_density(y, **{name: values[:, None] for name, values in columns.items()})
        return y, np.where(inside, np.exp(density + axis.log_slope(y)) * spread * np.cosh(_NODES) * _STEP, 0.0)

    @np.errstate(all="ignore")
    def spread_out(self, copies: int) -> Distribution:
        """Each row so many times, with its predictors at evenly spread values in place of being averaged over.

        A mean over many such rows is close to that over the averaged ones. ``copies`` is best a power of 2.
        """
        rows = self.take(np.arange(next(iter(self.params.values())).size).repeat(copies))
        size, params = len(next(iter(rows.params.values()))), dict(rows.params)
        points = qmc.Sobol(len(self.variances), scramble=False).random_base2(bits := (size - 1).bit_length())[:size]
        points += 0.5 ** (bits + 1)
        if rows.covariances:
            names, correlation = list(rows.variances), np.tile(np.eye(len(rows.variances)), (size, 1, 1))
            for (i, a), (j, b) in combinations(enumerate(names), 2):
                own = rows.covariances.get((a, b), 0.0) / np.sqrt(rows.variances[a] * rows.variances[b])
                correlation[:, i, j] = correlation[:, j, i] = np.nan_to_num(own).clip(-1, 1)
            values, vectors = np.linalg.eigh(correlation)
            points = special.ndtr(np.einsum("nab,nb->na", vectors, np.sqrt(values.clip(0)) * special.ndtri(points)))
        for (name, variance), p in zip(rows.variances.items(), points.T):
            params[name] = NormalPredictor(self.family, name).quantile(params[name], np.sqrt(variance), p)
        return Distribution(self.family, params)

    @np.errstate(all="ignore")
    def common_rules(self, y: Array) -> Array | None:
        """One grid of the predictors that resolves the cdf at y in all rows, for others like them; or else None.

        An average by it is smooth in the parameters, and a far tail is rough but costs no more.
        """
        y, *values = (own.ravel() for own in np.broadcast_arrays(y, *self._columns.values()))
        if not isinstance(self._averaged, Averaged):
            return None
        return self._averaged.common_rules(y, dict(zip(self._columns, values)))

    def scores_by(self, rules: Array, y: Array) -> Array:
        """The z-scores of the cdf at y, by `common_rules`."""
        family = self._averaged
        assert isinstance(family, Averaged)
        return evaluate(lambda **row: family.scores_by(rules, row), {"y": y, **self._columns})

    @np.errstate(all="ignore")
    def cdf_by(self, rules: Array, size: int) -> Array:
        """The cdf at so many of the least counts, (counts, rows), by `common_rules`."""
        assert isinstance(self._averaged, Averaged)
        return self._averaged.cdf_by(rules, size, self._columns)

    @property
    def nodes(self) -> float:
        """About how many values of a function its average takes, on all the rows together."""
        return self._averaged.nodes(self._columns)

    @property
    def has_closed_form(self) -> bool:
        """Whether the average is again a member of the family, and so costs no more."""
        return not self._averaged.integrated

    def take(self, rows: Any) -> "IntegratedDistribution":
        centre, shape = super().take(rows), np.atleast_1d(next(iter(self.params.values()))).shape
        spreads = self.variances | self.covariances
        variances = {name: np.broadcast_to(values, shape)[..., rows] for name, values in spreads.items()}
        return type(self)(self.family, centre.params, variances)


class FullyIntegrated(IntegratedDistribution):
    """The same without leaving out negligible variances, which is slower but makes no small jumps."""

    _keeps_all = True
