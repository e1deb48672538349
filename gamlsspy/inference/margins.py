"""Marginal effects and marginal means: predictions averaged over rows, and how they change with a covariate."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from statsmodels.stats.multitest import multipletests

from ..formula import formula_variables
from ..model import FittedModel
from ..prediction import grid
from .estimates import Estimates
from .population import MAX_SETTINGS, TRIALS, Population, as_names, check_covariates, labelled, measured
from .quantities import Quantity

#: Slopes are central differences over this share of a covariate's standard deviation, and over a hundredth of that
#: at the ends of its range, where they look only inwards.
_STEP, _AT_AN_END = 1e-4, 0.01
#: A number with up to this many values has a marginal mean at each.
_FEW = 30
#: For each of statsmodels' methods: whether it takes the log of the quantity, and of the covariate.
METHODS = {"dydx": (False, False), "eyex": (True, True), "dyex": (False, True), "eydx": (True, False)}


def marginal_effects(
    fitted: FittedModel,
    variables: Any = None,
    which: Any = "mean",
    by: Any = None,
    at: Any = None,
    *,
    method: str = "dydx",
    alpha: float = 0.05,
    **options: Any,
) -> pd.DataFrame:
    """Average slopes and contrasts; see `GAMLSSResults.marginal_effects`."""
    labels, estimates, quantity = effects(fitted, variables, which, by, at, method, **options)
    table = pd.concat([labels[["term", "contrast"]], estimates.table(alpha)], axis=1)
    found = labelled(labels.iloc[:, 2:], table, quantity)
    return found[["term", "contrast", *found.columns.drop(["term", "contrast"])]]


def effects(
    fitted: FittedModel, variables: Any, which: Any, by: Any, at: Any, method: str, newdata: Any = None, **options: Any
) -> tuple[pd.DataFrame, Estimates, Quantity]:
    """The labels and estimates of `marginal_effects`, and the quantity that they are effects on."""
    if method not in METHODS:
        raise ValueError(f"method must be one of {', '.join(METHODS)}, not {method!r}.")
    quantity = Quantity.read(fitted.family, which)
    quantity = quantity.log() if METHODS[method][0] else quantity
    names = measured(fitted, quantity) if variables is None else as_names(variables, "variables")
    if not names:
        raise ValueError(f"No covariate acts on {quantity.label}, so it has no marginal effects.")
    chosen = dict(variables) if isinstance(variables, Mapping) else {}
    given = list(at) if isinstance(at, Mapping) else []
    by = as_names(by, "by")
    if both := set(by) & set(given):
        raise ValueError(f"{both.pop()} is in both by, which splits the rows, and at, which sets it; choose one.")
    check_covariates(fitted, names, options["random"])
    population = Population.of(fitted, quantity, newdata, given=given, by=by, **options)
    settings = population.settings({k: v for k, v in held_at(population, at).items() if k not in by})
    if len(settings) * len(population.groups) > MAX_SETTINGS:
        raise ValueError(f"by and at make over {MAX_SETTINGS:,} combinations; by is for a column of a few groups.")
    everyone = population.crossed(settings)
    if newdata is not None or given:
        everyone.warn_of_rows(quantity)
    found = [
        (name, *pair) for name in names for pair in _effects_of(everyone, quantity, name, chosen.get(name), method)
    ]
    labels = pd.DataFrame([row[:2] for row in found], columns=["term", "contrast"])
    groups = everyone.groups.rename(columns=lambda name: f"{name}_" if name in labels.columns else name)
    return labels.merge(groups, how="cross"), Estimates.joined([row[2] for row in found]), quantity


def held_at(population: Population, at: Any) -> dict[str, Any]:
    if at is None or isinstance(at, Mapping):
        return dict(at or {})
    if not isinstance(at, str) or at not in ("mean", "median"):
        raise ValueError(f"at must be 'mean', 'median' or a dict such as {{'age': [20, 40]}}, not {at!r}.")
    return {name: at for name in grid.covariates(population.fitted) if not population.is_factor(name)}


def _effects_of(
    population: Population, quantity: Quantity, name: str, values: Any, method: str
) -> Iterator[tuple[str, Estimates]]:
    """A covariate's slope, or its contrasts with the first of its `values`, in each group."""
    if values is None and population.is_factor(name):
        values = population.levels(name)
    elif values is None and _has_steps(population.fitted, name):
        values = population.data[name].quantile([0.25, 0.75], interpolation="nearest").tolist()
    if values is None:
        yield f"{method[:2]}/{method[2:]}", _slope(population, quantity, name, METHODS[method][1])
        return
    if np.ndim(values) != 1 or len(values) < 2:
        raise ValueError(f"A contrast of {name} needs two or more of its values, not {values!r}.")
    settings, count = population.settings({name: values}), len(population.groups)
    means, texts = population.averages(quantity, settings, caution=False), [_text(value) for value in values]
    for i in range(1, len(texts)):
        contrast = sparse.eye_array(count, len(means.value), k=i * count) - sparse.eye_array(count, len(means.value))
        yield f"{texts[i]} - {texts[0]}", means.combined(contrast)


def _has_steps(fitted: FittedModel, name: str) -> bool:
    """Whether a number is cut into classes, as by ``cut(x, 3)`` or ``I(x > 5)``, whose effect a slope would miss."""
    labels = {label for predictor in fitted.predictors.values() for label in predictor.design.levels}
    return any(formula_variables(f"~ {label}", [name]) for label in labels)


def _text(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)


def _slope(population: Population, quantity: Quantity, name: str, relative: bool) -> Estimates:
    x = grid.as_numbers(population.data[name])
    rows = population.fitted.rows
    seen = x if rows is None else grid.as_numbers(grid.as_quantity(rows.data[name]))
    ranged = population.fitted.span.ranges.get(name)
    spread = np.nanstd(seen) or (np.ptp(ranged) / 4 if ranged else np.abs(x).max() or 1.0)
    low, high = min(np.nanmin(seen), np.nanmin(x)), max(np.nanmax(seen), np.nanmax(x))
    # A positive covariate may enter by its logarithm, which bends on the scale of the value itself.
    step = _STEP * np.where((low >= 0) & (x > 0), np.minimum(spread, 10 * x), spread)
    down, up = (np.where((x - step < low) & (x + step <= high), 0.0, step), np.where(x + step > high, 0.0, step))
    down, up = (np.where(down * up == 0, _AT_AN_END * part, part) for part in (down, up))
    if low == high:
        down, up = step * (x != 0), step
    factors = np.nan_to_num((x if relative else 1.0) / ((x + up) - (x - down)))  # a formula may fill in a missing x
    above, below = (replace(population, data=population.data.assign(**{name: x + move})) for move in (up, -down))
    return above.average(quantity, factors) + below.average(quantity, -factors)


class MarginalMeans(pd.DataFrame):
    """A table of averaged predictions, with their pairwise differences as `contrasts`."""

    _metadata = ["compare"]
    compare: Callable[[], pd.DataFrame]

    @property
    def contrasts(self) -> pd.DataFrame:
        """Each later mean less each earlier one, within each setting of `at`. ``p_adjusted`` allows for them all."""
        return self.compare()


def marginal_means(
    fitted: FittedModel,
    by: Any,
    which: Any = "mean",
    at: Any = None,
    *,
    newdata: Any = None,
    weights: Any = None,
    adjust: str = "holm",
    alpha: float = 0.05,
    **options: Any,
) -> MarginalMeans:
    """Predictions averaged over the rows at each level of `by`; see `GAMLSSResults.marginal_means`."""
    multipletests([0.5], method=adjust)  # refuses an unknown method now, and not when the contrasts are asked for
    quantity, by = Quantity.read(fitted.family, which), as_names(by, "by")
    equal = isinstance(weights, str) and weights == "equal"
    given = [*by, *(at if isinstance(at, Mapping) else ())]
    population = Population.of(fitted, quantity, newdata, given=given, weights=None if equal else weights, **options)
    at = {
        name: values for name, values in held_at(population, at).items() if name in given[len(by) :] or name not in by
    }
    within = {name: values for name, values in at.items() if name not in by}
    levels = {name: at[name] if name in at else _few_levels(population, name) for name in by}
    settings = population.settings(within | levels)
    means = (_balanced(population, list(settings)) if equal else population).averages(quantity, settings)
    table = MarginalMeans(labelled(settings, means.levels(alpha, quantity), quantity))
    table.compare = partial(_pairwise, means, settings, by, len(population.settings(levels)), adjust, alpha)
    return table


def _few_levels(population: Population, name: str) -> list[Any]:
    levels = population.levels(name)
    if len(levels) > _FEW and not population.is_factor(name):
        raise ValueError(f"{name} has {len(levels):,} values. Choose some with at={{{name!r}: [...]}}, or use curve().")
    return levels


def _balanced(population: Population, given: list[str]) -> Population:
    """emmeans' reference grid: every combination of the other factors' levels once, with numbers at their means."""
    others = [name for name in population.data.columns if name not in given]
    data = population.settings(
        {name: population.levels(name) if population.is_factor(name) else "mean" for name in others}
    )
    if TRIALS in others:
        data[TRIALS] = data[TRIALS].round()
    return replace(
        population, data=data, weights=np.full(len(data), 1 / len(data)), codes=np.zeros(len(data), dtype=int)
    )


def _pairwise(
    means: Estimates, settings: pd.DataFrame, by: list[str], count: int, adjust: str, alpha: float
) -> pd.DataFrame:
    """The differences within each run of `count` means."""
    if len(settings) * (count - 1) > 2 * MAX_SETTINGS:
        raise ValueError(f"{count:,} means make too many pairs; the limit is {MAX_SETTINGS:,}.")
    starts = np.arange(0, len(settings), count)[:, None]
    first, second = ((starts + side).ravel() for side in np.triu_indices(count, 1))
    identity = sparse.eye_array(len(settings), format="csr")
    table = means.combined(identity[second] - identity[first]).table(alpha)
    adjusted, known = table["p_value"].to_numpy(copy=True), table["p_value"].notna().to_numpy()
    if known.any():
        adjusted[known] = multipletests(adjusted[known], method=adjust)[1]
    table.insert(4, "p_adjusted", adjusted)
    texts = [", ".join(map(_text, row)) for row in settings[by].to_numpy(object)]
    table.insert(0, "contrast", [f"{texts[j]} - {texts[i]}" for i, j in zip(first, second)])
    return pd.concat([settings.drop(columns=by).take(first).reset_index(drop=True), table], axis=1)
