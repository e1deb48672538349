"""The distribution of a new response, averaged over the uncertainty of the coefficients."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..families import Distribution
from ..linalg import LinearMap
from ..model import DesignValues, FittedModel
from ..model.design_values import spread
from ..model.posterior import mapped, narrowing
from .effect_spread import variance_slopes
from .linear import eta_covariance, fixed_loadings, in_blocks, linear_predictor

#: Student's t has no variance on 2 degrees of freedom. On 3, a normal with its variance has about its 95% interval.
_LEAST_DF = 3.0


def has_covariance(fitted: FittedModel) -> bool:
    """Whether the coefficients' uncertainty is known. A published chart seldom gives it."""
    return not np.isnan(fitted.covariance.diagonal()).all()


@dataclass
class PredictorErrors:
    """How the true linear predictors of some rows may differ from the fitted ones, because of the coefficients."""

    fitted: FittedModel
    values: Mapping[str, DesignValues]

    def __post_init__(self) -> None:
        if not has_covariance(self.fitted):
            raise ValueError("This model has no covariance of its coefficients, so it cannot take uncertainty=True.")

    def _by_row(self, function: Any) -> np.ndarray:
        """A function of the loadings, (rows, predictors, coefs), on all rows."""
        complete, blocks = in_blocks(self.values)
        loadings: Iterator[np.ndarray] = (fixed_loadings(self.fitted, block) for block in blocks)
        return spread(np.concatenate([function(own) for own in loadings]), complete)

    @cached_property
    def _moments(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The mean and covariance of each row's errors, and the map that narrows them."""
        shift, covariance = self.fitted.uncertainty.shift, self.fitted.uncertainty.covariance
        if isinstance(covariance, LinearMap):  # beside a large factor, whose loadings are too many to write out
            fitted, values = replace(self.fitted, covariance=covariance), self.values
            moved = replace(fitted, coefs=fitted.coefs + shift)
            means = [linear_predictor(moved, *pair) - linear_predictor(fitted, *pair) for pair in values.items()]
            both = np.dstack([np.transpose(means), eta_covariance(fitted, values)])
        else:
            both = self._by_row(lambda x: np.dstack([x @ shift, np.dot(x, covariance) @ x.swapaxes(1, 2)]))
        return both[:, :, 0], both[:, :, 1:], narrowing(self.fitted.family, list(self.values), both[:, :, 1:])

    @property
    def means(self) -> dict[str, np.ndarray]:
        mean, _, maps = self._moments
        return dict(zip(self.values, np.einsum("nkm,nm->kn", maps, mean)))

    def variances(self, of_effects: Mapping[Any, np.ndarray]) -> dict[Any, np.ndarray]:
        """Each predictor's variance, with that from its random effects, and the covariance of each pair.

        The variance of a new level is itself estimated. So the total is raised to that of Student's t on
        Satterthwaite's degrees of freedom.
        """
        _, covariance, maps = self._moments
        covariance, names = mapped(maps, covariance), list(self.values)
        found: dict[Any, np.ndarray] = {name: np.abs(covariance[:, k, k]) for k, name in enumerate(names)}
        for name in (name for name in names if name in of_effects):
            total = found[name] + of_effects[name]
            noise = np.sum(np.atleast_2d(variance_slopes(self.fitted, name, self.values[name])) ** 2, axis=0)
            with np.errstate(all="ignore"):
                found[name] = total / (1 - 2 / np.fmax(2 * total**2 / noise, _LEAST_DF))
        pairs = {(a, b): covariance[:, k, m] for m, b in enumerate(names) for k, a in enumerate(names[:m])}
        return found | {pair: own + of_effects.get(pair, 0.0) for pair, own in pairs.items()}

    def at(self, errors: np.ndarray) -> dict[str, np.ndarray]:
        """Each predictor's errors, (draws, rows), for some draws of the coefficients' errors, (coefs, draws)."""
        moved = self._moments[2] @ self._by_row(lambda x: np.dot(x, errors))
        return dict(zip(self.values, moved.transpose(1, 2, 0)))


def is_student(fitted: FittedModel) -> bool:
    """Whether the average is Student's t: that of a normal response, over its mean and the log of its sd."""
    family = fitted.family
    links = [link.name for link in family.links.values()]
    estimated = "sigma" in fitted.predictors and fitted.predictors["sigma"].width > 0
    return family.name == "NO" and links == ["identity", "log"] and estimated and not fitted.groups


def student(normal: Distribution, variances: Mapping[Any, np.ndarray]) -> Distribution:
    """That average, which for least squares is the exact one.

    On m residual degrees of freedom, `Posterior` has sigma^2 = s^2 m / (m - 1), and 1 / (2 (m - 1)) for the variance
    of log sigma. These are solved for m and s.
    """
    mu, sigma = normal.params["mu"], normal.params["sigma"]
    with np.errstate(divide="ignore"):
        df = np.minimum(1 + 0.5 / variances["sigma"], 1e15)
    return Distribution(
        "TF", {"mu": mu, "sigma": np.sqrt((sigma**2 + variances.get("mu", 0)) * (1 - 1 / df)), "nu": df}
    )
