"""Marginal effects and marginal means: predictions averaged over rows, and how they change with a covariate."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..families.means import is_rate
from ..model import FittedModel
from ..prediction import grid
from ..prediction.interpolants import telling_rows
from .classes import class_values
from .contrasts import Comparison
from .estimates import Estimates
from .level_averages import level_averages
from .population import MAX_SETTINGS, Population, as_names, check_covariates, check_movable, labelled, measured
from .quantities import Quantity

#: Slopes are central differences over this share of a covariate's standard deviation, and over a hundredth of that
#: at the ends of its range, where they look only inwards.
_STEP, _AT_AN_END = 1e-4, 0.01
#: A centile's slope can be infinite where it leaves an atom, and the nearest row would then rule the average. So there
#: the step is this share, which moves a smooth average by about 0.1%.
_ACROSS_AN_ATOM = 0.09
#: A number with up to this many values has a marginal mean at each, and one with up to this many classes a
#: contrast for each.
_FEW = 30
#: A reference grid is searched for nested factors if it has at most this many cells, which are then held at once.
_MAX_CELLS = 2_000_000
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
    texts, found = zip(*(_effects_of(everyone, quantity, name, chosen.get(name), method) for name in names))
    labels = pd.DataFrame([(name, text) for name, own in zip(names, texts) for text in own], None, ["term", "contrast"])
    groups = everyone.groups.rename(columns=lambda name: f"{name}_" if name in labels.columns else name)
    return labels.merge(groups, how="cross"), Estimates.joined(found), quantity


def held_at(population: Population, at: Any) -> dict[str, Any]:
    if at is None or isinstance(at, Mapping):
        return dict(at or {})
    if not isinstance(at, str) or at not in ("mean", "median"):
        raise ValueError(f"at must be 'mean', 'median' or a dict such as {{'age': [20, 40]}}, not {at!r}.")
    return {name: at for name in grid.covariates(population.fitted) if not population.is_factor(name)}


def _effects_of(
    population: Population, quantity: Quantity, name: str, values: Any, method: str
) -> tuple[list[str], Estimates]:
    """A covariate's slope, or its contrasts with the first of its `values`, in each group."""
    if values is None and population.is_factor(name):
        values = population.levels(name)
    elif values is None and (classes := class_values(population, name)):
        values = classes if len(classes) <= _FEW else [classes[len(classes) // 4], classes[3 * len(classes) // 4]]
    if values is None:
        return [f"{method[:2]}/{method[2:]}"], _slope(population, quantity, name, METHODS[method][1])
    if np.ndim(values) != 1 or len(values) < 2:
        raise ValueError(f"A contrast of {name} needs two or more of its values, not {values!r}.")
    settings, count = population.settings({name: values}), len(population.groups)
    means, (first, *texts) = level_averages(population, quantity, settings, caution=False), map(_text, values)
    later, each = np.arange(count, len(means.value)), sparse.eye_array(len(means.value), format="csr")
    return [f"{text} - {first}" for text in texts], means.combined(each[later] - each[later % count])


def _text(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)


def _leaves_atom(population: Population, quantity: Quantity) -> bool:
    """Whether the quantity is a centile that lies on an atom in some of the rows, but not in all."""
    if not quantity.p or not (family := population.fitted.family).atoms:
        return False
    rows = population.rows(population.data)
    distribution = rows.distribution_at(rows.etas(family.parameter_names))
    some = distribution.take(telling_rows(distribution))
    ends = ((some.cdf(atom), some.pdf(atom)) for atom in family.atoms)
    inside = ((up_to - mass < quantity.p) & (quantity.p <= up_to) for up_to, mass in ends)
    return any(on.any() and not on.all() for on in inside)


def _slope(population: Population, quantity: Quantity, name: str, relative: bool) -> Estimates:
    check_movable(population, name)
    x = grid.as_numbers(population.data[name])
    rows = population.fitted.rows
    seen = x if rows is None else grid.as_numbers(grid.as_quantity(rows.data[name]))
    ranged = population.fitted.span.ranges.get(name)
    spread = np.nanstd(seen) or (np.ptp(ranged) / 4 if ranged else np.abs(x).max() or 1.0)
    low, high = min(np.nanmin(seen), np.nanmin(x)), max(np.nanmax(seen), np.nanmax(x))
    # A positive covariate may enter by its logarithm, which bends on the scale of the value itself.
    step = np.where((low >= 0) & (x > 0), np.minimum(spread, 10 * x), spread)
    family = population.fitted.family
    has_steps = family.kind == "discrete" or is_rate(family)
    leaves_atom = not has_steps and _leaves_atom(population, quantity)
    step *= _ACROSS_AN_ATOM if leaves_atom else _STEP
    if quantity.p and len(x) > 1 and (has_steps or leaves_atom):
        quantity = replace(quantity, by_secants=True)
    down, up = (np.where((x - step < low) & (x + step <= high), 0.0, step), np.where(x + step > high, 0.0, step))
    down, up = (np.where(down * up == 0, _AT_AN_END * part, part) for part in (down, up))
    if low == high:
        down, up = step * (x != 0), step
    if population.counts_trials(name):
        down, up = 1.0 * (x > low), 1.0 * ((x < high) | (x == low))
    factors = np.nan_to_num((x if relative else 1.0) / ((x + up) - (x - down)))  # a formula may fill in a missing x
    # Each row's two ends are side by side, so that any interpolation errs alike in both.
    twice = np.arange(len(x)).repeat(2)
    data = population.data.take(twice).assign(**{name: np.ravel([x + up, x - down], "F")}).reset_index(drop=True)
    both = replace(population, data=data, weights=population.weights[twice], codes=population.codes[twice])
    return both.average(quantity, np.ravel([factors, -factors], "F"))


class MarginalMeans(pd.DataFrame):
    """A table of averaged predictions, with their pairwise comparisons as `contrasts`."""

    _metadata = ["compare"]
    compare: Callable[[], pd.DataFrame]

    @property
    def contrasts(self) -> pd.DataFrame:
        """Each later mean less, or over, each earlier one, within each setting of `at`."""
        return self.compare()


def marginal_means(
    fitted: FittedModel,
    by: Any,
    which: Any = "mean",
    at: Any = None,
    *,
    newdata: Any = None,
    weights: Any = None,
    contrast: str = "difference",
    adjust: str = "holm",
    alpha: float = 0.05,
    **options: Any,
) -> MarginalMeans:
    """Predictions averaged over the rows at each level of `by`; see `GAMLSSResults.marginal_means`."""
    comparison = Comparison(contrast, adjust, alpha)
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
    means = (_balanced_means if equal else level_averages)(population, quantity, settings)
    table = MarginalMeans(labelled(settings, means.levels(alpha, quantity), quantity))
    labels = [", ".join(map(_text, row)) for row in settings[by].to_numpy(object)]
    count = len(population.settings(levels))
    table.compare = partial(comparison.pairs, means, labels, settings.drop(columns=by), count)
    return table


def _few_levels(population: Population, name: str) -> list[Any]:
    levels = population.levels(name)
    if len(levels) > _FEW and not population.is_factor(name):
        raise ValueError(f"{name} has {len(levels):,} values. Choose some with at={{{name!r}: [...]}}, or use curve().")
    return levels


def _balanced_means(population: Population, quantity: Quantity, settings: pd.DataFrame) -> Estimates:
    """Means over emmeans' reference grid: each cell of the other factors once, with numbers at their means."""
    others = [name for name in population.data.columns if name not in settings.columns]
    data = population.settings(
        {name: population.levels(name) if population.is_factor(name) else "mean" for name in others}
    )
    even = replace(population, data=data, weights=np.full(len(data), 1 / len(data)), codes=np.zeros(len(data), int))
    if not population.fitted.span.relations or len(data) * len(settings) > _MAX_CELLS:
        return level_averages(even, quantity, settings)
    cells = even.crossed(settings)
    exists = _exist(cells, quantity)
    exists |= np.bincount(cells.codes, exists)[cells.codes] == 0  # a mean of no cells is NaN, with its warning
    codes = cells.codes[exists]
    cells = replace(cells, data=cells.data[exists], codes=codes, weights=1 / np.bincount(codes)[codes])
    return cells.average(quantity, caution=True)


def _exist(cells: Population, quantity: Quantity) -> np.ndarray:
    """The cells that pair no level of a nested factor with a level of its parent that it is not found in.

    A factor is nested in another if no term has it without the other, or if each of its levels occurs in just one of
    the other's. An empty cell of crossed factors exists, and cannot be estimated.
    """
    rows, data = cells.rows(cells.data), cells.data
    known = pd.Series(~np.isnan(sum(map(rows.column, rows.etas(quantity.needs(rows.family)).values()))))
    terms = [term.variables for own in cells.fitted.predictors.values() for term in own.design.terms]
    exists = np.ones(len(data), dtype=bool)
    for child, parent in permutations(filter(cells.is_factor, data.columns), 2):
        together = known.groupby([data[child], data[parent]], observed=True)
        in_formula = {parent in own for own in terms if child in own} == {True}
        if in_formula or together.any().groupby(level=0, observed=True).sum().max() == 1:
            exists &= together.transform("any").to_numpy()
    return exists
