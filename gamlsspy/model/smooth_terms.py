"""A smooth term as written in a formula: bound to its inputs, split by `by=`, and given an identity penalty."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ..design import Block, Columns, LambdaRule, Ridge
from ..formula import ExtrapolationWarning, Special, warn
from ..terms import TERMS, Term
from ..terms.calls import UnknownOption
from ..terms.groups import levels_of, positions

MAX_CURVES = 100
_BLOCK = 32768
#: A value this far outside a training range, as a share of it, is rounding and not extrapolation.
_RANGE_SLACK = 1e-9
Inputs = Mapping[Any, Any]


def term_class(name: str, scope: Mapping[str, Any]) -> type[Term] | None:
    """The term that a function name in a formula stands for, if any. The caller's own come first."""
    own = scope.get(name)
    return own if isinstance(own, type) and issubclass(own, Term) else TERMS.get(name)


@contextmanager
def naming(label: str) -> Iterator[None]:
    try:
        yield
    except UnknownOption:
        raise
    except ValueError as error:
        raise ValueError(f"Cannot use the term {label}: {error}.") from None


@dataclass
class Curve:
    """One curve of a term. Its columns are basis @ matrix: first the unpenalised `names`, then the penalised."""

    label: str
    matrix: np.ndarray
    names: list[str]
    columns: np.ndarray = field(default_factory=lambda: np.zeros(0, dtype=int))  # among the parameter's columns


@dataclass
class SmoothTerm:
    """A `Term` bound to a formula. `keys` and `by` say which of the formula's inputs it reads."""

    label: str
    term: Term
    keys: list[Any]
    by: str | None = None
    by_levels: list[Any] | None = None
    by_centre: float = 0.0
    curves: list[Curve] = field(default_factory=list)

    @classmethod
    def learn(
        cls, special: Special, term: Term, keys: list[Any], inputs: Inputs, weights: np.ndarray | None
    ) -> SmoothTerm:
        smooth = cls(special.label, term, keys, by="by" if "by" in inputs else None)
        with naming(special.label):
            if smooth.by and isinstance(inputs["by"], pd.Categorical):
                smooth.by_levels = levels_of(inputs["by"])
                if len(smooth.by_levels) > MAX_CURVES:
                    raise ValueError(f"by= has {len(smooth.by_levels):,} levels, and the limit is {MAX_CURVES}")
            elif smooth.by and smooth.term.centres_by:
                smooth.by_centre = float(np.average(inputs["by"], weights=weights))
        smooth.curves = smooth._learn_curves(inputs, weights)
        return smooth

    def with_term(self, term: Term, inputs: Inputs, weights: np.ndarray | None) -> SmoothTerm:
        other = SmoothTerm(self.label, term, self.keys, self.by, self.by_levels, self.by_centre)
        other.curves = other._learn_curves(inputs, weights)
        return other

    def check(self, call: Special) -> None:
        """Use a loaded term once, so that a state that makes no sense is found on loading."""
        if {*self.keys, *([] if self.by is None else [self.by])} != set(call.inputs):
            raise ValueError(f"the inputs of {self.label} are not those of its formula")
        if len(self.curves) != (1 if self.by_levels is None else len(self.by_levels)):
            raise ValueError(f"{self.label} has the wrong number of curves")
        ranges = self.term.training_ranges()
        if type(self.term) in TERMS.values() and len(ranges) == len(self.keys) and all(ranges):
            size = self.term.basis(*np.array(ranges, dtype=float)).shape[1]
            if any(curve.matrix.shape != (size, len(curve.columns)) for curve in self.curves):
                raise ValueError(f"the basis of {self.label} does not match its coefficients")

    @property
    def keeps_its_line(self) -> bool:
        """Whether an ordinary term that repeats the curve's line gives way. A constraint is on the whole curve."""
        return self.term.constraints() is not None

    def warn_of_extrapolation(self, inputs: Inputs) -> None:
        for key, limits in zip(self.keys, self.term.training_ranges()):
            if limits and len(x := inputs[key]):
                slack = _RANGE_SLACK * (limits[1] - limits[0])
                if x.min() < limits[0] - slack or x.max() > limits[1] + slack:
                    message = (
                        f"{self.label} is extrapolated outside its training range, {limits[0]:g} to {limits[1]:g}."
                    )
                    warn(message, ExtrapolationWarning)

    def block(self, curve: Curve, columns: Columns, to_natural: np.ndarray) -> Block:
        """The fitter's view of a curve's penalised `columns`. `to_natural` is that of its predictor."""
        limits = self.term.constraints()
        if limits is not None:
            limits = limits @ curve.matrix @ to_natural[curve.columns]
        return Block(columns, Ridge(self.rule(len(curve.names))), limits)

    def rule(self, unpenalised: int) -> LambdaRule:
        term = self.term
        df, max_df = (None if total is None else total - unpenalised for total in (term.df, term.max_df))
        return LambdaRule(term.lam, df, max_df, term.method, term.k)  # type: ignore[arg-type]

    def blocks(self, inputs: Inputs) -> Iterator[tuple[slice, np.ndarray, list[Any]]]:
        """The basis on each block of rows, with each curve's multiplier there."""
        values = [inputs[key] for key in self.keys]
        with naming(self.label):
            by = None if self.by is None else inputs[self.by]
            codes = None if self.by_levels is None else positions(by, self.by_levels)
            if codes is not None and (codes < 0).any():
                raise ValueError(f"the level {np.asarray(by, dtype=object)[codes.argmin()]!r} was not in the fit")
            for start in range(0, len(values[0]), _BLOCK):
                rows = slice(start, start + _BLOCK)
                with np.errstate(all="ignore"):
                    basis = np.asarray(self.term.basis(*(value[rows] for value in values)), dtype=float)
                if not np.isfinite(basis.sum()):
                    raise ValueError("its basis is not finite")
                if codes is not None:
                    yield rows, basis, [codes[rows] == i for i in range(len(self.by_levels or ()))]
                else:
                    yield rows, basis, [None if by is None else by[rows] - self.by_centre]

    def fill(self, inputs: Inputs, x: np.ndarray) -> None:
        """Write each curve's columns into its rows of x."""
        for rows, basis, multipliers in self.blocks(inputs):
            for curve, multiplier in zip(self.curves, multipliers):
                columns = curve.matrix.T @ basis.T
                x[curve.columns, rows] = columns if multiplier is None else columns * multiplier

    def value(self, inputs: Inputs, natural: np.ndarray) -> np.ndarray:
        total = np.zeros(len(inputs[self.keys[0]]))
        for rows, basis, multipliers in self.blocks(inputs):
            for curve, multiplier in zip(self.curves, multipliers):
                values = basis @ (curve.matrix @ natural[curve.columns])
                total[rows] += values if multiplier is None else values * multiplier
        return total

    def _learn_curves(self, inputs: Inputs, weights: np.ndarray | None) -> list[Curve]:
        """Scale the penalised directions to an identity penalty, and clear them of the unpenalised ones."""
        values, vectors = np.linalg.eigh(self.term.penalty())
        named = self.term.unpenalised()
        if named is None:
            named = {f"[{i}]": vector for i, vector in enumerate(vectors.T[values <= 1e-12 * values[-1]])}
        free = np.reshape(list(named.values()), (len(named), len(values))).T
        penalised = vectors[:, len(named) :] / np.sqrt(np.abs(values[len(named) :]))
        labels = [self.label] if self.by_levels is None else [f"{self.label}[{level}]" for level in self.by_levels]
        null = np.linalg.qr(free)[0]
        grams = np.zeros((len(labels), len(named), len(values)))
        if free.size and penalised.size:
            for rows, basis, multipliers in self.blocks(inputs):
                left = (basis @ null).T * (1.0 if weights is None else weights[rows])
                for gram, multiplier in zip(grams, multipliers):
                    gram += (left if multiplier is None else left * multiplier**2) @ basis
        curves = []
        for label, gram in zip(labels, grams):
            overlap = null @ np.linalg.lstsq(gram @ null, gram @ penalised, rcond=1e-10)[0] if gram.any() else 0.0
            curves.append(Curve(label, np.hstack([free, penalised - overlap]), [label + end for end in named]))
        return curves
