"""The distribution of a response whose linear predictors are themselves normal."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .averaged import Averaged
from .base import Family
from .distribution import Distribution
from .ranges import NON_NEGATIVE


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
        For some parameters, the variance of the linear predictor in each row. The predictors are independent.
    """

    def __init__(
        self, family: str | Family | type[Family], params: Mapping[str, Any], variances: Mapping[str, Any]
    ) -> None:
        super().__init__(family, params)
        names = self.family.parameter_names
        if unknown := [name for name in variances if name not in names]:
            raise TypeError(f"{self.family.name} has no parameter {unknown[0]!r}; it takes {', '.join(names)}.")
        self.variances = {name: np.array(variances[name], dtype=float) for name in names if name in variances}
        for name, values in self.variances.items():
            if (bad := ~(NON_NEGATIVE.contains(values) | np.isnan(values))).any():
                raise ValueError(f"The variance of {name} takes {NON_NEGATIVE}, but got {values[bad][0]:g}.")
        arrays = np.broadcast_arrays(*self.params.values(), *self.variances.values())
        self.params = {name: values.copy() for name, values in zip(self.params, arrays)}
        self._functions = Averaged(self.family, tuple(self.variances))
        with np.errstate(all="ignore"):
            self._columns = self._functions.columns(self.params, self.variances)

    def take(self, rows: Any) -> "IntegratedDistribution":
        centre, shape = super().take(rows), np.atleast_1d(next(iter(self.params.values()))).shape
        variances = {name: np.broadcast_to(values, shape)[..., rows] for name, values in self.variances.items()}
        return IntegratedDistribution(self.family, centre.params, variances)
