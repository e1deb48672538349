"""Pairwise comparisons of marginal means."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse, special
from statsmodels.stats.multitest import multipletests, multitest_alias

from .estimates import Estimates
from .population import MAX_SETTINGS
from .tukey import tukey_critical, tukey_p
from .wald import exponentiated

#: The scale on which each kind of contrast is a difference, the slope of that scale, and the means that it needs.
_SCALES = {
    "ratio": (np.log, lambda mean: 1 / mean, "positive"),
    "odds_ratio": (special.logit, lambda mean: 1 / (mean * (1 - mean)), "between 0 and 1"),
}


@dataclass(frozen=True)
class Comparison:
    """The arguments of `marginal_means` that concern its contrasts. They are checked before any is asked for."""

    contrast: str
    adjust: str
    alpha: float

    def __post_init__(self) -> None:
        if self.contrast not in ("difference", *_SCALES):
            raise ValueError(f"contrast must be 'difference', 'ratio' or 'odds_ratio', not {self.contrast!r}.")
        if self.adjust not in ("tukey", "none") and str(self.adjust).lower() not in multitest_alias:
            raise ValueError(
                "adjust must be 'tukey', 'none', or a method of statsmodels' multipletests such as 'holm', "
                f"not {self.adjust!r}."
            )

    def pairs(self, means: Estimates, labels: list[str], within: pd.DataFrame, count: int) -> pd.DataFrame:
        """The contrasts in each run of `count` means. `within` has the settings that a run shares."""
        if len(labels) * (count - 1) > 2 * MAX_SETTINGS:
            raise ValueError(f"{count:,} means make too many pairs; the limit is {MAX_SETTINGS:,}.")
        starts = np.arange(0, len(labels), count)[:, None]
        first, second = ((starts + side).ravel() for side in np.triu_indices(count, 1))
        identity = sparse.eye_array(len(labels), format="csr")
        table = self._tested(self._on_scale(means).combined(identity[second] - identity[first]), count)
        if self.contrast in _SCALES:
            table = exponentiated(table)
        sign = "/" if self.contrast in _SCALES else "-"
        table.insert(0, "contrast", [f"{labels[j]} {sign} {labels[i]}" for i, j in zip(first, second)])
        return pd.concat([within.take(first).reset_index(drop=True), table], axis=1)

    @np.errstate(all="ignore")
    def _on_scale(self, means: Estimates) -> Estimates:
        if self.contrast not in _SCALES:
            return means
        function, slope, needed = _SCALES[self.contrast]
        if (bad := np.isfinite(means.value) & ~np.isfinite(function(means.value))).any():
            raise ValueError(
                f"contrast={self.contrast!r} needs means that are {needed}, but one is {means.value[bad][0]:g}."
            )
        return replace(means.combined(sparse.diags_array(slope(means.value))), value=function(means.value))

    def _tested(self, differences: Estimates, count: int) -> pd.DataFrame:
        table = differences.table(self.alpha)
        adjusted, known = table["p_value"].to_numpy(copy=True), table["p_value"].notna().to_numpy()
        if self.adjust == "tukey" and known.any():
            centre, (se, df) = differences.corrected.value, differences.corrected.errors()
            df = np.broadcast_to(np.nan_to_num(df, nan=1.0) if differences.fitted.use_t else np.inf, se.shape)
            adjusted[known] = tukey_p(centre[known] / se[known], count, df[known])
            reach = tukey_critical(self.alpha, count, df) * se
            table = table.assign(conf_low=centre - reach, conf_high=centre + reach)
        elif self.adjust != "none" and known.any():
            adjusted[known] = multipletests(adjusted[known], method=self.adjust)[1]
        table.insert(4, "p_adjusted", adjusted)
        return table
