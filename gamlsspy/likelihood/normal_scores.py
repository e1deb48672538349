"""Each row's normal score z = Phi^-1(F(y)), and its derivatives in the linear predictors.

With h = log f(y) + z^2 / 2, the copula's log-likelihood is the sum of h, less z'R^-1 z / 2 and log|R| / 2.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from scipy import special

from ..autodiff import Node, Program, differentiate, primitive
from ..families import Family
from ..threads import ROW_BLOCK, slices
from .derivatives import Derivatives
from .third import is_quadratic

#: The positions of the predictors in which a derivative is taken.
Orders = tuple[int, ...]
#: A function on each row, and its derivatives.
Rows = dict[Orders, Any]
#: The upper tail is used only where it is this small. Up to there the lower one loses at most four digits, and a few
#: hundred rows are mostly served by that one formula, at half the cost of two.
_FAR_UP = 1e-4


@primitive(lambda log_p: np.sqrt(2 * np.pi) * np.exp(log_p + _normal_quantile(log_p) ** 2 / 2))
def _normal_quantile(log_p: Any) -> Any:
    return special.ndtri_exp(log_p)


def _score(family: Family, y: Node, arguments: dict[str, Any]) -> Any:
    """Where the cdf is Phi of something, that thing. Otherwise it comes from the log of a tail."""
    try:
        lower = y.graph.lift(family.log_tails(y, **arguments)[0])
        if lower.args and lower is special.log_ndtr(lower.args[0]):
            return lower.args[0]
    except (TypeError, AttributeError, ValueError):  # the closed form is not plain NumPy
        pass
    is_high = family.log_probability(-np.inf, y, arguments) > -_FAR_UP  # type: ignore[arg-type]
    tail = family.log_probability(np.where(is_high, y, -np.inf), np.where(is_high, np.inf, y), arguments)
    return np.where(is_high, -1.0, 1.0) * _normal_quantile(tail)


class Scores:
    """A family's h and z, in a graph of their own.

    The information takes z's second derivatives from a third table, w. That differs only for a location with a cusp,
    which has RS's weight as its curvature. There the term (R^-1 z - z) z'' is left out:
    its mean is zero, and its slope has no bound.
    """

    def __init__(self, family: Family) -> None:
        self._derivatives = own = Derivatives(family)
        graph, self._etas = own.y.graph, own.etas
        arguments = {name: graph.lift(family.links[name].inverse(eta)) for name, eta in zip(own.names, own.etas)}
        arguments |= {name: own.data[name] for name in family.row_data}
        score, cusp = graph.lift(_score(family, own.y, arguments)), family.cusp(own.y, **arguments)
        z: Rows = {(): score} | {(k,): differentiate(score, eta) for k, eta in enumerate(own.etas)}
        h: Rows = {(): own.loglik + score * score / 2} | {(k,): u + score * z[k,] for k, u in enumerate(own.scores)}
        w: Rows = {}
        for (k, m), curvature in own.curvatures["observed"].items():
            w[k, m] = z[k, m] = differentiate(z[k,], own.etas[m])
            if cusp is not None and cusp.parameter in (own.names[k], own.names[m]):
                w[k, m] = graph.zero
                curvature = own.curvatures["scoring"][k, k] if k == m and own.stated[k] else curvature
            h[k, m] = graph.lift(z[k,] * z[m,] + score * w[k, m] - curvature)
            for table in (h, w):  # all at once, so that rounding never depends on earlier fits
                table |= {(k, m, j): differentiate(table[k, m], eta) for j, eta in enumerate(own.etas)}
        self._tables = h, z, w
        self._programs: dict[Any, tuple[list[dict[Orders, int]], Program]] = {}

    def is_quadratic(self, parameters: tuple[int, ...]) -> bool:
        """Whether the copula's log-likelihood is a quadratic in these predictors, as a normal's is in its mean."""
        names = {self._derivatives.names[k] for k in parameters}
        is_linear = not any(names & self._tables[1][k,].inputs for k in parameters)
        return is_linear and is_quadratic(self._derivatives, parameters)

    def _program(self, active: Orders, bent: Orders) -> tuple[list[dict[Orders, int]], Program]:
        """Where each table's entries are among the outputs, and the program."""
        if (active, bent) not in self._programs:
            keys: list[Orders] = [(), *((k,) for k in active), *combinations_with_replacement(active, 2)]
            keys += [(*pair, j) for pair in combinations_with_replacement(bent, 2) for j in active]
            tables = [{key: self._etas[0].graph.lift(own[key]) for key in keys if key in own} for own in self._tables]
            nodes = {node.id: node for table in tables for node in table.values()}
            places = [{key: list(nodes).index(node.id) for key, node in table.items()} for table in tables]
            inputs = [*self._derivatives.data.values(), *self._etas]
            self._programs[active, bent] = places, Program(list(nodes.values()), inputs)
        return self._programs[active, bent]

    def at(self, columns: Sequence[np.ndarray], etas: Iterable[Any], active: Orders, bent: Orders = ()) -> list[Rows]:
        """h, z and w, on rows with these `columns` of their observations. A constant may come as a scalar.

        A value has the key (), and first and second derivatives in the `active` predictors have (k,) and (k, m), with
        k <= m. Those of h and w among the `bent` predictors have their slopes in the active ones, as (k, m, j).
        """
        (places, program), inputs, count = self._program(active, bent), [*columns, *etas], len(columns[0])
        found: list[Any] = []
        for rows in slices(0, count, 2 * ROW_BLOCK) or [slice(0, 0)]:
            outputs = program.run([values[rows] if np.ndim(values) else values for values in inputs])
            found = found or [np.empty(count) if np.ndim(values) else values for values in outputs]
            for target, values in zip(found, outputs):
                if np.ndim(target):
                    target[rows] = values
        return [{key: found[place] for key, place in table.items()} for table in places]


@lru_cache(maxsize=64)
def scores_of(family: Family) -> Scores:
    return Scores(family)
