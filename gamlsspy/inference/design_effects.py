"""How far sampling weights inflate a deviance, and the degrees of freedom that go with it.

A weighted log-likelihood is not a likelihood. Near its maximum, its fall along any direction is too great by the
design effect of that direction: the sandwich's variance over the information's (Rao and Scott 1984).
"""

from __future__ import annotations

import numpy as np

from ..model import FittedModel
from .covariances import SANDWICHES, choose_covariance, chosen_kind, with_covariance
from .sandwich import inverse_information

#: A combination whose variance is under this share of the greatest, once all are scaled, repeats the others.
_REDUNDANT = 1e-10


def is_design_based(fitted: FittedModel) -> bool:
    """Whether tests and criteria allow for sampling weights. They do unless one of R's covariances was asked for."""
    return fitted.data_facts.sampling and chosen_kind(fitted) in (None, *SANDWICHES)


def design_effects(fitted: FittedModel, combinations: np.ndarray) -> np.ndarray:
    """The design effects of the independent directions that some combinations of `coefs` (one a row) span.

    They are for the deviance divided by the weights' unit, and so are near 1 if the weights are equal.
    """
    if fitted.covariance_choice.kind not in SANDWICHES:  # a file from before the sandwich was the default
        fitted = with_covariance(fitted, choose_covariance(None, None, fitted.training))
    nominal = fitted.training.observations.weight_unit * combinations @ inverse_information(fitted) @ combinations.T
    basis = standardising(nominal) @ combinations
    return np.linalg.eigvalsh(basis @ fitted.given_smoothing @ basis.T)


def standardising(covariance: np.ndarray) -> np.ndarray:
    """The matrix whose rows combine errors with this covariance into independent ones of variance 1."""
    sd = np.sqrt(np.where(covariance.diagonal() > 0, covariance.diagonal(), np.inf))
    values, vectors = np.linalg.eigh(covariance / np.outer(sd, sd))
    real = values > _REDUNDANT * values.max(initial=0.0)
    return (vectors[:, real] / np.sqrt(values[real])).T / sd
