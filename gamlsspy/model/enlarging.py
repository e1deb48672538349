"""Enlarging a basis of default size that cannot follow its curve.

Where a basis is too small, neighbouring rows' scores are alike. Testing for that costs a tenth of a small fit, and
less of a large one. Only a term that fails is fitted again, with more functions, and the larger basis is kept if AIC
clearly prefers it.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import chdtrc

from .. import fitting
from ..design import Key
from ..fitting import Control
from ..likelihood import Likelihood
from ..terms import TERMS
from .binding import learn_terms
from .predictor import Predictor
from .smooth_terms import SmoothTerm
from .structure import Trial
from .training import TrainingData
from .widening import widening

#: The level of the test at each size of cell. A false alarm costs a few fits, so it must be rare.
_LEVEL = 1e-3
#: The rows are cut into from 2^3 to about 2^8 cells.
_COARSEST, _FINEST = 3, 8
#: The test takes this many rows, or this share of them if that is more. A misfit of 0.1 sd is then seldom missed.
_ROWS, _SHARE = 8192, 16
#: A model that is this much worse in AIC has next to no support (Burnham and Anderson 2002).
_CLEARLY = 10.0
#: A term grows to this many coefficients at most, beyond which a fit is slow; and to one for this many observations.
_MOST, _OBSERVATIONS_EACH = 300, 3
#: A surface's columns are dense, so it grows to no more entries than these: 400 MB.
_MOST_ENTRIES = 50_000_000


@np.errstate(all="ignore")
def with_enough_functions(training: TrainingData, control: Control, trial: Trial) -> Trial:
    """The fit, or a better one with larger bases. The location goes first, since its misfit disturbs the rest."""
    tried = set[tuple[str, int]]()
    while trial.optimum.certified and (found := next(_too_small(training, trial, tried), None)):
        name, j, size = found
        rivals = list(_larger(training, replace(control, report=None), trial, name, j, size))
        if rivals and _aic(best := min(rivals, key=_aic)) < _aic(trial) - _CLEARLY:
            trial = best
        else:
            tried.add((name, j))
    return trial


def _may_grow(smooth: SmoothTerm, options: dict[Any, Any], predictor: Predictor) -> bool:
    term = smooth.term
    if term.id and any(other.term.id == term.id and other is not smooth for other in predictor.smooths):
        return False  # they share one basis
    is_chosen = term.lam is None and term.df is None and term.max_df is None and term.method in ("ML", "REML")
    is_default = term.size_options and not options.keys() & set(term.size_options)
    return bool(is_chosen and is_default and type(term) in TERMS.values() and not any(term.training_levels()))


def _too_small(training: TrainingData, trial: Trial, tried: set[tuple[str, int]]) -> Iterator[tuple[str, int, int]]:
    """Each term that fails the test: its parameter, its position, and the size that it needs.

    A shape is left alone. Fine detail there rests on a few rows, and can send outer centiles far beyond the data.
    """
    likelihood, observations = trial.likelihood, trial.likelihood.observations
    roles = dict(zip(likelihood.family.parameter_names, likelihood.roles))
    places = {
        name: found
        for name, predictor in trial.predictors.items()
        if roles[name] != "shape"
        and (
            found := [
                j
                for j, (term, call) in enumerate(zip(predictor.terms, predictor.design.specials))
                if isinstance(term, SmoothTerm) and (name, j) not in tried and _may_grow(term, call.options, predictor)
            ]
        )
    }
    if not places:
        return
    count, active = len(observations), tuple(map(likelihood.family.parameter_names.index, places))
    size = max(_ROWS, count // _SHARE)
    rows: Any = slice(None)
    if count > size and not observations.series:
        # One from each run of rows, at random, since their order may repeat a pattern.
        rows = np.arange(size) * count // size + np.random.default_rng(0).integers(count // size, size=size)
    program, etas = likelihood.program(active, "none"), trial.all_etas
    outputs = likelihood.outputs(
        program, likelihood.prepare(program, etas), [e[rows] if e.ndim else e for e in etas], rows
    )
    if observations.series and trial.optimum.correlation is not None:  # neighbours are then alike without any misfit
        whitening, size = observations.series.whitening(trial.optimum.correlation[0]), count
        outputs = [whitening.times(np.broadcast_to(own, count)) for own in outputs]
    weights = None if observations.weights is None else observations.weights[rows]
    for (name, own), k, score in zip(places.items(), active, outputs[1:]):
        predictor = trial.predictors[name]
        blocks = {label: j for j, label in predictor.penalised_blocks.items()}
        for j in own:
            smooth, inputs = predictor.terms[j], training.frame.special_inputs(predictor.design)[j]
            assert isinstance(smooth, SmoothTerm)
            spent = sum(len(c.names) + trial.optimum.edf.get((k, blocks.get(c.label, 0)), 0.0) for c in smooth.curves)
            codes, by = smooth.by_rows({key: column[rows] for key, column in inputs.items()})
            u = score if by is None else score * by
            u, copies = (u * weights, None) if observations.sampling else (u, weights)
            cells, bits = _cells([inputs[key][rows] for key in smooth.keys], copies)
            if codes is not None:
                u, cells = u * (codes >= 0), cells + (np.maximum(codes, 0) << bits)
            if needed := _alike_within(cells, len(smooth.curves), bits, u, copies, spent * min(size / count, 1)):
                yield name, j, 2 * max(needed, len(smooth.curves[0].matrix))


def _cells(columns: list[np.ndarray], copies: np.ndarray | None) -> tuple[np.ndarray, int]:
    """Each row's cell among 2^bits, and the bits. Cells 2i and 2i + 1 are the halves of a cell, and so on upward.

    Each cut is at a quantile of one of the columns, which take turns.
    """
    count, each = len(columns), -(-_FINEST // len(columns))
    steps, cells = np.arange(2**each), np.zeros(len(columns[0]), dtype=np.intp)
    woven = steps if count == 1 else sum((steps >> bit & 1) << bit * count for bit in range(each))
    for i, x in enumerate(columns):
        ranks = x.argsort()
        before = np.arange(len(x) + 1) if copies is None else np.append(0, copies[ranks].cumsum())
        x, share = x[ranks], (before[:-1] * (2**each / before[-1])).astype(np.intp)
        share[1:] *= x[1:] > x[:-1]  # ties stay together
        cells[ranks] += np.take(woven, np.maximum.accumulate(share), mode="clip") << i
    return cells, each * count


def _alike_within(
    cells: np.ndarray, curves: int, bits: int, u: np.ndarray, copies: np.ndarray | None, spent: float
) -> int:
    """The number of cells a curve at which the scores u are most clearly alike within them; 0 if they never are.

    The statistic sums u_i u_j over the pairs within each cell, and is measured against the squares of those products.
    So it does not take outliers or overdispersion for a misfit. The fit lowers it by about the df that it has `spent`.
    """
    u, weight = u / np.sqrt(u @ u), 1.0 if copies is None else copies
    squares = u * u * weight
    totals = np.zeros((2, (curves << bits) + 1))
    totals[:, 1:] = np.cumsum([np.bincount(cells, part, curves << bits) for part in (u * weight, squares)], axis=1)
    total, sums = totals[1, -1], []
    for level in range(_COARSEST, bits + 1):
        ends = totals[:, :: 1 << bits - level]
        cut = ends[:, 1:] - ends[:, :-1]
        sums.append(np.vecdot(cut, cut))
    first, second = np.transpose(sums)
    pairs = 1 - squares @ (u * u) / second  # the share of `second` that is not from a row paired with itself
    df = pairs * total**2 / second  # of the chi-square that matches
    statistic = (first / total - 1) * total**2 / second + np.minimum(spent * pairs, df)
    clear = (df > 1) & (chdtrc(df, df + statistic) < _LEVEL)  # cells of one row have no pairs, and so no df
    return 1 << _COARSEST + int(np.where(clear, statistic / np.sqrt(df), 0).argmax()) if clear.any() else 0


def _larger(training: TrainingData, control: Control, trial: Trial, name: str, j: int, size: int) -> Iterator[Trial]:
    """The fits that converge with each of the larger bases that one term offers."""
    values = training.values(predictor := trial.predictors[name])
    inputs = values.specials[j]
    smooth, call = predictor.terms[j], predictor.design.specials[j]
    assert isinstance(smooth, SmoothTerm)
    size = min(size, min(_MOST, training.observations.nobs // _OBSERVATIONS_EACH) // len(smooth.curves))
    if len(smooth.keys) > 1:
        size = min(size, _MOST_ENTRIES // len(training.observations))
    k = trial.likelihood.family.parameter_names.index(name)
    information = trial.likelihood.evaluate(trial.optimum.coefs, (k,), "scoring").spread[k]
    for options in smooth.term.enlargements(size, [len(np.unique(inputs[key])) for key in smooth.keys]):
        words = ", ".join(f"{option}={_written(value)}" for option, value in options.items() if value is not None)
        if words == smooth.grown:
            continue
        special, own = replace(call, options=call.options | options), replace(values, specials=[inputs])
        (other,), _ = learn_terms([special], own, training.frame, training.choice.expands, {})
        assert isinstance(other, SmoothTerm)
        other = other.selecting(inputs, training.frame.weights, control.select)
        terms = [*predictor.terms[:j], replace(other, grown=words), *predictor.terms[j + 1 :]]
        larger, columns = Predictor.assemble(predictor.design, terms, values, training.frame.weights)
        likelihood, thetas = trial.likelihood_with(name, columns), trial.thetas_for(name, larger)
        for i, label in larger.penalised_blocks.items():
            if any(label == curve.label for curve in other.curves):
                thetas[k, i] = information * _half_free(likelihood, (k, i))
        optimum = fitting.fit(likelihood, control, trial.start(), thetas)
        if optimum.certified:
            yield Trial(trial.predictors | {name: larger}, likelihood, optimum)


def _half_free(likelihood: Likelihood, key: Key) -> np.ndarray:
    """The lambdas that leave half of a block's directions free, at unit information.

    From a smoother start, a curve with many cycles would settle on the criterion's other maximum, a straight line.
    """
    precision, where = likelihood.layout.precisions[key]
    mass, shapes = likelihood.mass[where], getattr(precision, "shapes", None)
    return np.array(
        [np.median((mass / own)[own > 0]) for own in (np.ones((1, len(mass))) if shapes is None else shapes)]
    )


def _written(value: Any) -> str:
    """An option's value as in a formula."""
    if isinstance(value, list):
        return f"c({', '.join(map(_written, value))})"
    return str(value).upper() if isinstance(value, bool) else repr(value)


def _aic(trial: Trial) -> float:
    """Up to a constant, and with sampling weights on the scale of the effective sample."""
    optimum, layout, unit = trial.optimum, trial.likelihood.layout, trial.likelihood.observations.weight_unit
    covariance = optimum.covariance.block(*[slice(0, layout.fixed)] * 2)
    extra = widening(layout, optimum, covariance * unit, [unit] * len(trial.likelihood.roles))[1]
    deviance = optimum.marginal.deviance if optimum.marginal and optimum.marginal.method else optimum.deviance
    return optimum.score - deviance + deviance / unit + 2 * extra
