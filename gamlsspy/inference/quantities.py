"""What a question asks about: a parameter, a moment, a centile, or any function of each row's distribution."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from ..families import Distribution, Family
from ..families.means import is_rate
from ..prediction.count_quantiles import smooth_quantile
from ..prediction.data import PredictionData
from ..prediction.integrals import expected_value, moment_function, spread_of
from ..prediction.quantiles import quantile_function
from ..prediction.uncertainty import secant_step


@dataclass(frozen=True)
class Quantity:
    """One number a row. It is the `parameter` of that name, or else a `function` of the row's distribution.

    `low` and `high` are the ends of its range. It is first `squared` and then `logged`, if those are set. The
    function `is_smooth` if it is in the response's units and known to vary smoothly with the parameters. A centile
    has the probability `p`. Its standard errors come from tangents, or else `by_secants`.
    """

    label: str
    parameter: str | None = None
    function: Callable[[Distribution], Any] | None = None
    low: float = -np.inf
    high: float = np.inf
    logged: bool = False
    squared: bool = False
    is_smooth: bool = False
    p: float | None = None
    by_secants: bool = False

    @classmethod
    def read(cls, family: Family, which: Any) -> Quantity:
        """From the `which` of `marginal_effects`."""
        ends = family.support.low, family.support.high
        if callable(which):
            return cls("the function", None, which)
        if isinstance(which, str):
            if which in family.parameter_names:
                return cls(which, which, None, *family.reach(which))
            if which == "mean":
                return cls("the mean", None, expected_value, *ends, is_smooth=True)
            if which in ("sd", "variance"):
                return cls(f"the {which}", None, spread_of, 0.0, squared=which == "variance", is_smooth=True)
            if which == "median" or re.fullmatch(r"[Pp]\d+(\.\d+)?", which):
                return cls.centile(family, 50.0 if which == "median" else float(which[1:]))
        elif isinstance(which, Real) and not isinstance(which, bool):
            if 0 < float(which) < 1:
                raise ValueError(
                    f"which={which} could mean either of two centiles; write 'P{100 * which:g}' or 'P{which}'."
                )
            return cls.centile(family, float(which))
        raise ValueError(
            f"which must be {', '.join(family.parameter_names)}, mean, sd, variance, median, a centile such as 90, "
            f"or a function of a distribution, not {which!r}."
        )

    @classmethod
    def centile(cls, family: Family, percent: float) -> Quantity:
        if not 0 < percent < 100:
            raise ValueError(f"A centile lies between 0 and 100, so it cannot be {percent:g}.")
        slack = np.inf if is_rate(family) else 0.5 * (family.kind == "discrete")
        function = partial(smooth_quantile, percent / 100)
        ends = family.support.low - slack, family.support.high + slack
        return cls(f"P{percent:g}", None, function, *ends, is_smooth=True, p=percent / 100)

    def quick_on(self, rows: PredictionData) -> Quantity:
        """The same, interpolated near these rows if that saves time."""
        if not (self.function and self.is_smooth):
            return self
        distribution = rows.distribution_at(etas := rows.etas(rows.family.parameter_names))
        if self.p:
            steps = {name: secant_step(rows, etas, name) for name in rows.values(etas)} if self.by_secants else {}
            ends = (etas | {name: etas[name] + sign * step} for name, step in steps.items() for sign in (-1, 1))
            return replace(self, function=quantile_function(self.p, distribution, map(rows.distribution_at, ends)))
        return replace(self, function=moment_function(self.function, distribution))

    def log(self) -> Quantity:
        return replace(self, label=f"the log of {self.label}", low=-np.inf, high=np.inf, logged=True)

    def needs(self, family: Family) -> tuple[str, ...]:
        """The parameters on which it depends."""
        return (self.parameter,) if self.parameter else family.parameter_names

    @np.errstate(all="ignore")
    def at(self, rows: PredictionData, etas: dict[str, Any], variances: dict[str, np.ndarray] | None = None) -> Any:
        """Its value on each row, were these the predictors and the variances that random effects give them."""
        if self.function is None:
            value = rows.parameters(etas)[str(self.parameter)]
        else:
            value = self.function(rows.distribution_at(etas, variances))
        value = np.square(value) if self.squared else value
        return rows.column(np.log(value) if self.logged else np.asarray(value, dtype=float))
