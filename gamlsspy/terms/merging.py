"""pcat: a factor whose levels are merged where the data cannot tell them apart."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from .base import CONSTANT, BuiltIn, Term
from .groups import levels_of
from .labels import known_positions
from .options import at_most_one, choice, number
from .shrinkage import check_search_settings

#: The search takes time in proportion to the cube of the number of levels.
MAX_LEVELS = 500
#: How many of the best-looking groupings are fitted in full at each round.
FINALISTS = 2
#: A ridge, relative to the mean information, that fixes directions which other terms of the model already hold.
ANCHOR = 1e-8


class pcat(BuiltIn):
    """A factor whose similar levels are merged into groups, each with one free effect.

    The groups minimise the deviance plus `k` for each group, and ``get_smooth().groups`` gives each level's group.
    Every level keeps a column, and the differences within a group are held at zero, so that standard errors do not take
    the groups as known.

    Parameters
    ----------
    fac : column
        The factor.
    df : int, optional
        Asks for df + 1 groups instead.
    lam : float, optional
        Charges this much for each pair of levels that differ instead. A formula writes it ``lambda=``.
    method, Lp : optional
        R's choice of criterion and of penalty. Only the merging described above is offered.
    k : float
        The charge for each group.
    start, kappa, iter, c_crit : optional
        The settings of R's iterations. R's formulas may have them, and any values give the same fit.

    Examples
    --------
    >>> import gamlsspy as gl
    >>> plots = {"soil": list("aabbcc"), "y": [1, 3, 1.2, 3.2, 9, 11]}
    >>> gl.gamlss("y ~ pcat(soil)", data=plots).fittedvalues.round(1).tolist()
    [2.1, 2.1, 2.1, 2.1, 10.0, 10.0]
    """

    inputs = ("fac",)
    takes_by = False
    in_params = False
    lam = np.inf
    levels: list[Any]
    groups: list[int]
    wanted: int | None
    pair_cost: float | None

    def __init__(
        self,
        fac: Any,
        df: int | None = None,
        lam: float | None = None,
        method: str = "ML",
        *,
        Lp: int = 0,
        k: float = 2,
        start: float | None = None,
        kappa: float | None = None,
        iter: int | None = None,
        c_crit: float | None = None,
    ) -> None:
        check_search_settings(start=start, kappa=kappa, iter=iter, c_crit=c_crit)
        if Lp != 0:
            raise ValueError(f"Lp must be 0, not {Lp!r}; to shrink levels without merging them, use random()")
        self.levels = levels_of(fac)
        if not 2 <= len(self.levels) <= MAX_LEVELS:
            raise ValueError(f"it needs from 2 to {MAX_LEVELS} levels, but there are {len(self.levels):,}")
        at_most_one(df=df, **{"lambda": lam})
        choice("method", method, ("ML", "GAIC"))
        self.k, self.pair_cost = number("k", k, 0), number("lambda", lam, 0)
        self.wanted = None if df is None else number("df", df, 0, len(self.levels) - 1, whole=True) + 1
        self.groups = list(range(len(self.levels)))

    def _with_groups(self, groups: Any) -> pcat:
        other, numbers = copy.copy(self), {group: i for i, group in enumerate(dict.fromkeys(groups))}
        other.groups = [numbers[group] for group in groups]
        return other

    def basis(self, fac: Any) -> np.ndarray:
        return 1.0 * (known_positions(fac, self.levels)[:, None] == np.arange(len(self.levels)))

    def banded(self, fac: Any) -> tuple[np.ndarray, np.ndarray]:
        return known_positions(fac, self.levels), np.ones((len(fac), 1))

    def lasso(self) -> np.ndarray:
        """Each level's difference from the first of its group."""
        unit, firsts = np.eye(len(self.groups)), [self.groups.index(group) for group in self.groups]
        return (unit - unit[firsts])[np.arange(len(unit)) != firsts]

    def unpenalised(self) -> dict[str, np.ndarray]:
        groups = np.array(self.groups)
        return {CONSTANT: np.ones(len(groups))} | {f"[{i}]": 1.0 * (groups == i) for i in range(1, groups.max() + 1)}

    def training_levels(self) -> list[list[Any] | None]:
        return [self.levels]

    def details(self) -> dict[str, Any]:
        return {
            "groups": [[a for a, g in zip(self.levels, self.groups) if g == i] for i in range(max(self.groups) + 1)]
        }

    def search_space(self) -> pcat:
        return self._with_groups(range(len(self.levels)))

    def search_cost(self) -> float:
        sizes = np.bincount(self.groups)
        if self.wanted is not None:
            return 0.0 if len(sizes) == self.wanted else np.inf
        if self.pair_cost is not None:
            return self.pair_cost * float(sizes.sum() ** 2 - sizes @ sizes) / 2
        return self.k * len(sizes)

    def proposals(self, design: np.ndarray, target: np.ndarray) -> list[Term]:
        """Merge, again and again, the two groups whose difference is least significant. Offer the best stages."""
        information = design.T @ design
        size = len(information)
        # The common level belongs to the intercept, if there is one, and does not affect differences.
        level = 0.0 if np.linalg.norm(design.sum(axis=1)) > 1e-6 * np.linalg.norm(design) else 1 / size
        covariance = np.linalg.inv(information + (information.trace() / size or 1.0) * (ANCHOR * np.eye(size) + level))
        effects, groups, loss = covariance @ (design.T @ target), np.arange(size), 0.0
        stages = [(loss, self._with_groups(groups.tolist()))]
        for _ in range(size - 1):
            heads = np.unique(groups)
            own = covariance[np.ix_(heads, heads)]
            variances = own.diagonal() + own.diagonal()[:, None] - 2 * own
            np.fill_diagonal(variances, 1.0)
            rises = np.subtract.outer(effects[heads], effects[heads]) ** 2 / variances
            np.fill_diagonal(rises, np.inf)
            i, j = np.unravel_index(rises.argmin(), rises.shape)
            a, b = heads[i], heads[j]
            move = covariance[:, a] - covariance[:, b]
            effects = effects - move * (effects[a] - effects[b]) / variances[i, j]
            covariance = covariance - np.outer(move, move / variances[i, j])
            groups, loss = np.where(groups == b, a, groups), loss + rises[i, j]
            stages.append((loss, self._with_groups(groups.tolist())))
        stages.sort(key=lambda stage: stage[0] + stage[1].search_cost())
        return [term for _, term in stages[:FINALISTS] if np.isfinite(term.search_cost())]
