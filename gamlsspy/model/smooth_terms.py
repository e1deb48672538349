"""A smooth term as written in a formula: bound to its inputs, split by `by=`, and given diagonal penalties."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd

from ..design import Banded, Block, Columns
from ..formula import MAX_COLUMNS, ExtrapolationWarning, Special, parse_formula, warn
from ..priors import LambdaRule, Ridge
from ..priors.precision import HOLDING
from ..terms import TERMS, Term
from ..terms.base import CONSTANT
from ..terms.calls import UnknownOption
from ..terms.groups import levels_of
from ..terms.labels import known_positions
from ..terms.penalties import diagonalise
from ..threads import THREAD_BLOCK, in_order, slices

MAX_CURVES = 100
#: A basis is evaluated on at most this many rows at a time, and this many entries.
_BLOCK, _BLOCK_CELLS = THREAD_BLOCK, 2**22
#: From this many rows a sparse basis repays the cost of setting it up.
_MANY_ROWS = 5000
#: A value this far outside a training range, as a share of it, is rounding and not extrapolation.
_RANGE_SLACK = 1e-9
#: A term with more inputs than this, such as a lasso, names only the first that is out of range.
_MOST_WARNED = 6
#: The most entries of a basis that are kept between its two uses: 128 MB.
_KEPT_CELLS = 2**24
#: A penalty with under this share of a coefficient's whole penalty does not touch it; the rest is rounding.
_UNTOUCHED = 1e-10
#: The names that always mean a built-in term, even where the caller has imported, say, Python's ``random``.
_RESERVED = ("pb", "pvc", "pbm", "pbc", "cs", "fp", "bfp", "random")
Inputs = Mapping[Any, Any]


class KeptInputs(dict[Any, Any]):
    """Inputs that keep their term's dense basis, by block of rows. Learning and storing it then evaluate it once."""

    def __init__(self, inputs: Inputs) -> None:
        super().__init__(inputs)
        self.bases: dict[int, np.ndarray] = {}


def term_class(name: str, scope: Mapping[str, Any]) -> type[Term] | None:
    """The term that a function name in a formula stands for, if any. The caller's own come first."""
    own = scope.get(name)
    if isinstance(own, type) and issubclass(own, Term):
        return own
    return None if callable(own) and name not in _RESERVED else TERMS.get(name)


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
    """A `Term` bound to a formula. `keys` and `by` say which of the formula's inputs it reads.

    A factor `by` has a curve for each of `by_levels`, or for all but the first. `input_names` goes with `keys`.
    If the fit enlarged the basis, `grown` has the options that give the new one, as in a formula. Under selection, the
    first `selected` of each curve's penalised columns are those that the term leaves free, and have their own lambda.
    """

    label: str
    term: Term
    keys: list[Any]
    by: str | None = None
    by_levels: list[Any] | None = None
    by_centre: float = 0.0
    curves: list[Curve] = field(default_factory=list)
    input_names: list[str] = field(default_factory=list)
    grown: str = ""
    selected: int = 0

    @classmethod
    def learn(
        cls, special: Special, term: Term, keys: list[Any], inputs: Inputs, weights: np.ndarray | None
    ) -> SmoothTerm:
        smooth = cls(special.label, term, keys, by="by" if "by" in inputs else None)
        smooth.input_names = [special.inputs[key] for key in keys]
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
        return replace(self, term=term).relearned(inputs, weights)

    def relearned(self, inputs: Inputs, weights: np.ndarray | None) -> SmoothTerm:
        return replace(self, curves=self._learn_curves(inputs, weights))

    def selecting(self, inputs: Inputs, weights: np.ndarray | None, select: bool) -> SmoothTerm:
        """The term with or without a further penalty, which lets the data shrink it to nothing (Marra and Wood 2011).

        That is for curves whose smoothing the data choose. A constant stays free, unless it multiplies a `by`.
        """
        term, first = self.term, self.curves[0]
        is_free = term.lam is None and term.df is None and term.max_df is None and term.lasso() is None
        select = select and is_free and len(first.names) < first.matrix.shape[1] and not self.keeps_its_line
        if select == bool(self.selected):
            return self
        count = sum(self.is_varying or not name.endswith(CONSTANT) for name in first.names)
        return replace(self, selected=count * select).relearned(inputs, weights)

    def check(self, call: Special) -> None:
        """Use a loaded term once, so that a state that makes no sense is found on loading."""
        if {*self.keys, *([] if self.by is None else [self.by])} != set(call.inputs):
            raise ValueError(f"the inputs of {self.label} are not those of its formula")
        self.input_names = [call.inputs[key] for key in self.keys]
        count = 1 if self.by_levels is None else len(self.by_levels)
        if not max(count - self.term.sums_to_zero, 1) <= len(self.curves) <= count:
            raise ValueError(f"{self.label} has the wrong number of curves")
        if type(self.term) in TERMS.values() and self.term.picture() != "coefficients":
            known = zip_longest(self.keys, self.term.training_levels(), self.term.training_ranges())
            row = [
                pd.Categorical(levels[:1]) if levels else np.array((ends or (0.0,))[:1]) for _, levels, ends in known
            ]
            size = self.term.basis(*row).shape[1]
            if any(curve.matrix.shape != (size, len(curve.columns)) for curve in self.curves):
                raise ValueError(f"the basis of {self.label} does not match its coefficients")

    @property
    def is_varying(self) -> bool:
        """Whether the term is the coefficient of a numeric `by`."""
        return self.by is not None and self.by_levels is None

    @property
    def keeps_its_line(self) -> bool:
        """Whether an ordinary term that repeats the curve's line gives way. A constraint is on the whole curve."""
        return self.term.constraints() is not None

    def warn_of_extrapolation(self, inputs: Inputs, column_range: Callable[[str], str | None]) -> None:
        """An input such as ``age^0.4`` is reported in the units of its column, whose range `column_range` describes."""
        for key, name, limits in zip(self.keys, self.input_names, self.term.training_ranges()):
            if limits and len(x := inputs[key]):
                slack, (low, high) = _RANGE_SLACK * (limits[1] - limits[0]), limits
                if x.min() < low - slack or x.max() > high + slack:
                    root, ends = parse_formula(f"~ {name}").right, f"{low:g} to {high:g}"
                    whose = "its training range" if len(self.keys) == 1 else f"the training range of {name}"
                    columns = {node.value: column_range(node.value) for node in root.walk() if node.kind == "name"}
                    if root.kind != "name" and len(known := [(c, text) for c, text in columns.items() if text]) == 1:
                        whose, ends = f"the training range of {known[0][0]}", known[0][1]
                    warn(f"{self.label} is extrapolated outside {whose}, {ends}.", ExtrapolationWarning)
                    if len(self.keys) > _MOST_WARNED:
                        return

    def block(self, curve: Curve, columns: Columns, to_natural: np.ndarray) -> Block:
        """The fitter's view of a curve's penalised `columns`. `to_natural` is that of its predictor."""
        limits = self.term.constraints()
        if limits is not None:
            limits = limits @ curve.matrix @ to_natural[curve.columns]
        return Block(columns, self.precision(curve), limits)

    def precision(self, curve: Curve) -> Ridge:
        """The penalty on a curve's penalised columns, and how its lambdas are set."""
        term = self.term
        free = len(curve.names) + (term.sums_to_zero and not self.is_varying and CONSTANT in (term.unpenalised() or ()))
        df, max_df = (None if total is None else total - free for total in (term.df, term.max_df))
        lam = np.array(term.lam, dtype=float) if isinstance(term.lam, list) else term.lam and min(term.lam, HOLDING)
        rule = LambdaRule(lam, df, max_df, term.method, term.k)
        if term.lasso() is not None or len(penalties := term.penalties()) + self.selected == 1:
            return Ridge(rule, is_lasso=term.lasso() is not None, alpha=term.alpha, link=term.id)
        columns = curve.matrix[:, len(curve.names) :]
        shapes = np.array([((penalty @ columns) * columns).sum(axis=0) for penalty in penalties])
        shapes = np.where(shapes > _UNTOUCHED * shapes.sum(axis=0), shapes, 0.0)
        if self.selected:
            is_line = np.arange(shapes.shape[1]) < self.selected
            shapes = np.vstack([shapes * ~is_line, is_line])
        return Ridge(rule, shapes, link=term.id, may_vanish=bool(self.selected))

    def by_rows(self, inputs: Inputs) -> tuple[np.ndarray | None, np.ndarray | None]:
        """Each row's curve (-1 for none) if `by` is a factor, and its multiplier if `by` is a number."""
        if self.by_levels is None:
            return None, None if self.by is None else inputs[self.by] - self.by_centre
        with naming(self.label):
            return known_positions(inputs[self.by], self.by_levels) - (len(self.by_levels) - len(self.curves)), None

    def blocks(self, inputs: Inputs, sparse: bool = False) -> Iterator[tuple[slice, Any, list[Any]]]:
        """The basis on each block of rows, with each curve's multiplier there. It is dense unless `sparse`."""
        return map(*self.block_maker(inputs, sparse))

    def block_maker(self, inputs: Inputs, sparse: bool) -> tuple[Callable[[slice], Any], list[slice]]:
        """The function that gives one of those, and the blocks of rows."""
        values, (codes, by) = [inputs[key] for key in self.keys], self.by_rows(inputs)
        count, size = len(values[0]), len(self.curves[0].matrix)
        kept = inputs.bases if isinstance(inputs, KeptInputs) and count * size <= _KEPT_CELLS else None

        def on(rows: slice) -> Any:
            if kept is None or (basis := kept.get(rows.start)) is None:
                basis = self._basis([value[rows] for value in values], sparse)
            if kept is not None and isinstance(basis, np.ndarray):
                kept[rows.start] = basis
            if codes is not None:
                return (rows, basis, [codes[rows] == i for i in range(len(self.curves))])
            return (rows, basis, [None if by is None else by[rows]])

        return on, slices(0, count, min(_BLOCK, _BLOCK_CELLS // size))

    def _basis(self, values: list[Any], sparse: bool) -> Any:
        with naming(self.label), np.errstate(all="ignore"):
            if sparse and len(values[0]) >= _MANY_ROWS and (banded := self.term.banded(*values)):
                entries = banded[1]
                basis = Banded.of(*banded, len(self.curves[0].matrix)).matrix(slice(None), transposed=False)
            else:
                basis = entries = np.asarray(self.term.basis(*values), dtype=float)
            if not np.isfinite(entries.sum()):
                raise ValueError("its basis is not finite")
        return basis

    def fill(self, inputs: Inputs, x: np.ndarray) -> None:
        """Write each curve's columns into its rows of x."""
        for rows, basis, multipliers in self.blocks(inputs):
            for curve, multiplier in zip(self.curves, multipliers):
                columns = curve.matrix.T @ basis.T
                x[curve.columns, rows] = columns if multiplier is None else columns * multiplier

    def value(self, inputs: Inputs, natural: np.ndarray) -> np.ndarray:
        total = np.zeros(len(inputs[self.keys[0]]))
        for rows, basis, multipliers in self.blocks(inputs, sparse=True):
            for curve, multiplier in zip(self.curves, multipliers):
                values = basis @ (curve.matrix @ natural[curve.columns])
                total[rows] += values if multiplier is None else values * multiplier
        return total

    def _learn_curves(self, inputs: Inputs, weights: np.ndarray | None) -> list[Curve]:
        """Make the penalties diagonal, clear the penalised columns of the unpenalised ones, and centre if asked."""
        labels = [self.label] if self.by_levels is None else [f"{self.label}[{level}]" for level in self.by_levels]
        if self.term.sums_to_zero and self.by_levels is not None and inputs[self.by].ordered:
            labels = labels[1:]
        with naming(self.label), np.errstate(all="ignore"):
            if not labels:
                raise ValueError("an ordered by= needs at least 2 levels")
            size = np.shape(self.term.basis(*(inputs[key][:1] for key in self.keys)))[1]
            if size * len(labels) > MAX_COLUMNS:
                raise ValueError(f"it has {size * len(labels):,} columns, and the limit is {MAX_COLUMNS:,}")
            form = diagonalise(self.term)
        centred = bool(self.term.sums_to_zero and CONSTANT in form.names and not self.is_varying)
        curves = [
            Curve(label, np.hstack([form.free, form.penalised]), [label + e for e in form.names]) for label in labels
        ]
        if not (centred or (form.free.size and form.penalised.size)):
            return curves
        null = np.linalg.qr(form.free)[0]
        weights = np.ones(len(inputs[self.keys[0]])) if weights is None else weights

        def products(rows: slice, basis: Any, multipliers: list[Any]) -> np.ndarray:
            """The basis times the weights, if it is to be centred; then times each curve's unpenalised columns."""
            free, transposed = [basis @ column * weights[rows] for column in null.T], basis.T
            vectors = [own if by is None else own * by**2 for by in multipliers for own in free]
            return np.array([transposed @ vector for vector in [weights[rows]] * centred + vectors])

        block, ranges = replace(self, curves=curves).block_maker(inputs, sparse=True)
        shared = len(weights) if type(self.term) in TERMS.values() else 0  # a user's term need not be safe for threads
        sums = sum(in_order(lambda rows: products(*block(rows)), ranges, shared), np.zeros(()))
        totals, grams = sums[0], sums[centred:].reshape(len(labels), len(form.names), size)
        for curve, gram in zip(curves, grams):
            if form.penalised.size and not self.selected:  # with a penalty on both, this would change the model
                overlap = np.linalg.lstsq(gram @ null, gram @ form.penalised, rcond=1e-10)[0]
                curve.matrix[:, len(form.names) :] -= null @ overlap
            if centred:
                constant = form.names.index(CONSTANT)
                curve.matrix -= np.outer(form.free[:, constant], totals @ curve.matrix / weights.sum())
                curve.matrix = np.delete(curve.matrix, constant, axis=1)
                del curve.names[constant]
            if self.selected:
                _select(curve, self.selected, null @ gram / weights.sum())
        return curves


def _select(curve: Curve, count: int, products: np.ndarray) -> None:
    """Hand the last `count` of a curve's unpenalised columns to a penalty, made orthonormal with any constant first.

    `products` gives the mean product over the rows of any two unpenalised functions, from their coefficients.
    """
    order = np.argsort([not name.endswith(CONSTANT) for name in curve.names], kind="stable")
    free, kept = curve.matrix[:, order], len(order) - count
    gram = free.T @ products @ free
    root = np.linalg.cholesky(gram + np.diag(_UNTOUCHED * gram.diagonal() + (gram.diagonal() <= 0)))
    curve.matrix[:, : len(order)] = np.hstack([free[:, :kept], np.linalg.solve(root, free.T).T[:, kept:]])
    curve.names = [curve.names[i] for i in order[:kept]]
