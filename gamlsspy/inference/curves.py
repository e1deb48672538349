"""A quantity along one covariate, its derivatives, and where they peak."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, special

from ..formula import warn
from ..model import FittedModel
from ..prediction import grid
from .estimates import Estimates
from .population import MAX_SETTINGS, TRIALS, Population, as_names, check_covariates, check_movable, labelled
from .quantities import Quantity

#: For each derivative: the step as a share of the covariate's range, and the weights of points a step apart.
#: The steps balance truncation against rounding, at about a millionth of the answer.
_STENCILS = {0: (0.0, [1.0]), 1: (1e-5, [-1.0, 1.0]), 2: (1e-3, [1.0, -2.0, 1.0])}
#: The most points that share a simultaneous band or a peak, since their covariance is factorised.
MAX_POINTS = 3000
#: The draws behind a peak's interval.
_DRAWS = 4000


def curve(
    fitted: FittedModel,
    x: str,
    which: Any = "mean",
    at: Mapping[str, Any] | None = None,
    *,
    derivative: int = 0,
    simultaneous: bool = False,
    alpha: float = 0.05,
    **options: Any,
) -> pd.DataFrame:
    """A quantity or its derivative along `x`, with a band; see `GAMLSSResults.curve`."""
    quantity = Quantity.read(fitted.family, which)
    settings, estimates, _ = _along(fitted, quantity, x, at, derivative, **options)
    if simultaneous:
        check_points(len(settings))
        alpha = estimates.simultaneous_alpha(alpha)
    table = estimates.table(alpha, test=False) if derivative else estimates.levels(alpha, quantity)
    return labelled(settings, table, quantity)


def peak(
    fitted: FittedModel,
    x: str,
    which: Any = "mean",
    at: Mapping[str, Any] | None = None,
    *,
    derivative: int = 0,
    lowest: bool = False,
    alpha: float = 0.05,
    rng: Any = 0,
    **options: Any,
) -> pd.DataFrame:
    """Where along `x` a `curve` is greatest; see `GAMLSSResults.peak`."""
    quantity, generator, sign = Quantity.read(fitted.family, which), np.random.default_rng(rng), -1 if lowest else 1
    settings, estimates, count = _along(fitted, quantity, x, at, derivative, **options)
    points = grid.as_numbers(settings[x][:count])
    check_points(count)
    if count < 3 or (np.diff(points) <= 0).any():
        raise ValueError(f"A peak needs three or more values of {x}, in increasing order.")
    rows = []
    for start in range(0, len(settings), count):
        own = estimates.combined(sparse.eye_array(count, len(settings), k=start))
        if not np.isfinite(own.value).all():
            rows.append([np.nan] * 5)
            continue
        (place,), (height,) = _vertices(points, sign * own.value[None])
        own = own.corrected
        places = _vertices(points, sign * (own.value + own.draws(_DRAWS, generator)))[0]
        tail = np.mean(special.ndtr(-fitted.critical(alpha, own.errors()[1])))
        rows.append([place, places.std(), *np.quantile(places, [tail, 1 - tail]), sign * height])
        if place in (points[0], points[-1]):
            warn(f"The curve is {'least' if lowest else 'greatest'} at an end of {x}'s range, so it has no peak there.")
    table = pd.DataFrame(rows, columns=["estimate", "std_error", "conf_low", "conf_high", "height"])
    table = labelled(settings.drop(columns=x)[::count], table, quantity)
    if settings[x].dtype.kind in "Mm":  # back from days
        for name in ("estimate", "conf_low", "conf_high"):
            table[name] = settings[x].iloc[0] + pd.to_timedelta(table[name] - points[0], unit="D")
    return table


def check_points(count: int) -> None:
    if count > MAX_POINTS:
        raise ValueError(
            f"A simultaneous band or a peak can cover {MAX_POINTS:,} points, not {count:,}; use a coarser grid."
        )


@np.errstate(all="ignore")
def _vertices(x: np.ndarray, curves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The place and height of each curve's top, from the parabola through its highest point and the two beside it."""
    top, each = curves.argmax(axis=1), np.arange(len(curves))
    i = np.clip(top, 1, len(x) - 2)
    left, right = ((curves[each, j + 1] - curves[each, j]) / (x[j + 1] - x[j]) for j in (i - 1, i))
    bend = (right - left) / (x[i + 1] - x[i - 1])
    slope = left + bend * (x[i] - x[i - 1])
    shift = np.where((top == i) & (bend < 0), -slope / (2 * bend), 0.0)
    return x[top] + shift, curves[each, top] + slope * shift / 2


def _along(
    fitted: FittedModel,
    quantity: Quantity,
    x: str,
    at: Mapping[str, Any] | None,
    derivative: int,
    *,
    over: Any,
    newdata: Any,
    points: int,
    **options: Any,
) -> tuple[pd.DataFrame, Estimates, int]:
    """The settings of some curves, one curve after another; their estimates; and the number of points in each."""
    if derivative not in _STENCILS:
        raise ValueError(f"derivative must be 0, 1 or 2, not {derivative!r}.")
    if not isinstance(at, Mapping | None) or not isinstance(x, str):
        raise ValueError("x must be a column name, and at a dict such as {'sex': ['f', 'm']}.")
    at, over = dict(at or {}), as_names(over, "over")
    check_covariates(fitted, over, options["random"])
    population = Population.of(fitted, quantity, newdata, given=[x, *at], **options)
    if population.is_factor(x):
        raise ValueError(f"{x} is a factor, so there is no curve along it; use marginal_means({x!r}).")
    if derivative:
        check_movable(population, x)
    values = at.pop(x) if x in at else _even_points(population, x, points)
    held = [name for name in grid.covariates(fitted, population.random is True) if name not in (x, *at, *over)]
    typical = {name: grid.typical(population.data[name], population.weights) for name in held}
    settings, count = population.settings(typical | at | {x: values}), np.size(values)
    if TRIALS in population.data.columns:
        population = replace(population, data=population.data.assign(**{TRIALS: population.centre(TRIALS, "median")}))
    share, weights = _STENCILS[derivative]
    if not derivative:
        return settings, population.averages(quantity, settings), count

    population.crossed(settings).warn_of_rows(quantity)
    numbers = grid.as_numbers(settings[x])
    low, high = numbers.min(), numbers.max()
    step = share * (np.ptp(fitted.span.ranges.get(x, [low, high])) or abs(high) or 1.0)
    step = 2.0 / derivative if population.counts_trials(x) else step  # one trial to each side
    reach = step * derivative
    first = numbers - reach / 2
    if high - low > reach:  # the ends look only inwards, since the curve may not go on beyond them
        first = np.clip(first, low, high - reach)
    moved = pd.concat([settings.assign(**{x: first + i * step}) for i in range(len(weights))], ignore_index=True)
    differences = sparse.kron(np.array([weights]) / step**derivative, sparse.eye_array(len(settings)))
    return settings, population.averages(quantity, moved, caution=False).combined(differences), count


def _even_points(population: Population, x: str, points: int) -> Any:
    if not isinstance(points, Integral) or not 2 <= points <= MAX_SETTINGS:
        raise ValueError(f"points must be a whole number from 2 to {MAX_SETTINGS:,}, not {points!r}.")
    if not population.fitted.nobs and x in population.fitted.span.ranges:  # those of a published table are exact
        low, high = population.fitted.span.ranges[x]
        return np.linspace(low, high, points)
    if x not in population.data.columns:
        raise ValueError(f"This model has no training rows to take a range from; pass at={{{x!r}: values}}.")
    low, high = population.data[x].min(), population.data[x].max()
    if population.counts_trials(x):
        return np.unique(np.linspace(low, high, points).round())
    spaced = {"M": pd.date_range, "m": pd.timedelta_range}.get(population.data[x].dtype.kind)
    return spaced(low, high, periods=points) if spaced else np.linspace(float(low), float(high), points)
