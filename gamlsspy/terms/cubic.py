"""Cubic smoothing splines: cs and scs."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.interpolate import BSpline
from scipy.linalg import eigh

from .base import CONSTANT
from .options import at_most_one, distinct_values, flag, interval, number
from .splines import MAX_INTERVALS, Spline, gauss_roughness

#: The knots that a curve has at least, if it has as many distinct values, and the knots for each degree of freedom.
FEWEST_KNOTS, KNOTS_EACH = 40, 3
_UNSET: Any = object()


class cs(Spline):
    """Cubic smoothing spline: a penalty on the integral of the squared second derivative, over x scaled to [0, 1].

    It has a knot at each distinct x up to 40 of them (more for a large `df`), and beyond that a spread-out choice.

    Parameters
    ----------
    x : column or expression
        The covariate.
    df : float or None
        The degrees of freedom beyond the straight line: 3 by default. With ``df=NULL`` the data choose.
    spar : float, optional
        The smoothing parameter of R's ``smooth.spline``. It is turned into the `df` that it gives there.
    c_spar : pair of float, optional
        A range for `spar`, whose lower end limits the `df` that may be chosen. A formula writes it ``c.spar=``.
    lam : float, optional
        The smoothing parameter, in place of `df`. A formula writes it ``lambda=``.
    row_weights : array, optional
        The rows' weights, which the model supplies.

    References
    ----------
    Green, P. J. and Silverman, B. W. (1994). Nonparametric Regression and Generalized Linear Models. Chapman and Hall.

    Examples
    --------
    >>> import gamlsspy as gl, statsmodels.api as sm
    >>> nile = sm.datasets.nile.load_pandas().data
    >>> fit = gl.gamlss("volume ~ cs(year, df=3)", data=nile)
    >>> fit.predict({"year": [1880, 1950]}).round(-2).tolist()
    [1100.0, 900.0]
    """

    def __init__(
        self,
        x: Any,
        df: float | None = _UNSET,
        spar: float | None = None,
        c_spar: Any = None,
        *,
        lam: float | None = None,
        row_weights: np.ndarray | None = None,
    ) -> None:
        values = distinct_values(x, 4)
        self.degree, self.limits = 3, [float(values[0]), float(values[-1])]
        if df is _UNSET:
            df = 3 if spar is None else None
        at_most_one(spar=spar, df=df)
        at_most_one(spar=spar, **{"lambda": lam})
        most = min(len(values), MAX_INTERVALS // KNOTS_EACH)
        self._set_smoothing(df, lam, None, 2, most, base=2)
        if spar is not None:
            self.df = min(self._df_at(number("spar", spar, -5, 5), x, row_weights), most)
        if c_spar is not None:
            lowest = interval("c.spar", c_spar, "the least and greatest spar, such as c(-1.5, 2)")[0]
            if self.df is None and self.lam is None:
                self.max_df = self._df_at(max(lowest, -5), x, row_weights)
        self._place_knots(values, max(FEWEST_KNOTS, int(KNOTS_EACH * (self.df or 0))))

    def _place_knots(self, values: np.ndarray, count: int) -> None:
        unit = (values - values[0]) / (values[-1] - values[0])
        if len(values) > count:  # halfway between even spacing and even counts
            position = (unit + np.linspace(0, 1, len(values))) / 2
            unit = np.interp(np.linspace(0, 1, count), position, unit)
        unit = np.unique(np.round(unit, 3))  # closer knots add nothing but ill-conditioning
        self.knots = values[0] + (values[-1] - values[0]) * np.pad(unit, 3, mode="edge")

    def _df_at(self, spar: float, x: np.ndarray, weights: np.ndarray | None) -> float:
        """The trace of the smoother with lambda = r 256^(3 spar - 1), as R defines `spar`."""
        values, which = np.unique(x, return_inverse=True)
        totals = np.bincount(which, weights)
        lam = _balance((values - values[0]) / np.ptp(values), totals) * 256.0 ** (3 * spar - 1)
        self._place_knots(values, MAX_INTERVALS // 2)
        basis = BSpline.design_matrix(values, self.knots, 3, extrapolate=True)
        gram, penalty = (basis.T @ (basis * totals[:, None])).toarray(), self.penalty()
        unit = gram.trace() / penalty.trace()
        shares = eigh(gram, gram + unit * penalty, eigvals_only=True)[-len(values) : -2].clip(0, 1)
        return 2 + float(np.sum(shares / (shares + lam / unit * (1 - shares))))

    def penalty(self) -> np.ndarray:
        unit = (self.knots - self.limits[0]) / (self.limits[1] - self.limits[0])
        return gauss_roughness(BSpline(unit, np.eye(self.size), 3), unit[3:-3])

    def unpenalised(self) -> dict[str, np.ndarray]:
        return {CONSTANT: np.ones(self.size), "": np.convolve(self.knots[1:-1], np.ones(3) / 3, mode="valid")}


class scs(cs):
    """`cs` with its smoothing chosen, unless `df` or `spar` is given.

    Parameters
    ----------
    x : column or expression
        The covariate.
    df : float, optional
        The degrees of freedom beyond the straight line. By default the data choose the smoothing.
    spar : float, optional
        The smoothing parameter of R's ``smooth.spline``. It is turned into the `df` that it gives there.
    method : {"ML", "GAIC", "GCV"}
        The criterion that chooses the smoothing.
    k : float
        What GAIC or GCV charges for each degree of freedom.
    penalty : float, optional
        R's name for GCV's `k`.
    cv : bool
        R's option for leave-one-out cross-validation. It must be false.
    row_weights : array, optional
        The rows' weights, which the model supplies.
    **options
        The other options of `cs`.

    Examples
    --------
    >>> import gamlsspy as gl, statsmodels.api as sm
    >>> nile = sm.datasets.nile.load_pandas().data
    >>> fit = gl.gamlss("volume ~ scs(year)", data=nile)
    >>> fit.smooth_table().term.tolist()
    ['scs(year)']
    """

    def __init__(
        self,
        x: Any,
        df: float | None = None,
        spar: float | None = None,
        *,
        method: str = "GAIC",
        k: float = 2,
        penalty: float | None = None,
        cv: bool = False,
        row_weights: np.ndarray | None = None,
        **options: Any,
    ) -> None:
        if flag("cv", cv):
            raise ValueError("cv=TRUE is not supported; method='GCV' is close to it")
        super().__init__(x, df, spar, row_weights=row_weights, **options)
        if penalty is not None:
            method, k = "GCV", number("penalty", penalty, 0)
        self._set_method(method, k, None)


def _balance(unit: np.ndarray, totals: np.ndarray) -> float:
    """R's r: the ratio of the traces of X'WX and of the penalty, for the inner B-splines with a knot at every value."""
    knots = np.pad(np.unique(np.round(unit, 7)), 3, mode="edge")
    inner = np.arange(2, len(knots) - 7)
    t0, t1, t2, t3, t4 = (knots[inner + i] for i in range(5))
    # A B-spline's second derivative is a broken line through 0, a, b, c and 0.
    a, c = 6 / (t3 - t0) / (t2 - t0), 6 / (t4 - t1) / (t4 - t2)
    b = -6 / (t3 - t1) * (1 / (t3 - t0) + 1 / (t4 - t1))
    roughness = (t2 - t0) * a * a + (t3 - t1) * b * b + (t4 - t2) * c * c + (t2 - t1) * a * b + (t3 - t2) * b * c
    squares = totals @ BSpline.design_matrix(unit, knots, 3).power(2)
    return float(3 * squares[inner].sum() / roughness.sum())
