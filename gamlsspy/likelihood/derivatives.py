"""A family's log-likelihood, scores and curvatures on the predictor scale, as programs over rows."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ..autodiff import NUMERIC, NUMERIC_POSITIVE, Differenced, Graph, Node, Program, differentiate, frontier, primitive
from ..families import Family
from .observations import ENTRY, HIGH, LOW

#: What stands for minus the second derivative of a row's log-likelihood.
#: - "exact": that itself.
#: - "scoring": RS's weight, one parameter at a time. It is the expected information, or else the squared score.
#: - "observed": the exact value, except for the location of a density with a cusp, where it is RS's weight.
#: - "outer": the same, but where that weight is a squared score, the row has all the products of its scores (Berndt,
#:   Hall, Hall and Hausman 1974). Those agree with each other, even along a ridge of location and skewness.
#: - "secant": at a cusp, the curvature of a parabola that touches the loss at the row and has its least value at the
#:   cusp. It lies above the loss, so a step that lowers it lowers the loss too.
Curvature = Literal["exact", "observed", "outer", "secant", "scoring", "none"]
#: Under this power a cusp holds a row that comes within `_CAUGHT` spreads of it, and the row's score counts as 0.
_SHARP, _CAUGHT = 1.2, 1e-6


@dataclass
class RowProgram:
    """Three stages, so that nothing is computed more often than it changes.

    `once` maps the observations' columns to the `static` nodes. `ahead` maps (distinct y, *etas) to values that are
    scalars or, where `gathered`, one for each distinct y. `rows` maps (*static, *ahead, *etas) to the log-likelihood,
    the scores, the curvatures of `pairs`, and the squared score over RS's weight for each parameter in `pearson`.
    """

    static: list[Node]
    once: Program
    ahead: Program
    gathered: list[bool]
    rows: Program
    pairs: list[tuple[int, int]]
    pearson: list[int]


class Derivatives:
    """All of a family's derivatives, built in one fixed order so that rounding never depends on earlier fits.

    `censoring` names the further inputs of a censored response, as `Observations.censoring_inputs` gives them.
    """

    def __init__(self, family: Family, censoring: tuple[str, ...] = ()) -> None:
        graph = Graph()
        self.names = names = family.parameter_names
        self.y, row_data = graph.input("y"), {name: graph.input(name) for name in family.row_data}
        self.data = {"y": self.y, **row_data, **{name: graph.input(name) for name in censoring}}
        self.etas = [graph.input(name) for name in names]
        values = {name: graph.lift(family.links[name].inverse(eta)) for name, eta in zip(names, self.etas)}
        slopes = [differentiate(values[name], eta) for name, eta in zip(names, self.etas)]
        arguments = values | row_data

        self.loglik = graph.lift(_log_likelihood(family, self.data, arguments))
        self.scores: list[Any] = [differentiate(self.loglik, eta) for eta in self.etas]
        exact: dict[tuple[int, int], Any] = {
            (k, m): -differentiate(self.scores[k], self.etas[m])
            for k in range(len(names))
            for m in range(k, len(names))
        }
        cusp = family.cusp(self.y, **arguments)
        self.has_cusp = cusp is not None
        if cusp is not None:
            # The probability of an interval is smooth, whatever the density.
            power = np.where(self.data[LOW] < self.data[HIGH], 2.0, cusp.power) if LOW in self.data else cusp.power
            at, caught = names.index(cusp.parameter), (power < _SHARP) & (cusp.distance < _CAUGHT)
            self.scores[at] = np.where(caught, 0.0, self.scores[at])

        # The information that a family states is that of a response seen in full.
        stated = {} if censoring else family.information(**arguments)
        self.stated = [name in stated for name in names]
        scoring: dict[tuple[int, int], Any] = {}
        for k, (name, score) in enumerate(zip(names, self.scores)):
            if name in stated:
                scoring[k, k] = graph.lift(stated[name] * (slopes[k] * slopes[k]))
            elif family.links[name].unitless:
                # Near a limit the squared score vanishes faster than the curvature, and would make noise look sure.
                scoring[k, k] = abs(score) * np.maximum(abs(score), 0.01)
            else:
                scoring[k, k] = score * score
        self.pearson = {k: u * u / scoring[k, k] for k, u in enumerate(self.scores) if self.stated[k]}
        #: For each parameter, whether the log-likelihood is a quadratic whose curvature is RS's weight.
        self.is_least_squares = [
            cusp is None and self.stated[k] and not {name, "y"} & exact[k, k].inputs for k, name in enumerate(names)
        ]
        #: Whether every other parameter only multiplies the first one's score, as a GLM's dispersion does.
        self.is_glm = all(graph.split(exact[0, m])[1] is graph.split(self.scores[0])[1] for m in range(1, len(names)))

        observed, secant = dict(exact), dict(exact)
        if cusp is not None:
            score, stride = self.scores[at], abs(slopes[at] / cusp.spread)
            chord = exact[at, at] + (2 - power) * abs(score) * stride / np.maximum(cusp.distance, 1e-9)
            chord = np.where(caught, 1e9 * stride * stride, np.maximum(chord, score**2))
            observed[at, at] = np.where(power < 2, scoring[at, at], exact[at, at])
            secant[at, at] = np.where(power < 2, chord, exact[at, at])
            for m in (m for m in range(len(names)) if m != at):
                pair = min(at, m), max(at, m)
                observed[pair] = np.where(power < 1, score * self.scores[m], exact[pair])
                secant[pair] = np.where(power < _SHARP, 0.0, exact[pair])
            if at in self.pearson:
                self.pearson[at] = np.where(power < _SHARP, 1.0, self.pearson[at])
        outer = observed
        if cusp is not None and not self.stated[at]:
            outer = {(k, m): np.where(power < 2, self.scores[k] * self.scores[m], own) for (k, m), own in exact.items()}
        self.curvatures: dict[Curvature, dict[tuple[int, int], Any]] = {
            "exact": exact,
            "observed": observed,
            "outer": outer,
            "secant": secant,
            "scoring": scoring,
            "none": {},
        }
        self._programs: dict[Any, RowProgram] = {}

    def program(
        self,
        active: tuple[int, ...],
        curvature: Curvature,
        scalar: tuple[bool, ...],
        tabulated: bool,
        smoothed: tuple[int, ...] = (),
    ) -> RowProgram:
        """`scalar` marks the constant parameters, and `tabulated` says that y has few distinct values."""
        if (key := (active, curvature, scalar, tabulated, smoothed)) in self._programs:
            return self._programs[key]
        pairs = [pair for pair in self.curvatures[curvature] if set(pair) <= set(active)]
        outputs = [self.loglik, *(self.scores[k] for k in active), *(self.curvatures[curvature][p] for p in pairs)]
        pearson = [k for k in smoothed if k in active and k in self.pearson and curvature == "scoring"]
        outputs += [self.pearson[k] for k in pearson]
        self._programs[key] = self.staged(outputs, scalar, tabulated, pairs, pearson)
        return self._programs[key]

    def staged(
        self,
        outputs: list[Any],
        scalar: tuple[bool, ...],
        tabulated: bool,
        pairs: list[tuple[int, int]],
        pearson: list[int],
    ) -> RowProgram:
        """The program for any outputs of this graph, of which the first is the log-likelihood."""
        data = frozenset(self.data)
        early = frozenset(name for name, flag in zip(self.names, scalar) if flag) | ({"y"} if tabulated else set())
        known = frontier(outputs, lambda inputs: inputs <= data or inputs <= early)
        static = [node for node in known if node.inputs <= data]
        ahead = [node for node in known if not node.inputs <= data and node.op is not None]
        return RowProgram(
            static=static,
            once=Program(static, list(self.data.values())),
            ahead=Program(ahead, [self.y, *self.etas]),
            gathered=["y" in node.inputs for node in ahead],
            rows=Program(outputs, [*static, *ahead, *self.etas]),
            pairs=pairs,
            pearson=pearson,
        )


def _log_likelihood(family: Family, data: dict[str, Node], arguments: dict[str, Any]) -> Any:
    """A row's log-density, or the log-probability of its interval; given that it exceeded its time of entry."""
    value = _trace(family, data["y"], arguments)
    if LOW in data:
        low, high = data[LOW], data[HIGH]
        value = np.where(low < high, family.log_probability(low, high, arguments), value)
    return value - family.log_probability(data[ENTRY], np.inf, arguments) if ENTRY in data else value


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
        whole = primitive(None, *rules, *[None] * len(family.row_data))(
            lambda y, *values: family.log_density(y, **dict(zip(arguments, values)))
        )
        return whole(y, *arguments.values())


@functools.lru_cache(maxsize=256)
def derive(family: Family, censoring: tuple[str, ...] = ()) -> Derivatives:
    return Derivatives(family, censoring)
