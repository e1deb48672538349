"""ri: coefficients of many columns, shrunk towards zero by a ridge, a lasso or an elastic net."""

from __future__ import annotations

from typing import Any

import numpy as np

from .base import ANY_NUMBER, BuiltIn
from .options import at_most_one, choice, number, numeric

#: The most columns.
MAX_COLUMNS = 4000


class ri(BuiltIn):
    """Ridge, lasso or elastic-net regression on standardised columns.

    Parameters
    ----------
    *x : columns
        The covariates, written ``ri(a, b)`` or ``ri(x.vars=c("a", "b"))``.
    df : float, optional
        The degrees of freedom beyond the constant. By default the data choose the shrinkage.
    lam : float, optional
        The smoothing parameter, in place of `df`. A formula writes it ``lambda=``.
    method : {"ML", "GAIC"}
        The criterion that chooses the shrinkage.
    order : int
        If over 0, the penalty is on differences of this order between the coefficients of adjacent columns.
    Lp : {2, 1}
        2 for a ridge, and 1 for a lasso.
    alpha : float
        With ``Lp=1``, a value under 1 gives an elastic net, which keeps correlated columns together. As in glmnet,
        the penalty is lambda times ``alpha * sum(abs(b)) + (1 - alpha) * sum(b**2) / 2``.
    k : float
        What GAIC charges for each degree of freedom.
    row_weights : array, optional
        The rows' weights, which the model supplies.
    start, kappa, iter, c_crit : optional
        The settings of R's iterations. R's formulas may have them, and any values give the same fit.

    References
    ----------
    Tibshirani, R. (1996). Regression shrinkage and selection via the lasso. Journal of the Royal Statistical Society B
    58, 267-288.

    Zou, H. and Hastie, T. (2005). Regularization and variable selection via the elastic net. Journal of the Royal
    Statistical Society B 67, 301-320.

    Examples
    --------
    >>> import gamlsspy as gl, numpy as np
    >>> a, b, noise = np.random.default_rng(0).normal(size=(3, 100))
    >>> fit = gl.gamlss("y ~ ri(a, b, Lp=1, lambda=20)", data={"a": a, "b": b, "y": 2 * a + noise})
    >>> np.flatnonzero(fit.get_smooth().coef).tolist()  # Only a is kept.
    [0]
    """

    inputs = ANY_NUMBER
    means: np.ndarray
    sds: np.ndarray
    ranges: list[list[float]]
    order: int
    power: int

    def __init__(
        self,
        *x: Any,
        df: float | None = None,
        lam: float | None = None,
        method: str = "ML",
        order: int = 0,
        Lp: int = 2,
        k: float = 2,
        row_weights: np.ndarray | None = None,
        start: float | None = None,
        kappa: float | None = None,
        iter: int | None = None,
        c_crit: float | None = None,
        alpha: float = 1,
    ) -> None:
        check_search_settings(start=start, kappa=kappa, iter=iter, c_crit=c_crit)
        if Lp not in (1, 2):
            raise ValueError(f"Lp must be 2 (ridge) or 1 (lasso), not {Lp!r}; to choose a subset, use step_gaic")
        self.alpha = number("alpha", alpha, 0, 1)
        if self.alpha == 0 or (self.alpha < 1 and Lp == 2):
            raise ValueError("an elastic net takes Lp=1 and an alpha over 0; for a ridge, leave out both")
        parts = [numeric(part, matrix=True).reshape(len(part), -1) for part in x]
        size = sum(part.shape[1] for part in parts)
        if size > MAX_COLUMNS:
            raise ValueError(f"it has {size:,} columns, and the limit is {MAX_COLUMNS:,}")
        columns = [column for part in parts for column in part.T]
        # A rare dummy is constant in some subsets. It then says nothing, and the penalty decides its coefficient.
        if not (varies := np.array([np.ptp(column) > 0 for column in columns])).any():
            raise ValueError("all its columns are constant")
        self.ranges = [[float(part.min()), float(part.max())] for part in parts]
        self.means = np.array([np.average(column, weights=row_weights) for column in columns])
        variances = [np.average((column - mean) ** 2, weights=row_weights) for column, mean in zip(columns, self.means)]
        repeated = row_weights is not None and not (row_weights % 1).any()
        rows = row_weights.sum() if row_weights is not None and repeated else len(columns[0])
        self.sds = np.where(varies, np.sqrt(np.array(variances) * rows / (rows - 1)), 1.0)
        self.power, self.order = int(Lp), number("order", order or 0, 0, min(size - 1, 5), whole=True)
        at_most_one(df=df, **{"lambda": lam})
        self.df, self.lam = number("df", df, self.order, size), number("lambda", lam, 0)
        self.method, self.k = choice("method", method, ("ML", "GAIC")), number("k", k, 0)

    def basis(self, *x: Any) -> np.ndarray:
        return (np.column_stack(x) - self.means) / self.sds

    def _differences(self) -> np.ndarray:
        return np.diff(np.eye(len(self.means)), self.order, axis=0)

    def penalty(self) -> np.ndarray:
        return self._differences().T @ self._differences()

    def lasso(self) -> np.ndarray | None:
        return self._differences() if self.power == 1 else None

    def unpenalised(self) -> dict[str, np.ndarray]:
        return {f"[{p}]": np.linspace(-1, 1, len(self.means)) ** p for p in range(self.order)}

    def training_ranges(self) -> list[tuple[float, float] | None]:
        return [(low, high) for low, high in self.ranges]

    def picture(self) -> str:
        return "coefficients"


def check_search_settings(**settings: Any) -> None:
    """R's settings for its own approximate iteration. The answer here is exact, so they have nothing to act on."""
    for name, value in settings.items():
        number(name.replace("_", "."), value, 0)
