"""Finite mixtures: each response comes from one of several families, and it is not known which."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...autodiff import constant
from ..catalogue.registry import get_family
from ..core.base import Family, Parameter
from ..core.completion import pooled_moments, row_count
from ..links import Link
from ..numerics.rows import take
from ..ranges import POSITIVE, PROBABILITY, Interval
from ..special.tails import from_smaller
from ..types import Array, Columns, Pair
from .bracketing import quantile_between
from .wrapper import unwrapped

#: The derivatives of a mixture grow with the square of its parameters, and beyond this take too long to build.
MAX_COMPONENTS = 10
#: A term this far under the largest, on the log scale, has underflowed. Its derivatives may have overflowed.
_NEGLIGIBLE = -700.0


def _log_sum(terms: Sequence[Array]) -> Array:
    """The log of the sum of the exponentials. Traceable, also where some terms are -inf."""
    top = constant(functools.reduce(np.maximum, terms))
    return top + np.log(sum(np.where(term - top > _NEGLIGIBLE, np.exp(term - top), 0.0) for term in terms))


def _union(supports: Sequence[Interval]) -> Interval:
    low, high = min(s.low for s in supports), max(s.high for s in supports)
    closed = (any(s.contains(end) for s in supports) for end in (low, high))
    return Interval(low, high, *closed, integer=supports[0].integer)  # type: ignore[misc]


def slices(key: Array, weights: Array, shares: Array) -> Array:
    """The rows cut, in the order of ``key``, into groups of about these shares: a mask a group. Ties stay together."""
    _, ties = np.unique(key, return_inverse=True)
    totals = np.bincount(ties, weights) / weights.sum()
    chosen = np.searchsorted(np.cumsum(shares)[:-1], np.round(np.cumsum(totals) - 0.5 * totals, 12))
    return chosen[ties] == np.arange(len(shares))[:, None]


def _share_parameters(count: int) -> list[Parameter]:
    if count == 2:
        return [Parameter("share1", "logit", PROBABILITY, "probability of component 1", role="probability")]
    meaning = "odds of component {} against the last"
    return [Parameter(f"odds{k}", "log", POSITIVE, meaning.format(k), role="probability") for k in range(1, count)]


class Mixture(Family):
    """A finite mixture of ``components``. Make one with `mixture`.

    Parameters
    ----------
    components : list of Family
        The families that are mixed.
    **links : str or Link, optional
        Other links, such as ``share1_link="probit"``.

    Examples
    --------
    >>> from gamlsspy import families
    >>> families.mixture("NO", "GA").parameter_names
    ('mu1', 'sigma1', 'mu2', 'sigma2', 'share1')
    """

    def __init__(self, components: Sequence[Family], **links: str | Link) -> None:
        self.components = components = tuple(components)
        self.name = f"mixture({', '.join(component.name for component in components)})"
        self.description = f"Mixture of {len(components)} components"
        numbered = [(k, component, p) for k, component in enumerate(components, 1) for p in component.parameters]
        own = [replace(p, name=f"{p.name}{k}", meaning=f"{p.meaning} of component {k}") for k, _, p in numbered]
        self.parameters = (*own, *_share_parameters(len(components)))
        self.support = _union([component.support for component in components])
        self.atoms = tuple(sorted({atom for component in components for atom in component.atoms}))
        self.binomial = components[0].binomial
        self.data_columns = {name: column for c in components for name, column in c.data_columns.items()}
        super().__init__(**({f"{p.name}{k}_link": component.links[p.name] for k, component, p in numbered} | links))

    def __repr__(self) -> str:
        return f"mixture({', '.join(map(repr, self.components))})"

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"components": [component.to_dict() for component in self.components]}

    def names_of(self, k: int) -> dict[str, str]:
        """For the component at this position, from 0: the mixture's name for each of its parameters."""
        return {name: f"{name}{k + 1}" for name in self.components[k].parameter_names}

    @property
    def share_names(self) -> tuple[str, ...]:
        """The parameters that govern the shares."""
        return self.parameter_names[1 - len(self.components) :]

    @property
    def formula_targets(self) -> dict[str, tuple[str, ...]]:
        targets: dict[str, tuple[str, ...]] = {}
        for k, component in enumerate(self.components):
            names = self.names_of(k)
            for alias, served in ({name: (name,) for name in names} | component.formula_targets).items():
                targets[alias] = (*targets.get(alias, ()), *(names[name] for name in served))
        targets["share"] = self.share_names
        return {alias: served for alias, served in targets.items() if alias not in self.parameter_names}

    def parts(self, params: Mapping[str, Array]) -> Iterator[tuple[Family, Columns]]:
        """Each component with its own arguments."""
        for k, component in enumerate(self.components):
            own = {name: params[ours] for name, ours in self.names_of(k).items()}
            yield component, own | {name: params[name] for name in component.row_data}

    def log_shares(self, params: Mapping[str, Array]) -> list[Array]:
        """The log of each component's probability. Traceable."""
        values = [params[name] for name in self.share_names]
        if len(values) == 1:
            return [np.log(values[0]), np.log1p(-values[0])]
        log_total = np.log1p(sum(values))
        return [*(np.log(odds) - log_total for odds in values), -log_total]

    def share_values(self, shares: Sequence[Array]) -> Columns:
        """The parameters that give the components shares in these proportions."""
        divisor = sum(shares) if len(shares) == 2 else shares[-1]
        return {name: share / divisor for name, share in zip(self.share_names, shares)}

    def log_terms(self, y: Array, params: Mapping[str, Array]) -> list[Array]:
        """For each component, the log of its share times its density. Traceable."""
        terms = []
        for log_share, (component, own) in zip(self.log_shares(params), self.parts(params)):
            term, support = log_share + component.log_density(y, **own), component.support
            if support != self.support:
                below = y < support.low if support.closed_low else y <= support.low
                above = y > support.high if support.closed_high else y >= support.high
                term = np.where(below | above, -np.inf, term)
            for atom in sorted(set(self.atoms) - set(component.atoms)):
                term = np.where(y == atom, -np.inf, term)  # a density is nothing beside a probability
            terms.append(term)
        return terms

    def log_interval_terms(self, low: Array, high: Array, params: Mapping[str, Array]) -> list[Array]:
        """For each component, the log of its share times its probability of (low, high]. Traceable."""
        pairs = zip(self.log_shares(params), self.parts(params))
        return [log_share + component.log_probability(low, high, own) for log_share, (component, own) in pairs]

    def log_density(self, y: Array, **params: Array) -> Array:
        return _log_sum(self.log_terms(y, params))

    def log_probability(self, low: Array, high: Array, params: Columns) -> Array:
        return _log_sum(self.log_interval_terms(low, high, params))

    def log_tails(self, y: Array, **params: Array) -> Pair:
        tails = [component.log_tails_anywhere(y, **own) for component, own in self.parts(params)]
        shares = self.log_shares(params)
        return from_smaller(*(_log_sum([s + pair[side] for s, pair in zip(shares, tails)]) for side in (0, 1)))

    def check(self, **params: Array) -> None:
        for component, own in self.parts(params):
            component.check(**own)

    def searched_quantile(self, below: Array, above: Array, params: Columns) -> Array:
        # The quantile of a mixture lies between those of its components.
        own = [component.solved_quantile(below, above, **values) for component, values in self.parts(params)]
        ends = np.min(own, axis=0), np.max(own, axis=0)
        return quantile_between(self.log_tails_anywhere, below, above, ends, params)

    def log_excess(self, y: Array, upper: bool, params: Columns) -> Array:
        pairs = zip(self.log_shares(params), self.parts(params))
        return _log_sum([log_share + component.log_excess(y, upper, own) for log_share, (component, own) in pairs])

    def moments(self, **params: Array) -> Pair:
        parts = [component.moments(**own) for component, own in self.parts(params)]
        return pooled_moments([np.exp(log_share) for log_share in self.log_shares(params)], parts)

    def sample(self, rng: np.random.Generator, **params: Array) -> Array:
        limits = np.cumsum(np.exp(self.log_shares(params)), axis=0)[:-1]
        y = np.empty(row_count(params))
        chosen = (rng.random(y.size) >= limits).sum(axis=0)
        for k, (component, own) in enumerate(self.parts(params)):
            if (rows := chosen == k).any():
                y[rows] = component.sample_inside(rng, **take(own, rows))
        return y

    def estimate(self, y: Array, weights: Array, *data: Array) -> Mapping[str, float]:
        """The components start on equal slices of the responses, the first on the lowest."""
        count, columns = len(self.components), dict(zip(self.row_data, data))
        groups = slices(y / np.maximum(data[0], 1.0) if self.binomial else y, weights, np.full(count, 1 / count))
        values: dict[str, float] = {}
        for k, (component, rows) in enumerate(zip(self.components, groups)):
            possible = component.support.contains(y)
            if not possible.any():
                raise ValueError(
                    f"No response can come from the {component.name} of {self.name}: it takes {component.support}."
                )
            # Ties, such as many zeros, can leave a component with no rows of its own.
            rows = rows & possible if (rows & possible).any() else possible
            own = component.start(y[rows], weights[rows], **{name: columns[name][rows] for name in component.row_data})
            values |= {ours: own[name] for name, ours in self.names_of(k).items()}
        return values | self.share_values(list(np.maximum(groups @ weights / weights.sum(), 0.05)))


def mixture_of(family: Family) -> Mixture | None:
    """The mixture that a family is, or that it truncates, clips or inflates."""
    family = unwrapped(family)[1]
    return family if isinstance(family, Mixture) else None


def log_memberships(family: Family, y: Array, ends: Pair | None, params: Columns) -> Array:
    """For each component of a mixture, the log of the probability that each response came from it.

    ``ends`` has the low and high ends of a censored response, which are equal where ``y`` is exact.
    """
    found = mixture_of(family)
    assert found is not None
    terms = np.array(found.log_terms(y, params))
    low, high = ends or (y, y)
    for wrapper in unwrapped(family)[0]:
        low, high = wrapper.base_interval(low, high, params)
    if (rows := low < high).any():
        terms[:, rows] = found.log_interval_terms(low[rows], high[rows], take(params, rows))
    return terms - _log_sum(list(terms))


def mixture(*components: str | Family | type[Family], **links: str | Link) -> Mixture:
    """A finite mixture, such as ``mixture("GA", "GA")``.

    The parameters of the components are numbered: ``mu1``, ``sigma1``, ``mu2``, ``sigma2``. With two components,
    ``share1`` is the probability of the first. With more, ``odds1``, ``odds2``, ... are the odds of each against
    the last.

    Parameters
    ----------
    *components : str or Family
        From 2 to 10 families, all for counts or none.
    **links : str or Link, optional
        Other links, such as ``share1_link="probit"``. A component keeps its own links by default.

    Returns
    -------
    Family

    References
    ----------
    McLachlan, G. and Peel, D. (2000). Finite Mixture Models. Wiley.

    Examples
    --------
    >>> from gamlsspy import families
    >>> families.mixture("PO", "PO").mean(mu1=1, mu2=11, share1=[0.5, 0.9]).round(2)
    array([6., 2.])
    """
    if not 2 <= len(components) <= MAX_COMPONENTS:
        raise ValueError(
            f"mixture() takes from 2 to {MAX_COMPONENTS} families, each as an argument of its own, as in "
            f"mixture('NO', 'NO') or mixture(*['NO'] * 3), but got {len(components)}."
        )
    first, *others = found = [get_family(component) for component in components]
    for other in others:
        if (other.support.integer, other.binomial) != (first.support.integer, first.binomial):
            raise ValueError(
                f"{first.name} and {other.name} cannot be mixed: the components must all be continuous, all for "
                "counts, or all for successes out of trials. For extra zeros, see families.inflated."
            )
    if any(component.categories for component in found):
        raise ValueError("A mixture of families for categories cannot be told from one such family. Use that alone.")
    family = Mixture(found, **links)
    if any(family.data_columns[name] != column for c in found for name, column in c.data_columns.items()):
        raise ValueError("The components of a mixture must take a bound from the same column, if they take one.")
    return family
