"""The part of the model class that describes a model, as opposed to fitting it."""

from __future__ import annotations

from functools import cached_property
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
import pandas as pd
from statsmodels.base.model import LikelihoodModel

from ..inference.raw_likelihood import RawLikelihood
from ..model import FittedModel, TrainingData, check_parameter, coefficient_names
from ..model.specification import main_parameter
from ..model.training import require_rows
from .keywords import Explained


class ModelBase(Explained, LikelihoodModel):
    """It stands in for statsmodels' data handling, which expects one design matrix and would copy it."""

    def __init__(self, source: TrainingData | FittedModel) -> None:
        self._training = source.rows if isinstance(source, FittedModel) else source
        spec, self._predictors, self._label = source.spec, source.predictors, source.response.label
        self.family, self.fixed = spec.family, dict(spec.fixed)
        self.formulas, self.formula = dict(spec.formulas), spec.formula
        first = source.predictors.get(main_parameter(spec.family))
        self.k_constant = int(first is not None and first.design.has_intercept)
        self.endog = None
        if (training := self._training) is not None:
            self.endog = training.frame.y if training.response.is_censored else training.observations.y

    @cached_property
    def data(self) -> SimpleNamespace:
        """The labels that statsmodels looks for."""
        names = coefficient_names(self._predictors)
        rows = {} if self._training is None else {"row_labels": self._training.index}
        return SimpleNamespace(xnames=names, param_names=names, cov_names=names, ynames=self._label, **rows)

    @classmethod
    def behind(cls, fitted_model: FittedModel) -> Self:
        """The model of a fit that was loaded or found by a search."""
        model = cls.__new__(cls)
        ModelBase.__init__(model, fitted_model)
        return model

    @property
    def sample(self) -> TrainingData:
        """The rows in use and their columns."""
        return require_rows(self._training)

    @property
    def exog(self) -> np.ndarray:
        """The matrix of mu's ordinary terms."""
        return self.design_matrix().to_numpy()

    def design_matrix(self, which: str | None = None) -> pd.DataFrame:
        """The columns of a parameter's ordinary terms, as R's ``model.matrix``.

        Parameters
        ----------
        which : str, optional
            The parameter. By default mu, or the first parameter of a family that has no mu.

        Returns
        -------
        DataFrame
            One row for each row in use, and one column for each coefficient.

        Examples
        --------
        >>> import gamlsspy as gl
        >>> model = gl.GAMLSS("y ~ x", {"x": [0, 0, 1, 1], "y": [1, 3, 4, 8]}, family="PO")
        >>> model.design_matrix()
           Intercept    x
        0        1.0  0.0
        1        1.0  0.0
        2        1.0  1.0
        3        1.0  1.0
        """
        check_parameter(self.family, which := which or main_parameter(self.family))
        if which not in self.formulas:
            raise ValueError(f"{which} is fixed, so it has no design matrix.")
        design = self.sample.frame.designs[which]
        return pd.DataFrame(design.evaluate(self.sample.data).x, self.sample.index, design.column_names)

    @cached_property
    def _raw(self) -> RawLikelihood:
        return RawLikelihood(self.sample)

    def predict(self, params: Any, exog: Any = None, which: str | None = None, type: str = "response") -> np.ndarray:
        """`GAMLSSResults.predict` at any coefficients.

        Parameters
        ----------
        params : array
            The coefficients, in the order of a fit's ``params``.
        exog : DataFrame or dict, optional
            The rows to predict. By default, the training rows.
        which : str, optional
            The parameter. By default mu, or the first parameter of a family that has no mu.
        type : {"response", "link"}
            The parameter itself, or its linear predictor.

        Returns
        -------
        ndarray
            One value for each row.

        Examples
        --------
        >>> import gamlsspy as gl
        >>> model = gl.GAMLSS("y ~ x", {"x": [0, 0, 1, 1], "y": [1, 3, 4, 8]}, family="PO")
        >>> model.predict([0, 1]).round(2)
        array([1.  , 1.  , 2.72, 2.72])
        """
        return self._raw.predict(params, exog, which or main_parameter(self.family), type)

    def loglikeobs(self, params: Any) -> np.ndarray:
        """Each row's weighted log-likelihood.

        Parameters
        ----------
        params : array
            The coefficients, in the order of a fit's ``params``.

        Returns
        -------
        ndarray
            One value for each row.

        Examples
        --------
        >>> import gamlsspy as gl
        >>> model = gl.GAMLSS("y ~ x", {"x": [0, 0, 1, 1], "y": [1, 3, 4, 8]}, family="PO")
        >>> model.loglikeobs([0, 1]).round(2)
        array([-1.  , -2.79, -1.9 , -5.32])
        """
        return self._raw.by_row(params)

    def loglike(self, params: Any) -> float:
        """The log-likelihood.

        Parameters
        ----------
        params : array
            The coefficients, in the order of a fit's ``params``.

        Returns
        -------
        float

        Examples
        --------
        >>> import gamlsspy as gl
        >>> model = gl.GAMLSS("y ~ x", {"x": [0, 0, 1, 1], "y": [1, 3, 4, 8]}, family="PO")
        >>> round(model.loglike([0, 1]), 2)
        -11.01
        """
        return float(self.loglikeobs(params).sum())

    def score_obs(self, params: Any) -> np.ndarray:
        """Each row's weighted gradient.

        Parameters
        ----------
        params : array
            The coefficients, in the order of a fit's ``params``.

        Returns
        -------
        ndarray
            One row for each observation, and one column for each coefficient.

        Examples
        --------
        >>> import gamlsspy as gl
        >>> model = gl.GAMLSS("y ~ x", {"x": [0, 0, 1, 1], "y": [1, 3, 4, 8]}, family="PO")
        >>> model.score_obs([0, 0])
        array([[0., 0.],
               [2., 0.],
               [3., 3.],
               [7., 7.]])
        """
        return self._raw.scores(params)

    def score(self, params: Any) -> np.ndarray:
        """The gradient of the log-likelihood.

        Parameters
        ----------
        params : array
            The coefficients, in the order of a fit's ``params``.

        Returns
        -------
        ndarray
            One value for each coefficient.

        Examples
        --------
        >>> import gamlsspy as gl
        >>> model = gl.GAMLSS("y ~ x", {"x": [0, 0, 1, 1], "y": [1, 3, 4, 8]}, family="PO")
        >>> model.score([0, 0])
        array([12., 10.])
        """
        return self.score_obs(params).sum(axis=0)

    def information(self, params: Any) -> np.ndarray:
        """The observed information, which is minus the `hessian`.

        Parameters
        ----------
        params : array
            The coefficients, in the order of a fit's ``params``.

        Returns
        -------
        ndarray
            A square matrix.

        Examples
        --------
        >>> import gamlsspy as gl
        >>> model = gl.GAMLSS("y ~ x", {"x": [0, 0, 1, 1], "y": [1, 3, 4, 8]}, family="PO")
        >>> model.information([0, 0])
        array([[4., 2.],
               [2., 2.]])
        """
        return self._raw.information(params)

    def hessian(self, params: Any) -> np.ndarray:
        """The exact second derivatives of the log-likelihood.

        Parameters
        ----------
        params : array
            The coefficients, in the order of a fit's ``params``.

        Returns
        -------
        ndarray
            A square matrix.

        Examples
        --------
        >>> import gamlsspy as gl
        >>> model = gl.GAMLSS("y ~ x", {"x": [0, 0, 1, 1], "y": [1, 3, 4, 8]}, family="PO")
        >>> model.hessian([0, 0])
        array([[-4., -2.],
               [-2., -2.]])
        """
        return -self.information(params)
