"""The log-likelihood as a function of `params`, which statsmodels asks of a model."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from ..model import TrainingData
from ..model.correlation import require_independence
from ..model.estimate import data_facts
from ..model.published import unfitted
from ..model.span import Span
from ..prediction.predict import predict
from .sandwich import row_scores


class RawLikelihood:
    """It exists only for a model without smooth or random terms. Aliased coefficients are ignored."""

    def __init__(self, training: TrainingData) -> None:
        predictors = training.predictors.values()
        if any(p.penalised_blocks or any(smooth.term.extra_df for smooth in p.smooths) for p in predictors):
            raise ValueError("With smooth or random terms a model is not a function of params alone; ask the results.")
        require_independence(training.spec.correlation, "The likelihood of params alone", "Ask the results.")
        self._training = training
        natural = block_diag(*(p.to_reported for p in predictors))
        self._estimable = natural.any(axis=1)
        self._to_working = np.linalg.inv(natural[self._estimable])
        self._likelihood, self._weights = training.likelihood(), training.observations.row_weights

    def _read(self, params: Any) -> np.ndarray:
        if np.shape(params) != self._estimable.shape:
            raise ValueError(f"params must be {len(self._estimable)} numbers, in the order of exog_names.")
        return np.where(self._estimable, np.asarray(params, dtype=float), 0.0)

    def _working(self, params: Any) -> np.ndarray:
        return self._to_working @ self._read(params)[self._estimable]

    def predict(self, params: Any, newdata: Any, which: str, type: str) -> np.ndarray:
        training = self._training
        blank = unfitted(training.spec, training.frame.response, training.predictors, training.frame.scope)
        facts = replace(data_facts(training), span=Span.of(training, training.predictors))
        model = replace(blank, coefs=self._working(params), data_facts=facts, rows=training)
        return predict(model, newdata, which, type).to_numpy()

    def _to_params(self, derivative: np.ndarray) -> np.ndarray:
        """Carry the last axis of a derivative from the fitter's coefficients to `params`."""
        full = np.zeros((*derivative.shape[:-1], len(self._estimable)))
        full[..., self._estimable] = derivative @ self._to_working
        return full

    @np.errstate(all="ignore")
    def by_row(self, params: Any) -> np.ndarray:
        return self._likelihood.by_row(self._working(params))[0] * self._weights

    @np.errstate(all="ignore")
    def scores(self, params: Any) -> np.ndarray:
        scores = np.concatenate([block for _, block in row_scores(self._likelihood, self._working(params))])
        return self._to_params(scores * self._weights[:, None])

    @np.errstate(all="ignore")
    def information(self, params: Any) -> np.ndarray:
        point = self._likelihood.evaluate(self._working(params), self._likelihood.free, "exact")
        return self._to_params(self._to_params(point.hessian.leading(point.layout.fixed)).T)
