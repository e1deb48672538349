"""One unpenalised design fitted to many responses at once, with the outcomes along the first axis of every array.

It follows the ordinary fitter's `rules` along the well-behaved path only. An outcome that it cannot certify goes to
the ordinary fitter.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..families.mixtures import mixture_of
from ..likelihood import Curvature, Likelihood
from . import rules
from . import tolerances as tol
from .control import Control
from .start import default_etas, mean_offset

#: The most entries in the table of products of pairs of columns, which turns all Hessians into one matrix product.
_MAX_PRODUCTS = 20_000_000
#: A well-behaved outcome needs a handful of Newton steps. One that needs more is left to the ordinary fitter.
_MAX_STEPS = 25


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

    def fit(self, control: Control) -> BatchOptimum:
        template, everyone = self.template, np.arange(len(self.y))
        for i, (y, weights) in enumerate(zip(self.y, self.weights)):
            own = template.observations.with_response(y).weighted(weights)
            for k, eta in default_etas(
                template.family, self.free, own if self.unweighted else own.take(weights > 0)
            ).items():
                self.coefs[i, self.layout.columns[k].start] = eta - mean_offset(template, k)
        origin = self.coefs.copy()
        self.deviance = self._evaluate(everyone, self.coefs, (), "none")[0]
        whole_rs = rules.runs_rs_to_the_end(template)
        self._cycles(np.flatnonzero(np.isfinite(self.deviance)), control, whole_rs)

        covariance = np.full((len(self.y), self.layout.size, self.layout.size), np.nan)
        certified = np.zeros(len(self.y), dtype=bool)
        ids = np.flatnonzero(np.isfinite(self.deviance))
        pure = template.pure[self.layout.owner]
        for count in range(_MAX_STEPS):
            if not len(ids):
                break
            step, gain, inverse, definite = self._model(ids, self.free, "observed")
            variance = inverse.diagonal(axis1=1, axis2=2)[:, pure].sum(axis=1)
            done = gain < tol.TIGHT
            if whole_rs and not count:
                done |= ~rules.needs_newton(gain, variance * self.y.shape[1], control)
            covariance[ids[done]] = inverse[done]
            noise = rules.rounding(self.deviance[ids], self.total_weight[ids])
            doubtful = variance * self.y.shape[1] > tol.UNCERTAIN
            ordinary = ~doubtful | (
                (np.abs(step[:, pure]).max(axis=1, initial=0) < tol.VANISHED) & (variance < tol.UNCERTAIN)
            )
            certified[ids] = done & ordinary & rules.is_certified(np.where(definite, gain, np.inf), noise, control)
            ids = ids[~done][self._advance(ids[~done], self.free, step[~done], gain[~done]) > 0]
        certified &= np.abs(self.coefs - origin)[:, pure].max(axis=1, initial=0) < tol.COLLAPSED
        return BatchOptimum(self.coefs, covariance, self.deviance, certified)

    def _cycles(self, ids: np.ndarray, control: Control, whole_rs: bool) -> None:
        """RS to the end, or a rough warm-up of location and scale."""
        visit = self.free if whole_rs else rules.warmed_parameters(self.template)
        inner = np.where(whole_rs, tol.INNER_TOLERANCE, tol.ROUGH * self.total_weight)
        last = np.full(len(self.y), np.inf)
        for _ in range(control.n_cyc if whole_rs else tol.WARM_UP_CYCLES):
            before = self.deviance[ids]
            for k in visit:
                moving = ids
                for _ in range(tol.INNER_STEPS if whole_rs else tol.WARM_UP_STEPS):
                    if len(moving):
                        fall = self._advance(moving, (k,), *self._model(moving, (k,), "scoring")[:2])
                        moving = moving[fall >= inner[moving]]
            fall = before - self.deviance[ids]
            going = (
                rules.rs_goes_on(fall, last[ids], control)
                if whole_rs
                else rules.warm_up_goes_on(fall, self.total_weight[ids])
            )
            last[ids] = fall
            if not len(ids := ids[going]):
                break

    def _model(self, ids: np.ndarray, active: tuple[int, ...], curvature: Curvature) -> tuple[np.ndarray, ...]:
        """Each outcome's step, its gain, the inverse curvature, and whether that is safely positive definite."""
        deviance, gradient, hessian = self._evaluate(ids, self.coefs[ids], active, curvature)
        hessian[~np.isfinite(deviance + gradient.sum(axis=1) + hessian.sum(axis=(1, 2)))] = 0.0
        scale = np.sqrt(np.abs(hessian.diagonal(axis1=1, axis2=2)) + 1e-300)
        scales = scale[:, :, None] * scale[:, None, :]
        values, vectors = np.linalg.eigh(hessian / scales)
        inverse = (vectors / np.maximum(np.abs(values), 1e-12)[:, None, :]) @ vectors.swapaxes(1, 2) / scales
        step = np.einsum("mab,mb->ma", inverse, gradient)
        return step, (step * gradient).sum(axis=1), inverse, values[:, 0] > tol.FLAT

    def _advance(self, ids: np.ndarray, active: tuple[int, ...], step: np.ndarray, gain: np.ndarray) -> np.ndarray:
        """Take each step, halved until it helps, and return the fall in deviance."""
        moves = np.zeros((len(ids), self.layout.size))
        moves[:, np.isin(self.layout.owner, active)] = step
        on_logs = np.array(self.template.unitless)[self.layout.owner]
        longest = tol.LONGEST_SCORING_STEP if len(active) == 1 else tol.LONGEST_UNTRUSTED_STEP
        moves /= np.maximum(np.linalg.norm(moves[:, on_logs], axis=1) / longest, 1)[:, None]
        before = self.deviance[ids]
        acceptable = before + rules.rounding(before, self.total_weight[ids])

        def attempt(share: float, waiting: np.ndarray) -> np.ndarray:
            tried = np.flatnonzero(waiting)
            trial = self.coefs[ids[tried]] + share * moves[tried]
            deviance = self._evaluate(ids[tried], trial, (), "none")[0]
            better = deviance <= acceptable[tried]
            self.coefs[ids[tried[better]]], self.deviance[ids[tried[better]]] = trial[better], deviance[better]
            waiting[tried[better]] = False
            return waiting

        if len(ids):
            rules.halve(attempt, gain)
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
            etas.append(eta + predictor.offset if np.any(predictor.offset) else eta)
        outputs = program.rows.run([*(self._static[node.id][chosen] for node in program.static), *etas])
        if self.unweighted:
            loglik, *outputs = (np.broadcast_to(values, (len(ids), self.y.shape[1])) for values in outputs)
        else:
            weights = self.weights[chosen]
            loglik, *outputs = (values * weights for values in outputs)
        deviance = -2 * loglik.sum(axis=1)
        deviance[~np.isfinite(deviance)] = np.inf
        for k, (low, high) in template.bounds.items():
            deviance[(etas[k].min(axis=1) <= low) | (etas[k].max(axis=1) >= high)] = np.inf

        layout = template.layout_of(active)
        gradient, hessian = np.empty((len(ids), layout.size)), np.zeros((len(ids), layout.size, layout.size))
        for k, score in zip(active, outputs):
            gradient[:, layout.columns[k]] = np.ascontiguousarray(score) @ self.x[k].T
        for (k, m), weight in zip(program.pairs, outputs[len(active) :]):
            left, right = self.x[k], self.x[m]
            if (k, m) not in self._products:
                self._products[k, m] = (left[:, None] * right[None]).reshape(-1, left.shape[1]).T
            block = (np.ascontiguousarray(weight) @ self._products[k, m]).reshape(len(ids), len(left), len(right))
            hessian[:, layout.columns[k], layout.columns[m]] = block
            hessian[:, layout.columns[m], layout.columns[k]] = block.swapaxes(1, 2)
        return deviance, gradient, hessian
