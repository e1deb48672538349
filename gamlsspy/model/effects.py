"""The estimated random effects of one grouping factor."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any
from unicodedata import normalize

import numpy as np
from scipy.linalg import lapack

from ..formula import loose_spelling
from ..linalg import symmetric_root
from ..terms.groups import label_positions, level_index, levels_of

#: Under this eigenvalue, which is far above rounding, a level's rows cannot tell its effects apart at all. That is so
#: for an intercept beside an independent effect for each visit.
_OVERLAP = 1e-6


class _Deferred:
    """A field that may be given as a function, which is then called when the field is first read."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, instance: Any, owner: type) -> np.ndarray:
        if instance is None:
            raise AttributeError(self.name)  # tells the dataclass that there is no default
        if callable(value := vars(instance)[self.name]):
            value = vars(instance)[self.name] = value()
        return value

    def __set__(self, instance: Any, value: np.ndarray | Callable[[], np.ndarray]) -> None:
        vars(instance)[self.name] = value


@dataclass(frozen=True)
class GroupEffects:
    """The R effects, of all terms in all parameters, on each of the q known `levels` of one factor.

    A level's true effects differ from its `values` by three independent normal errors:

    - `loadings` (q, R, p) times the error of the fixed coefficients;
    - `common` (q, R, m) times m standard errors that all factors share, which arise when there are several factors;
    - its own, with covariance `noise` (q, R, R).

    Attributes
    ----------
    terms : dict
        Which of the R effects belong to each term, by parameter and label.
    prior : ndarray
        (R, R): the covariance of the effects of a level that has not been seen.
    prior_slopes : ndarray
        (d, R, R): how that changes along the errors of `MarginalFacts.covariance_slopes`.
    typical_noise, effective_levels
        The sampling covariance of a typical level's effects, and how many such levels the training ones are worth.
    conditional : ndarray
        (q, R, R): the covariance of each level's errors, were all other coefficients and effects known.
    left_out : bool
        Whether the training levels were left out of a saved file.
    """

    terms: dict[tuple[str, str], slice]
    prior: np.ndarray
    prior_slopes: np.ndarray
    typical_noise: np.ndarray
    effective_levels: float
    levels: list[Any]
    values: np.ndarray
    noise: np.ndarray
    conditional: np.ndarray
    loadings: np.ndarray
    common: _Deferred = _Deferred()  # large with crossed factors, and only standard errors of predictions need it
    left_out: bool = False

    @cached_property
    def index(self) -> dict[str, int]:
        """Each level's position, by its label as text."""
        return level_index(self.levels)

    def codes(self, labels: Any) -> np.ndarray:
        """Each row's level; -1 for one that is not known."""
        return label_positions(labels, self.index)

    @property
    def key(self) -> tuple[str, str]:
        """Its first term, which tells it from a model's other groups."""
        return next(iter(self.terms))

    @property
    def is_tied(self) -> bool:
        """Whether effects in different parameters are correlated."""
        pairs = combinations(self.terms.items(), 2)
        return any(self.prior[a, b].any() for (one, a), (other, b) in pairs if one[0] != other[0])

    def at(self, inputs: Any, key: Any) -> tuple[GroupEffects, np.ndarray]:
        """A group that has the effects of a term's rows, and each row's position in its arrays, or -1."""
        return self, self.codes(inputs[key])

    @cached_property
    def _by_loose_spelling(self) -> dict[str, Any]:
        return {loose_spelling(level): level for level in self.levels}

    def refuse_near_matches(self, name: str, labels: Any) -> None:
        """Refuse a label that is new only in its spelling, since its rows would be scored without their effects."""
        if len(new := labels[self.codes(labels) < 0]) and self.levels:
            for label in levels_of(new.remove_unused_categories() if hasattr(new, "categories") else new):
                if (level := self._by_loose_spelling.get(loose_spelling(label))) is not None:
                    shown = ascii if normalize("NFC", str(label)) == normalize("NFC", str(level)) else repr
                    raise ValueError(
                        f"{name} has the level {shown(label)}, which is not in the model but is nearly {shown(level)}. "
                        "Spell it as the model does; or if it is new, rename it or pass random='marginal'."
                    )

    @cached_property
    def variances(self) -> np.ndarray:
        """(q, R, R): the covariance of each level's errors, were the fixed coefficients known."""
        return self.noise + self.common @ self.common.swapaxes(1, 2)

    def average_loadings(self) -> np.ndarray:
        """(R, p): one summary of all levels' `loadings`, which are about their `own_shares` times it.

        It is zero for so few levels that their own could be worked out from it and the overall means.
        """
        count, width = self.loadings.shape[1:]
        if len(self.levels) <= count + 1:
            return np.zeros((count, width))
        shares = own_shares(self.prior, self.variances).reshape(-1, count)
        return np.linalg.lstsq(shares, self.loadings.reshape(-1, width), rcond=None)[0]

    def draw(self, error: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """(q, R): plausible true effects, given this error of the fixed coefficients."""
        own = symmetric_root(self.variances) @ rng.standard_normal((*self.values.shape, 1))
        return self.values + self.loadings @ error + own[:, :, 0]

    def own_errors(self, rng: np.random.Generator) -> np.ndarray:
        """(q, R): a draw of the errors that have the covariance `noise`."""
        return (symmetric_root(self.noise) @ rng.standard_normal((*self.values.shape, 1)))[:, :, 0]

    def with_levels(self, levels: list[Any], **arrays: np.ndarray) -> GroupEffects:
        """With further levels, and their `values`, `noise`, `conditional`, `loadings` and `common`."""
        joined: dict[str, Any] = {
            name: np.r_[getattr(self, name), a] if self.levels else a for name, a in arrays.items()
        }
        return replace(self, levels=[*self.levels, *levels], **joined)


def slopes_on(covariance: np.ndarray, fixed: np.ndarray) -> np.ndarray:
    """The regression of errors with this covariance on those at the `fixed` places."""
    slopes = np.zeros((len(covariance), len(fixed)))
    if len(fixed) < len(covariance):
        sd = np.sqrt(np.abs(covariance.diagonal()))
        correlation = covariance[fixed] / np.outer(sd[fixed], sd)
        slopes = sd[:, None] * np.linalg.lstsq(correlation[:, fixed], correlation, rcond=None)[0].T / sd[fixed]
    slopes[fixed] = np.eye(len(fixed))
    return slopes


def split_errors(covariance: np.ndarray, fixed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Write errors with this covariance as A times those at the `fixed` places, plus G times standard normals."""
    rest = np.setdiff1d(np.arange(len(covariance)), fixed)
    on_fixed, on_common = slopes_on(covariance, fixed), np.zeros((len(covariance), len(rest)))
    if len(rest):
        sd = np.sqrt(np.abs(covariance.diagonal()))[rest]
        left = covariance[np.ix_(rest, rest)] - on_fixed[rest] @ covariance[np.ix_(fixed, rest)]
        root, order, rank, _ = lapack.dpstrf(left / np.outer(sd, sd), lower=True)
        on_common[rest[order - 1], :rank] = sd[order - 1, None] * np.tril(root)[:, :rank]
    return on_fixed, on_common


@dataclass
class LevelErrors:
    """The errors of all the factors' effects, split as in `GroupEffects`.

    `head` and `coupling` are those of a `SelectedInverse` whose first `fixed` coefficients are the fixed ones.
    """

    head: np.ndarray
    coupling: Any
    fixed: int

    def loadings(self, places: np.ndarray) -> np.ndarray:
        """Those of the factor whose effects have these places, with one row a level."""
        return self._by_level(self._on_fixed, places)

    def common(self, places: np.ndarray) -> np.ndarray:
        return self._by_level(self._on_common, places)

    @cached_property
    def _on_fixed(self) -> np.ndarray:
        return slopes_on(self.head, np.arange(self.fixed))

    @cached_property
    def _on_common(self) -> np.ndarray:
        return split_errors(self.head, np.arange(self.fixed))[1]

    def _by_level(self, errors: np.ndarray, places: np.ndarray) -> np.ndarray:
        if places[0, 0] < len(self.head):
            return errors[places]
        return (self.coupling @ -errors).reshape(*places.shape[::-1], errors.shape[1]).swapaxes(0, 1)


def own_shares(prior: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """(q, R, R): how far each level's effects come from its own rows, as opposed to the prior."""
    return np.eye(len(prior)) - variances @ (
        np.linalg.inv(prior) if np.isfinite(prior).all() else np.zeros(prior.shape)
    )


def typical_level(prior: np.ndarray, variances: np.ndarray) -> dict[str, Any]:
    """`GroupEffects.typical_noise` and `effective_levels`, from the levels' `variances`."""
    shares = own_shares(prior, variances)
    sizes = np.abs(np.einsum("qaa->q", shares))
    if not (np.isfinite(prior).all() and np.isfinite(sizes).all() and sizes.any()):
        return {"typical_noise": np.zeros(prior.shape), "effective_levels": float(len(variances))}
    noise = np.linalg.pinv(share := shares.mean(axis=0)) @ prior - prior
    own = (precision := np.linalg.solve(prior, share)).diagonal()  # that of a level's estimates, were they not shrunk
    if (own > 0).all() and np.linalg.eigvalsh(precision / np.sqrt(np.outer(own, own)))[0] < _OVERLAP:
        noise = np.diag(1 / own - prior.diagonal())  # each effect is taken alone, with the others as part of its noise
    return {"typical_noise": (noise + noise.T) / 2, "effective_levels": float(sizes.sum() ** 2 / (sizes @ sizes))}
