"""One unpenalised design fitted to many responses at once, with the outcomes along the first axis of every array.

It follows the ordinary fitter's `rules` along the well-behaved path only. An outcome that it cannot certify goes to
the ordinary fitter.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..families.derived.mixtures import mixture_of
from ..likelihood import Curvature, Likelihood, eta_bounds
from . import tolerances as tol
from .control import Control
from .diagnose import FAR, is_certified
from .inner.line_search import halve, rounding
from .rs import rules
from .starts.default import mean_offset

#: The most entries in the table of products of pairs of columns, which turns all Hessians into one matrix product.
_MAX_PRODUCTS = 20_000_000
#: Newton steps here have no trust region, so they go at most this far on a log or logit scale.
_LONGEST_NEWTON_STEP = 1.5

#: A kind of pass: the parameters that it differentiates in, and its curvature.
Kind = tuple[tuple[int, ...], Curvature]


@dataclass
class BatchOptimum:
    """One row an outcome. The rest means nothing where `certified` is false."""

    coefs: np.ndarray
    covariance: np.ndarray
    deviance: np.ndarray
    certified: np.ndarray


def can_batch(template: Likelihood) -> bool:
    layout = template.layout
    return (
        not (layout.precisions or template.derivatives.has_cusp or template.family.restarts)
        and all(template.predictors[k].intercept for k in template.free)
        and not (template.observations.sampling or template.observations.censoring or mixture_of(template.family))
        and layout.size**2 * len(template.observations) <= _MAX_PRODUCTS
    )


class Batch:
    """`template` gives the family and columns. A missing response has weight zero and any valid value."""

    def __init__(self, template: Likelihood, y: np.ndarray, weights: np.ndarray) -> None:
        self.template, self.y, self.weights = template, y, weights
        self.layout, self.free = template.layout, template.free
        self.x = {k: template.predictors[k].fixed_array() for k in self.free}
        self.unweighted, self.total_weight = bool((weights == 1).all()), weights.sum(axis=1)
        self.coefs = np.zeros((len(y), self.layout.size))
        self.deviance = np.full(len(y), np.inf)
        self._static: dict[int, np.ndarray] = {}
        self._products: dict[tuple[int, int], np.ndarray] = {}
        #: For each kind of pass, the outcomes that have had it at their present coefficients, and what it found.
        self._passes: dict[Kind, tuple[np.ndarray, np.ndarray, np.ndarray]] = {}

    def _start(self) -> None:
        """The family's start values. An outcome whose link cannot reach them is left to the ordinary fitter."""
        family, row_data, starts = self.template.family, self.template.observations.row_data.values(), []
        for y, weights in zip(self.y, self.weights):
            rows = slice(None) if self.unweighted else weights > 0
            starts.append(family.start(y[rows], weights[rows], *(column[rows] for column in row_data)))
        for k, ((name, link), (low, high)) in enumerate(zip(family.links.items(), eta_bounds(family))):
            if k in self.free:
                etas = link.link(np.array([own[name] for own in starts]))
                etas = np.where((low < etas) & (etas < high), etas, np.nan)
                self.coefs[:, self.layout.columns[k].start] = etas - mean_offset(self.template, k)

    def fit(self, control: Control) -> BatchOptimum:
        template = self.template
        newton: Kind = self.free, "observed"
        self._start()
        origin = self.coefs.copy()
        whole_rs = rules.runs_rs_to_the_end(template)
        self._cycles(control, whole_rs)

        covariance = np.full((len(self.y), self.layout.size, self.layout.size), np.nan)
        certified = np.zeros(len(self.y), dtype=bool)
        ids = np.flatnonzero(np.isfinite(self.deviance))
        pure = template.pure[self.layout.owner]
        for count in range(tol.MAX_TRIES):
            if not len(ids):
                break
            step, gain, inverse, definite = self._model(ids, newton)
            variance = inverse.diagonal(axis1=1, axis2=2)[:, pure].sum(axis=1)
            done = gain < tol.TIGHT
            if whole_rs and not count:
                done |= ~rules.needs_newton(gain, variance * self.y.shape[1], control)
            covariance[ids[done]] = inverse[done]
            noise = rounding(self.deviance[ids], self.total_weight[ids])
            doubtful = variance * self.y.shape[1] > tol.UNCERTAIN
            ordinary = ~doubtful | (
                (np.abs(step[:, pure]).max(axis=1, initial=0) < tol.TIGHT**0.5 * 10) & (variance < tol.UNCERTAIN)
            )
            certified[ids] = done & ordinary & is_certified(np.where(definite, gain, np.inf), noise, control)
            ids = ids[~done][self._advance(ids[~done], self.free, step[~done], gain[~done], newton) > 0]
        certified &= np.abs(self.coefs - origin)[:, pure].max(axis=1, initial=0) < FAR
        return BatchOptimum(self.coefs, covariance, self.deviance, certified)

    def _cycles(self, control: Control, whole_rs: bool) -> None:
        """RS to the end, or a rough warm-up of location and scale."""
        visit = self.free if whole_rs else rules.warmed_parameters(self.template)
        inner = np.where(whole_rs, rules.INNER_TOLERANCE, tol.NEAR * self.total_weight)
        last = np.full(len(self.y), np.inf)
        kinds: list[Kind] = [((k,), "scoring") for k in visit]
        ids = np.arange(len(self.y))
        self._try(ids, self.coefs, kinds[0], self.deviance)
        ids = ids[np.isfinite(self.deviance)]
        for _ in range(control.n_cyc if whole_rs else rules.WARM_UP_CYCLES):
            before = self.deviance[ids]
            for kind, following in zip(kinds, kinds[1:] + kinds):
                self._visit(ids, kind, following, inner, rules.INNER_STEPS if whole_rs else 2 * rules.WARM_UP_CYCLES)
            fall = before - self.deviance[ids]
            going = (
                rules.rs_goes_on(fall, last[ids], control)
                if whole_rs
                else fall > 10 * tol.NEAR * self.total_weight[ids]
            )
            last[ids] = fall
            if not len(ids := ids[going]):
                break

    def _visit(self, ids: np.ndarray, kind: Kind, following: Kind, tolerance: np.ndarray, steps: int) -> None:
        """Take scoring steps in one parameter, until they barely move the deviance."""
        k = kind[0][0]
        is_exact, is_scale = rules.is_least_squares(self.template, k), rules.is_log_scale(self.template, k)
        for _ in range(1 if is_exact else steps):
            if not len(ids):
                break
            step, gain = self._model(ids, kind)[:2]
            ids, step, gain = (values[gain >= rules.NOTHING] for values in (ids, step, gain))
            if is_scale:
                step = rules.rescaled(step.T, self._passes[kind][1][ids, 0] / self.total_weight[ids]).T
            # The pass that checks most outcomes' last step also prepares the next parameter's first.
            is_last = is_exact or 2 * np.count_nonzero(gain < tolerance[ids]) > len(ids)
            ids = ids[self._advance(ids, (k,), step, gain, following if is_last else kind) >= tolerance[ids]]

    def _try(self, ids: np.ndarray, coefs: np.ndarray, kind: Kind, acceptable: Any) -> np.ndarray:
        """Move to these coefficients if the deviance is acceptable there, and keep the derivatives. Returns where."""
        deviance, gradient, hessian = self._evaluate(ids, coefs, *kind)
        if kind not in self._passes:
            count, size = len(self.y), gradient.shape[1]
            self._passes[kind] = np.zeros(count, dtype=bool), np.zeros((count, size)), np.zeros((count, size, size))
        moved = ids[better := deviance <= acceptable]
        hessian[~np.isfinite(deviance + gradient.sum(axis=1) + hessian.sum(axis=(1, 2)))] = 0.0
        for other, (is_current, _, _) in self._passes.items():
            is_current[moved] = other == kind
        self._passes[kind][1][moved], self._passes[kind][2][moved] = gradient[better], hessian[better]
        self.coefs[moved], self.deviance[moved] = coefs[better], deviance[better]
        return better

    def _model(self, ids: np.ndarray, kind: Kind) -> tuple[np.ndarray, ...]:
        """Each outcome's step, its gain, the inverse curvature, and whether that is safely positive definite."""
        if len(stale := ids[~self._passes[kind][0][ids]] if kind in self._passes else ids):
            self._try(stale, self.coefs[stale], kind, np.inf)
        gradient, hessian = (values[ids] for values in self._passes[kind][1:])
        scale = np.sqrt(np.abs(hessian.diagonal(axis1=1, axis2=2)) + 1e-300)
        scales = scale[:, :, None] * scale[:, None, :]
        values, vectors = np.linalg.eigh(hessian / scales)
        inverse = (vectors / np.maximum(np.abs(values), 1e-12)[:, None, :]) @ vectors.swapaxes(1, 2) / scales
        step = np.einsum("mab,mb->ma", inverse, gradient)
        return step, (step * gradient).sum(axis=1), inverse, values[:, 0] > tol.FLAT

    def _advance(
        self, ids: np.ndarray, active: tuple[int, ...], step: np.ndarray, gain: np.ndarray, kind: Kind
    ) -> np.ndarray:
        """Take each step, halved until a pass of this `kind` shows that it helps. Returns the fall in deviance."""
        moves = np.zeros((len(ids), self.layout.size))
        moves[:, self.layout.columns[active[0]].start : self.layout.columns[active[-1]].stop] = step
        on_logs = np.array(self.template.unitless)[self.layout.owner]
        longest = tol.LONGEST_STEP if len(active) == 1 else _LONGEST_NEWTON_STEP
        moves /= np.maximum(np.linalg.norm(moves[:, on_logs], axis=1) / longest, 1)[:, None]
        before = self.deviance[ids]
        acceptable = before + rounding(before, self.total_weight[ids])

        def attempt(share: float, waiting: np.ndarray) -> np.ndarray:
            tried = np.flatnonzero(waiting)
            trial = self.coefs[ids[tried]] + share * moves[tried]
            waiting[tried] = ~self._try(ids[tried], trial, kind, acceptable[tried])
            return waiting

        if len(ids):
            halve(attempt, gain)
        return before - self.deviance[ids]

    def _evaluate(
        self, ids: np.ndarray, coefs: np.ndarray, active: tuple[int, ...], curvature: Curvature
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        template, predictors = self.template, self.template.predictors
        program = template.derivatives.program(active, curvature, (False,) * len(predictors), False)
        if any(node.id not in self._static for node in program.static):
            columns = template.observations.with_response(self.y).columns
            for node, values in zip(program.static, program.once.run(list(columns.values()))):
                self._static.setdefault(node.id, np.broadcast_to(values, self.y.shape))
        chosen = slice(None) if len(ids) == len(self.y) else ids
        etas = []
        for k, predictor in enumerate(predictors):
            own = coefs[:, self.layout.columns[k]] if k in self.free else np.zeros((len(ids), 1))
            eta = own if predictor.is_scalar or k not in self.free else own @ self.x[k]
            etas.append(eta + predictor.offset if np.ndim(predictor.offset) or predictor.offset else eta)
        outputs = program.rows.run([*(self._static[node.id][chosen] for node in program.static), *etas])
        if not self.unweighted:
            weights = self.weights[chosen]
            outputs = [values * weights for values in outputs]
        deviance, outputs = -2 * np.broadcast_to(outputs[0], (len(ids), self.y.shape[1])).sum(axis=1), outputs[1:]
        deviance[~np.isfinite(deviance)] = np.inf
        for k, (low, high) in template.bounds.items():
            deviance[(etas[k].min(axis=1) <= low) | (etas[k].max(axis=1) >= high)] = np.inf

        layout = template.layout_of(active)
        gradient, hessian = np.empty((len(ids), layout.size)), np.zeros((len(ids), layout.size, layout.size))
        for k, score in zip(active, outputs):
            gradient[:, layout.columns[k]] = _summed(score, self.x[k].T)
        for (k, m), weight in zip(program.pairs, outputs[len(active) :]):
            left, right = self.x[k], self.x[m]
            if (k, m) not in self._products:
                self._products[k, m] = (left[:, None] * right[None]).reshape(-1, left.shape[1]).T
            block = _summed(weight, self._products[k, m]).reshape(-1, len(left), len(right))
            hessian[:, layout.columns[k], layout.columns[m]] = block
            hessian[:, layout.columns[m], layout.columns[k]] = block.swapaxes(1, 2)
        return deviance, gradient, hessian


def _summed(values: Any, columns: np.ndarray) -> np.ndarray:
    """Each outcome's values times some columns, summed over the rows. The values may be the same on all."""
    values = np.atleast_2d(values)
    return values @ columns if values.shape[1] == len(columns) else values * columns.sum(axis=0)
