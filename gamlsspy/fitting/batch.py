"""One unpenalised design fitted to many responses at once, with the outcomes along the first axis of every array.

This is the well-behaved path only. An outcome that it cannot certify goes to the ordinary fitter.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .driver import CRAWL, ROUGH, WARM_UP_CYCLES, Control, runs_rs_to_the_end
from .kernel import Curvature
from .likelihood import Likelihood
from .newton import TIGHT
from .rs import INNER_STEPS, INNER_TOLERANCE
from .start import default_etas, mean_offset
from .trouble import UNCERTAIN

#: The most entries in the table of products of pairs of columns, which turns all Hessians into one matrix product.
_MAX_PRODUCTS = 20_000_000


@dataclass
class BatchFit:
    coefs: np.ndarray
    covariance: np.ndarray
    deviance: np.ndarray
    certified: np.ndarray


def can_batch(template: Likelihood) -> bool:
    layout = template.layout
    return (
        not (layout.penalties or template.derivation.has_cusp or template.family.restarts)
        and all(template.predictors[k].intercept for k in template.free)
        and template.weight_unit == 1
        and layout.size**2 * len(template.y) <= _MAX_PRODUCTS
    )


class Batch:
    """`template` gives the family and columns. A missing response has weight zero and any valid value."""

    def __init__(self, template: Likelihood, y: np.ndarray, weights: np.ndarray) -> None:
        self.template, self.y, self.weights = template, y, weights
        self.layout, self.free = template.layout, template.free
        self.unweighted = bool((weights == 1).all())
        self.coefs = np.zeros((len(y), self.layout.size))
        self.deviance = np.full(len(y), np.inf)
        self._static: dict[int, np.ndarray] = {}
        self._products: dict[tuple[int, int], np.ndarray] = {}

    def fit(self, control: Control) -> BatchFit:
        template, everyone = self.template, np.arange(len(self.y))
        for i, (y, weights) in enumerate(zip(self.y, self.weights)):
            used = weights > 0
            bd = None if template.bd is None else template.bd[used]
            for k, eta in default_etas(template.family, self.free, y[used], weights[used], bd).items():
                self.coefs[i, self.layout.columns[k].start] = eta - mean_offset(template, k)
        origin = self.coefs.copy()
        self.deviance = self._evaluate(everyone, self.coefs, (), "none")[0]
        whole_rs = runs_rs_to_the_end(template)
        self._cycles(np.flatnonzero(np.isfinite(self.deviance)), control, whole_rs)

        covariance = np.full((len(self.y), self.layout.size, self.layout.size), np.nan)
        certified = np.zeros(len(self.y), dtype=bool)
        ids, tolerance = np.flatnonzero(np.isfinite(self.deviance)), control.c_crit if whole_rs else TIGHT
        shape = np.array(template.unitless)[self.layout.owner] | (self.layout.owner > 1)
        for _ in range(25):
            if not len(ids):
                break
            step, gain, inverse, definite = self._model(ids, self.free, "observed")
            uncertainty = inverse.diagonal(axis1=1, axis2=2)[:, shape].sum(axis=1) * self.y.shape[1]
            done = (gain < TIGHT) | ((gain < tolerance) & (uncertainty <= UNCERTAIN))
            covariance[ids[done]] = inverse[done]
            settled = np.abs(step[:, shape]).max(axis=1, initial=0) < 1e-3
            certified[ids] = done & definite & ((uncertainty <= UNCERTAIN) | settled) & (uncertainty < 1e6)
            ids, tolerance = ids[~done][self._advance(ids[~done], self.free, step[~done]) > 0], TIGHT
        certified &= np.abs(self.coefs - origin)[:, shape].max(axis=1, initial=0) < 10
        return BatchFit(self.coefs, covariance, self.deviance, certified)

    def _cycles(self, ids: np.ndarray, control: Control, whole_rs: bool) -> None:
        """RS by the ordinary fitter's rules, or a rough warm-up of location and scale."""
        visit = self.free if whole_rs else tuple(k for k in self.free if k < 2)
        rough = ROUGH * self.weights.sum(axis=1).mean()
        last = np.full(len(self.y), np.inf)
        for _ in range(control.n_cyc if whole_rs else WARM_UP_CYCLES):
            before = self.deviance[ids]
            for k in visit:
                moving = ids
                for _ in range(INNER_STEPS):
                    if len(moving):
                        fall = self._advance(moving, (k,), self._model(moving, (k,), "scoring")[0])
                        moving = moving[fall >= (INNER_TOLERANCE if whole_rs else rough)]
            fall = before - self.deviance[ids]
            going = (fall >= control.c_crit) & (fall <= CRAWL * last[ids]) if whole_rs else fall > 10 * rough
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
        return step, (step * gradient).sum(axis=1), inverse, values[:, 0] > 1e-7

    def _advance(self, ids: np.ndarray, active: tuple[int, ...], step: np.ndarray) -> np.ndarray:
        """Take each step, halved until it helps, and return the fall in deviance."""
        moves = np.zeros((len(ids), self.layout.size))
        moves[:, np.isin(self.layout.owner, active)] = step
        on_logs = np.array(self.template.unitless)[self.layout.owner]
        moves /= np.maximum(np.linalg.norm(moves[:, on_logs], axis=1) / (5 if len(active) == 1 else 1.5), 1)[:, None]
        before, waiting = self.deviance[ids], np.arange(len(ids))
        for _ in range(12):
            if not len(waiting):
                break
            trial = self.coefs[ids[waiting]] + moves[waiting]
            deviance = self._evaluate(ids[waiting], trial, (), "none")[0]
            better = deviance <= before[waiting] + 1e-14 * np.abs(before[waiting])
            self.coefs[ids[waiting[better]]], self.deviance[ids[waiting[better]]] = trial[better], deviance[better]
            waiting, moves = waiting[~better], moves / 2
        return before - self.deviance[ids]

    def _evaluate(
        self, ids: np.ndarray, coefs: np.ndarray, active: tuple[int, ...], curvature: Curvature
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        template, predictors = self.template, self.template.predictors
        kernel = template.derivation.kernel(active, curvature, (False,) * len(predictors), False)
        if any(node.id not in self._static for node in kernel.static):
            for node, values in zip(kernel.static, kernel.once.run([self.y, template.bd])):
                self._static.setdefault(node.id, np.broadcast_to(values, self.y.shape))
        chosen = slice(None) if len(ids) == len(self.y) else ids
        etas = []
        for k, predictor in enumerate(predictors):
            own = coefs[:, self.layout.columns[k]] if k in self.free else np.zeros((len(ids), 1))
            eta = own if predictor.is_scalar or k not in self.free else own @ predictor.x
            etas.append(eta + predictor.offset if np.any(predictor.offset) else eta)
        outputs = kernel.rows.run([*(self._static[node.id][chosen] for node in kernel.static), *etas])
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
            gradient[:, layout.columns[k]] = np.ascontiguousarray(score) @ predictors[k].x.T
        for (k, m), weight in zip(kernel.pairs, outputs[len(active) :]):
            left, right = predictors[k].x, predictors[m].x
            if (k, m) not in self._products:
                self._products[k, m] = (left[:, None] * right[None]).reshape(-1, left.shape[1]).T
            block = (np.ascontiguousarray(weight) @ self._products[k, m]).reshape(len(ids), len(left), len(right))
            hessian[:, layout.columns[k], layout.columns[m]] = block
            hessian[:, layout.columns[m], layout.columns[k]] = block.swapaxes(1, 2)
        return deviance, gradient, hessian
