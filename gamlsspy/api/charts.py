"""The results' methods for centiles, z-scores and checks on the residuals."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import pandas as pd

from ..diagnostics import residuals
from ..inference import bands
from ..prediction.charts import centiles, lms
from ..prediction.charts.centiles import CENTILES
from .base import ResultsBase

_TABLED = (3, 50, 97)


class ChartMethods(ResultsBase):
    @property
    def resid(self) -> pd.Series:
        """Normalised quantile residuals; see `zscores`."""
        return self.zscores().rename("resid")

    def centiles(
        self,
        newdata: Any = None,
        cent: Any = CENTILES,
        *,
        sd: Any = None,
        random: bool | str = True,
        bd: Any = None,
        uncertainty: bool = False,
    ) -> pd.DataFrame:
        """The fitted centiles of each row, one column for each percentage in `cent`.

        In its place, `sd` lists z-scores, such as ``[-2, 0, 2]``, for a chart's SD lines.
        With `uncertainty`, they allow for the estimation of the model; see `get_distribution`.
        """
        cent = centiles.choose_lines(cent, CENTILES, sd)
        return centiles.centiles(self.fitted_model, newdata, cent, random=random, bd=bd, uncertainty=uncertainty)

    def centile_bands(
        self,
        newdata: Any = None,
        cent: Any = CENTILES,
        alpha: float = 0.05,
        *,
        random: bool | str = True,
        bd: Any = None,
        method: str = "region",
        simultaneous: bool = False,
        n_sim: int = 1000,
        rng: Any = 0,
    ) -> pd.DataFrame:
        """Centiles with 1 - `alpha` confidence bands.

        Columns are (``"estimate"``, ``"lower"`` or ``"upper"``, centile), so ``bands["lower"]`` is shaped like
        `centiles`.

        Parameters
        ----------
        method : {"region", "delta", "profile"}
            By default a band is the range of the centile over the parameters' confidence region, which leans as the
            likelihood does. "delta" goes by the standard error alone. Both use `n_sim` draws from that region for a
            family with atoms, and "delta" does for counts. "profile" searches the likelihood itself for each end,
            which is slower and needs the training rows.
        simultaneous : bool
            Widen the bands so that each centile's holds on all the rows at once.
        """
        options = {"method": method, "simultaneous": simultaneous, "random": random, "bd": bd}
        return bands.centile_bands(self.fitted_model, newdata, cent, alpha, n_sim=n_sim, rng=rng, **options)

    def centile_shares(self, newdata: Any = None, cent: Any = CENTILES, by: str | None = None) -> pd.DataFrame:
        """The percentage of observations at or under each of their own centiles: one row, or one a level of `by`."""
        return centiles.centile_shares(self.fitted_model, newdata, cent, by)

    def zscores(
        self,
        newdata: Any = None,
        *,
        random: bool | str = True,
        rng: Any = None,
        ties: str = "random",
        uncertainty: bool = False,
    ) -> pd.Series:
        """The normal quantile of each response's fitted cdf: standard normal if the model is right.

        Parameters
        ----------
        newdata, random
            As in `predict`.
        ties : {"random", "mid", "upper"}
            Where a count or an atom sits within its own probability, and a censored response within its interval.
            Only "random" gives standard normal scores. "mid" and "upper", which is P(Y <= y), give equal responses
            equal scores, as a report on one person needs.
        rng : int or Generator, optional
            Draws the random positions afresh. By default they are fixed by each row's index label and values.
        uncertainty : bool
            Allow for the estimation of the model; see `get_distribution`.

        Returns
        -------
        Series

        Examples
        --------
        >>> from gamlsspy import gamlss
        >>> fit = gamlss("y ~ 1", family="PO", data={"y": [0, 1, 2, 5]})
        >>> fit.zscores({"y": [2, 2]}, ties="mid").round(2).tolist()
        [0.1, 0.1]
        """
        return centiles.zscores(self.fitted_model, newdata, random=random, rng=rng, ties=ties, uncertainty=uncertainty)

    def lms_table(
        self, newdata: Any = None, cent: Sequence[float] = _TABLED, *, sd: Any = None, random: bool | str = True
    ) -> pd.DataFrame:
        """The covariates, L (nu), M (mu), S (sigma), any T (tau) and centiles such as P50, ready for ``to_csv``.

        It is for the Box-Cox families. By default the rows are 101 even steps of the model's one covariate.
        With `sd`, such as ``[-2, 0, 2]``, it has the columns SD2neg, SD0 and SD2 in place of centiles.

        The letters give the centiles by Cole's formula, ``M (1 + L S z)^(1 / L)``. Where the family's truncation or
        a random effect matters, they are adjusted until they do, and the table is refused if none will.
        """
        return lms.lms_table(self.fitted_model, newdata, centiles.choose_lines(cent, _TABLED, sd), random=random)

    def residual_summary(self, newdata: Any = None, *, rng: Any = None) -> pd.Series:
        """Mean, variance, skewness, kurtosis and Filliben correlation of the residuals: ideally 0, 1, 0, 3 and 1."""
        return residuals.residual_summary(self.fitted_model, newdata, rng=rng)

    def worm(
        self, xvar: Any = None, n_inter: int = 4, *, cuts: Any = None, newdata: Any = None, rng: Any = None
    ) -> pd.DataFrame:
        """The points of a worm plot (van Buuren and Fredriks 2001), whole or by ranges of `xvar`.

        Columns: ``group``, the normal ``quantile``, the residual's ``deviation`` from it, the pointwise 95% ``bound``,
        and a fitted ``cubic``. ``attrs["coefficients"]`` has each group's cubic, from the constant up. `cuts` gives
        the upper ends of the ranges in place of `n_inter`.
        """
        return residuals.worm(self.fitted_model, xvar, n_inter, cuts=cuts, newdata=newdata, rng=rng)

    def q_stats(
        self, xvar: Any = None, n_inter: int = 10, *, cuts: Any = None, newdata: Any = None, rng: Any = None
    ) -> pd.DataFrame:
        """Q statistics (Royston and Wright 2000) by ranges of `xvar`, by default the row order.

        Z1 to Z4 test the residuals' mean, variance, skewness and kurtosis in each range; beyond 2 they point to mu,
        sigma, nu and tau. The last three rows are the sums of squares, their degrees of freedom and their p-values.
        """
        return residuals.q_stats(self.fitted_model, xvar, n_inter, cuts=cuts, newdata=newdata, rng=rng)
