"""A finite mixture, averaged over normal linear predictors."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from ..core.base import Family
from ..derived.mixtures import Mixture
from ..numerics.rows import take
from ..special.tails import from_smaller
from ..types import Array, Columns
from .averaged import Averaged
from .averaged_quantiles import SolvedByScores
from .predictors import Integrand, NormalPredictor, Uncertain

#: The least tail of a component at which a quantile that lies towards another component is first sought.
_INNER = 0.05


class AveragedMixture(SolvedByScores, Mixture):
    """The predictors are independent, so this is the mixture of the averaged components, in the averaged shares.

    A component's columns have its position and a colon before their names.
    """

    def __init__(self, family: Mixture, uncertain: tuple[str, ...]) -> None:
        vars(self).update(vars(family))
        self.integrated = uncertain
        self._averaged = [
            averaged(component, tuple(name for name, ours in family.names_of(k).items() if ours in uncertain))
            for k, component in enumerate(family.components)
        ]

    def columns(self, params: Columns, variances: Mapping[Any, Array], keep_all: bool = False) -> Columns:
        """Each component's columns, the averaged shares and the row data."""
        columns = {name: params[name] for name in self.row_data} | self._shares(params, variances)
        for k, (_, own) in enumerate(Mixture.parts(self, params)):
            names: dict[Any, Any] = dict(self.names_of(k))
            names |= {(a, b): (names[a], names[b]) for a, b in combinations(names, 2)}
            spreads = {name: variances[ours] for name, ours in names.items() if ours in variances}
            columns |= _prefixed(k, self._averaged[k].columns(own, spreads, keep_all))
        return columns

    def _shares(self, params: Columns, variances: Mapping[Any, Array]) -> Columns:
        shares = {name: params[name] for name in self.share_names}
        if not (uncertain := [name for name in shares if name in variances]):
            return shares
        shape, spreads = shares[uncertain[0]].shape, {}
        for name in uncertain:
            sd = np.sqrt(np.broadcast_to(variances[name], shape)).ravel()
            spreads[name] = np.array([sd, NormalPredictor(self, name).sharpness(shares[name].ravel(), sd, np.nan)])
            spreads[name][1] = np.fmax(spreads[name][1], 0.0)
        centres = {name: values.ravel() for name, values in shares.items()}
        known = ~np.isnan([*centres.values(), *(own[0] for own in spreads.values())]).any(axis=0)
        rows = Uncertain(self, take(centres, known), {name: own[:, known] for name, own in spreads.items()})
        found = np.full((count := len(self.components), known.size), np.nan)
        found[:, known] = rows.log_averages(Integrand(self.log_shares, count))
        return self.share_values(list(np.exp(found).reshape(count, *shape)))

    def nodes(self, columns: Columns) -> float:
        """As `Averaged.nodes`."""
        return sum(component.nodes(own) for component, own in self.parts(columns))

    def validate(self, params: Mapping[str, Any]) -> Columns:
        return dict(params)

    def parts(self, params: Mapping[str, Array]) -> Iterator[tuple[Any, Columns]]:
        for k, component in enumerate(self._averaged):
            prefix = f"{k}:"
            yield component, {name.removeprefix(prefix): v for name, v in params.items() if name.startswith(prefix)}

    def with_rules(self, columns: Columns, probes: Sequence[float]) -> Columns:
        """As `Averaged.with_rules`."""
        for k, (component, own) in enumerate(self.parts(columns)):
            columns = columns | _prefixed(k, component.with_rules(own, probes))
        return columns

    def tails_and_density(self, y: Array, columns: Columns) -> tuple[Array, Array, Array]:
        pairs = zip(self.log_shares(columns), self.parts(columns))
        terms = [share + np.array(component.tails_and_density(y, own)) for share, (component, own) in pairs]
        lower, upper, density = np.logaddexp.reduce(terms)
        return *from_smaller(lower, upper), density

    def rough_quantile(self, p: Array, upper: bool, params: Columns) -> Array:
        """The quantile if the components lay apart, in the order of their medians."""
        parts, shares = list(self.parts(params)), np.exp(self.log_shares(params))
        medians = np.array([component.rough_quantile(np.full(p.size, 0.5), False, own) for component, own in parts])
        order = np.argsort(-medians if upper else medians, axis=0)
        ends, rows = np.take_along_axis(shares, order, axis=0).cumsum(axis=0), np.arange(p.size)
        place = (ends[:-1] < p).sum(axis=0)
        chosen, y = order[place, rows], np.empty(p.size)
        share = shares[chosen, rows]
        within = np.where(place == 0, p / share, 1.0 - (ends[place, rows] - p) / share)
        # Between two components, neither one's far tail is a good guess.
        within = np.clip(within, np.where(place > 0, _INNER, 0.0), np.where(place < len(parts) - 1, 1.0 - _INNER, 1.0))
        for k, (component, own) in enumerate(parts):
            if (some := chosen == k).any():
                y[some] = component.rough_quantile(within[some], upper, take(own, some))
        return y

    def invert(self, p: Array, upper: bool, params: Columns) -> Array:
        y, inside = np.empty(p.size), (p > 0) & (p < 1)
        if inside.any():
            some = take(params, inside)
            y[inside] = self.solved(p[inside], upper, self.rough_quantile(p[inside], upper, some), some)
        if not inside.all():
            ends = [component.invert(p[~inside], upper, own) for component, own in self.parts(take(params, ~inside))]
            y[~inside] = np.where((p[~inside] == 0) != upper, np.min(ends, axis=0), np.max(ends, axis=0))
        return y


def _prefixed(k: int, columns: Columns) -> Columns:
    return {f"{k}:{name}": values for name, values in columns.items()}


def averaged(family: Family, uncertain: tuple[str, ...]) -> Averaged | AveragedMixture:
    """The family's functions, averaged over the predictors of the ``uncertain`` parameters."""
    return AveragedMixture(family, uncertain) if isinstance(family, Mixture) else Averaged(family, uncertain)
