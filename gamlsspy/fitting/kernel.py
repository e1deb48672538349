"""A family's log-likelihood, scores and curvatures on the predictor scale, as programs over rows."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from ..autodiff import NUMERIC, NUMERIC_POSITIVE, Differenced, Graph, Node, Program, differentiate, frontier, primitive

if TYPE_CHECKING:
    from ..families import Family

#: "exact" is minus the second derivative. "observed" is the same but for mu at a cusp, where it is the squared
#: score; "secant" there takes the slope of the chord to the cusp. "scoring" is RS's weight, one parameter at a time.
Curvature = Literal["exact", "observed", "secant", "scoring", "none"]
_DATA = frozenset(["y", "bd"])


@dataclass
class Kernel:
    """Three stages, so that nothing is computed more often than it changes.

    `once` maps (y, bd) to the `static` nodes. `ahead` maps (distinct y, *etas) to values that are scalars or,
    where `gathered`, one for each distinct y. `rows` maps (*static, *ahead, *etas) to the log-likelihood, the
    scores, the curvatures of `pairs`, and the squared score over the information for each parameter in `pearson`.
    """

    static: list[Node]
    once: Program
    ahead: Program
    gathered: list[bool]
    rows: Program
    pairs: list[tuple[int, int]]
    pearson: list[int]


class Derivation:
    """All of a family's derivatives, built in one fixed order so that rounding never depends on earlier fits."""

    def __init__(self, family: Family) -> None:
        graph = Graph()
        self.names = names = family.parameter_names
        self.y, self.bd = graph.input("y"), graph.input("bd")
        self.etas = [graph.input(name) for name in names]
        values = {name: graph.lift(family.links[name].inverse(eta)) for name, eta in zip(names, self.etas)}
        slopes = [differentiate(values[name], eta) for name, eta in zip(names, self.etas)]
        arguments = values | ({"bd": self.bd} if family.binomial else {})

        self.loglik = graph.lift(_trace(family, self.y, arguments))
        self.scores = [differentiate(self.loglik, eta) for eta in self.etas]
        exact = {
            (k, m): -differentiate(self.scores[k], self.etas[m])
            for k in range(len(names))
            for m in range(k, len(names))
        }
        stated = family.information(**arguments)
        self.stated = [name in stated for name in names]
        scoring = {
            (k, k): stated[name] * (slopes[k] * slopes[k]) if name in stated else self.scores[k] * self.scores[k]
            for k, name in enumerate(names)
        }
        self.pearson = {k: u * u / scoring[k, k] for k, u in enumerate(self.scores) if self.stated[k]}
        self.curvatures: dict[Curvature, dict[tuple[int, int], Any]] = {
            "exact": exact,
            "observed": dict(exact),
            "secant": dict(exact),
            "scoring": scoring,
            "none": {},
        }
        power = family.cusp_power(self.y, **arguments)
        self.has_cusp = power is not None
        if power is not None:
            score: Any = self.scores[0]
            distance = np.maximum(abs((self.y - values["mu"]) / slopes[0]), 1e-9 / abs(score))
            chord = exact[0, 0] + (2 - power) * abs(score) / distance
            self.curvatures["observed"][0, 0] = np.where(power < 2, score * score, exact[0, 0])
            self.curvatures["secant"][0, 0] = np.where(power < 2, np.maximum(chord, score * score), exact[0, 0])
        self._kernels: dict[Any, Kernel] = {}

    def kernel(
        self, active: tuple[int, ...], curvature: Curvature, scalar: tuple[bool, ...], tabulated: bool, smoothed: tuple[int, ...] = ()
    ) -> Kernel:
        key = (active, curvature, scalar, tabulated, smoothed)
        if key not in self._kernels:
            self._kernels[key] = self._compile(*key)
        return self._kernels[key]

    def _compile(
        self, active: tuple[int, ...], curvature: Curvature, scalar: tuple[bool, ...], tabulated: bool, smoothed: tuple[int, ...] = ()
    ) -> Kernel:
        pairs = [pair for pair in self.curvatures[curvature] if set(pair) <= set(active)]
        outputs = [self.loglik, *(self.scores[k] for k in active), *(self.curvatures[curvature][p] for p in pairs)]
        pearson = [k for k in smoothed if k in active and k in self.pearson]
        outputs += [self.pearson[k] for k in pearson]
        early = frozenset(name for name, flag in zip(self.names, scalar) if flag) | ({"y"} if tabulated else set())
        known = frontier(outputs, lambda inputs: inputs <= _DATA or inputs <= early)
        static = [node for node in known if node.inputs <= _DATA]
        ahead = [node for node in known if not node.inputs <= _DATA and node.op is not None]
        return Kernel(
            static=static,
            once=Program(static, [self.y, self.bd]),
            ahead=Program(ahead, [self.y, *self.etas]),
            gathered=["y" in node.inputs for node in ahead],
            rows=Program(outputs, [*static, *ahead, *self.etas]),
            pairs=pairs,
            pearson=pearson,
        )


def _trace(family: Family, y: Node, arguments: dict[str, Any]) -> Any:
    """Record the log-density. One that is not plain NumPy, such as a call to scipy.stats, is differenced whole."""
    try:
        return family.log_density(y, **arguments)
    except TypeError:
        rules: list[Differenced | None] = [
            NUMERIC_POSITIVE if parameter.domain.low >= 0 else NUMERIC for parameter in family.parameters
        ]
        if rules[:2] == [NUMERIC, NUMERIC_POSITIVE]:
            rules[0] = Differenced(lambda _, args: args[2])  # a location bends on the scale of sigma
        whole = primitive(None, *rules, *[None] * family.binomial)(
            lambda y, *values: family.log_density(y, **dict(zip(arguments, values)))
        )
        return whole(y, *arguments.values())


@functools.lru_cache(maxsize=256)
def derive(family: Family) -> Derivation:
    return Derivation(family)
