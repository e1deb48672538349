"""Each row's normal score z = Phi^-1(F(y)), and its derivatives in the linear predictors.

With h = log f(y) + z^2 / 2, the copula's log-likelihood is the sum of h, less z'R^-1 z / 2 and log|R| / 2.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from scipy import special

from ...autodiff import Node, Program, differentiate, primitive
from ...families import Family
from ...threads import ROW_BLOCK, slices
from ..derivatives import Derivatives
from ..third import is_quadratic

#: The positions of the predictors in which a derivative is taken.
Orders = tuple[int, ...]


@primitive(lambda log_p: np.sqrt(2 * np.pi) * np.exp(log_p + _normal_quantile(log_p) ** 2 / 2))
def _normal_quantile(log_p: Any) -> Any:
    return special.ndtri_exp(log_p)


def _score(family: Family, y: Node, arguments: dict[str, Any]) -> Any:
    """Where the cdf is Phi of something, that thing. Otherwise it comes from the smaller tail."""
    try:
        lower = y.graph.lift(family.log_tails(y, **arguments)[0])
        if lower.args and lower is special.log_ndtr(lower.args[0]):
            return lower.args[0]
    except (TypeError, AttributeError, ValueError):  # the closed form is not plain NumPy
        pass
    is_high = family.log_probability(-np.inf, y, arguments) > np.log(0.5)  # type: ignore[arg-type]
    tail = family.log_probability(np.where(is_high, y, -np.inf), np.where(is_high, np.inf, y), arguments)
    return np.where(is_high, -1.0, 1.0) * _normal_quantile(tail)


class Scores:
    """A family's h and z, in a graph of their own. At a cusp, h has the "observed" curvature of `Derivatives`."""

    def __init__(self, family: Family) -> None:
        self._derivatives = own = Derivatives(family)
        graph, self._etas = own.y.graph, own.etas
        arguments = {name: graph.lift(family.links[name].inverse(eta)) for name, eta in zip(own.names, own.etas)}
        z = graph.lift(_score(family, own.y, arguments | {name: own.data[name] for name in family.row_data}))
        self._nodes: dict[Orders, tuple[Any, Any]] = {(): (own.loglik + z * z / 2, z)}
        slopes = [differentiate(z, eta) for eta in own.etas]
        self._nodes |= {(k,): (own.scores[k] + z * slope, slope) for k, slope in enumerate(slopes)}
        for (k, m), curvature in own.curvatures["observed"].items():
            bend = differentiate(slopes[k], own.etas[m])
            self._nodes[k, m] = slopes[k] * slopes[m] + z * bend - curvature, bend
        for k, m in own.curvatures["observed"]:  # all at once, so that rounding never depends on earlier fits
            for j, eta in enumerate(own.etas):
                self._nodes[k, m, j] = tuple(differentiate(graph.lift(node), eta) for node in self._nodes[k, m])  # type: ignore[assignment]
        self._programs: dict[Any, tuple[list[Orders], Program]] = {}

    def is_quadratic(self, parameters: tuple[int, ...]) -> bool:
        """Whether the copula's log-likelihood is a quadratic in these predictors, as a normal's is in its mean."""
        names = {self._derivatives.names[k] for k in parameters}
        is_linear = not any(names & self._nodes[k,][1].inputs for k in parameters)
        return is_linear and is_quadratic(self._derivatives, parameters)

    def at(
        self, columns: Sequence[np.ndarray], etas: Sequence[Any], active: Orders, bent: Orders = ()
    ) -> tuple[dict[Orders, Any], dict[Orders, Any]]:
        """h and z, on rows with these `columns` of their observations. A constant may come as a scalar.

        Each has its value under the key (), and its first and second derivatives in the `active` predictors under
        (k,) and (k, m), with k <= m. Those among the `bent` predictors have their slopes in the active, as (k, m, j).
        """
        if (active, bent) not in self._programs:
            keys: list[Orders] = [(), *((k,) for k in active), *combinations_with_replacement(active, 2)]
            keys += [(*pair, j) for pair in combinations_with_replacement(bent, 2) for j in active]
            outputs = [self._etas[0].graph.lift(node) for key in keys for node in self._nodes[key]]
            self._programs[active, bent] = keys, Program(outputs, [*self._derivatives.data.values(), *self._etas])
        (keys, program), inputs, count = self._programs[active, bent], [*columns, *etas], len(columns[0])
        found: list[Any] = []
        for rows in slices(0, count, 2 * ROW_BLOCK):
            outputs = program.run([values[rows] if np.ndim(values) else values for values in inputs])
            found = found or [np.empty(count) if np.ndim(values) else values for values in outputs]
            for target, values in zip(found, outputs):
                if np.ndim(target):
                    target[rows] = values
        return dict(zip(keys, found[::2])), dict(zip(keys, found[1::2]))


@lru_cache(maxsize=64)
def scores_of(family: Family) -> Scores:
    return Scores(family)
