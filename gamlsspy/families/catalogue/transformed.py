"""Log and logit versions of any continuous family on the real line."""

from abc import abstractmethod
from typing import Any

import numpy as np
from scipy import special

from ..core.base import Family
from ..core.completion import row_count
from ..core.definition import Cusp
from ..links import Link
from ..ranges import POSITIVE, REAL, UNIT
from ..types import Array, Pair
from .names import named_family

_FAR = 1e6


class Transformed(Family):
    """A response whose transform follows ``base``, with the parameters and links of ``base``."""

    prefix: str

    def __init__(self, base: str | Family | type[Family], **links: str | Link) -> None:
        self.base = named_family(base)
        if self.base.support != REAL or self.base.kind != "continuous":
            raise ValueError(
                f"A {self.prefix} family is made from one on the real line; {self.base.name} takes {self.base.support}."
            )
        self.name = self.prefix + self.base.name
        self.description = f"{self.base.description or self.base.name}, on the {self.prefix} scale"
        self.parameters, self.restarts = self.base.parameters, self.base.restarts
        self.data_columns = self.base.data_columns
        self.limits = {key: self.prefix + name for key, name in self.base.limits.items()}
        super().__init__(**({f"{name}_link": link for name, link in self.base.links.items()} | links))

    @abstractmethod
    def _forward(self, y: Array) -> Pair:
        """The transform and the log of its slope."""

    @abstractmethod
    def _inverse(self, t: Array) -> Array: ...

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"transform": self.prefix, "base": self.base.to_dict()}

    @property
    def formula_targets(self) -> dict[str, tuple[str, ...]]:
        return self.base.formula_targets

    def log_density(self, y: Array, **params: Array) -> Array:
        t, log_slope = self._forward(y)
        return self.base.log_density(t, **params) + log_slope

    def start(self, y: Array, weights: Array, *args: Any, **data: Any) -> dict[str, float]:
        return self.base.start(self._forward(np.asarray(y, dtype=float))[0], weights, *args, **data)

    def information(self, **params: Array) -> dict[str, Array]:
        return self.base.information(**params)

    def cusp_power(self, y: Array, **params: Array) -> Array:
        return self.base.cusp_power(self._forward(y)[0], **params)

    def cusp(self, y: Array, **params: Array) -> Cusp | None:
        return self.base.cusp(self._forward(y)[0], **params)

    def check(self, **params: Array) -> None:
        self.base.check(**params)

    def log_tails(self, y: Array, **params: Array) -> Pair:
        return self.base.log_tails_anywhere(self._forward(y)[0], **params)

    def normal_score(self, y: Array, **params: Array) -> Array:
        return self.base.normal_score(self._forward(y)[0], **params)

    def quantile(self, below: Array, above: Array, **params: Array) -> Array:
        return self._inverse(self.base.solved_quantile(below, above, **params))

    def moments(self, **params: Array) -> Pair:
        return self.base.integrator().moments(params, self._inverse)

    def sample(self, rng: np.random.Generator, **params: Array) -> Array:
        return self._inverse(self.base.sample(rng, **params))


class LogFamily(Transformed):
    """The family of a positive response whose log follows ``base``: ``LogFamily("TF")`` is R's ``logTF``.

    Parameters
    ----------
    base : str or Family
        A continuous family on the whole real line.
    **links : str or Link, optional
        Links to use in place of those of `base`, such as ``sigma_link="identity"``.

    Examples
    --------
    >>> from gamlsspy import families
    >>> families.LogFamily("TF").ppf(0.5, mu=[0, 1], sigma=1, nu=5).round(3)
    array([1.   , 2.718])
    """

    prefix = "log"
    support = POSITIVE

    def _forward(self, y: Array) -> Pair:
        return np.log(y), -np.log(y)

    def _inverse(self, t: Array) -> Array:
        return np.exp(t)

    def moments(self, **params: Array) -> Pair:
        # A moment of order k exists only if the upper tail of the base falls faster than exp(-k t).
        location, scale = (np.abs(params.get(self.with_role(role) or "", 0.0)) for role in ("location", "scale"))
        far = np.full(row_count(params), location + _FAR * (1.0 + scale))
        rate = (self.base.log_density(far, **params) - self.base.log_density(2.0 * far, **params)) / far
        mean, variance = super().moments(**params)
        return np.where(rate <= 1.0 + 1e-9, np.inf, mean), np.where(rate <= 2.0 + 1e-9, np.inf, variance)


class LogitFamily(Transformed):
    """The family of a proportion whose logit follows ``base``: ``LogitFamily("TF")`` is R's ``logitTF``.

    Parameters
    ----------
    base : str or Family
        A continuous family on the whole real line.
    **links : str or Link, optional
        Links to use in place of those of `base`, such as ``sigma_link="identity"``.

    Examples
    --------
    >>> from gamlsspy import families
    >>> families.LogitFamily("TF").ppf(0.5, mu=[0, 1], sigma=1, nu=5).round(3)
    array([0.5  , 0.731])
    """

    prefix = "logit"
    support = UNIT

    def _forward(self, y: Array) -> Pair:
        return special.logit(y), -np.log(y) - np.log1p(-y)

    def _inverse(self, t: Array) -> Array:
        return special.expit(t)
