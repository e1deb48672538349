"""LMS tables: the form in which growth charts are published."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from scipy import special
from scipy.optimize.elementwise import find_root

from ...families import LMS, Distribution, IntegratedDistribution
from ...formula import warn
from ...model import FittedModel
from .. import grid
from ..data import PredictionData
from .centiles import read_centiles

#: The distribution of z for each family that has an LMS table. Its shape parameter is the table's T.
_KERNELS = {"BCCG": "NO", "BCPE": "PE", "BCT": "TF"}
#: Distances in z. Under the first, the fitted parameters serve as they are. The second is the last digit that charts
#: print. To the third, a table must give the model's centiles: its own, and those from the 3rd to the 97th.
_EXACT, _PRINTED, _USABLE = 1e-6, 0.01, 0.05
_USUAL = np.array([0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 0.97])[:, None]
#: How far from the fitted power a better one is sought.
_POWERS = 10.0


def lms_table(
    fitted: FittedModel, newdata: Any = None, cent: Any = (3, 50, 97), *, random: bool | str = True
) -> pd.DataFrame:
    """The covariates, L, M, S, any T, and centiles such as P50 that those give by Cole's formula."""
    is_coles = isinstance(fitted.family, LMS)
    kernel = "NO" if is_coles else _KERNELS.get(fitted.family.name.removesuffix("o"))
    if kernel is None:
        raise ValueError(f"An LMS table needs a BCCG, BCPE or BCT family, not {fitted.family.name}; use predict_all.")
    names = grid.covariates(fitted, random is True)
    if newdata is None:
        if len(names) != 1 or fitted.training.data[names[0]].dtype.kind not in "iuf":
            raise ValueError(
                "Pass newdata with the rows of the table; there is a default only for one numeric covariate."
            )
        column = fitted.training.data[names[0]]
        newdata = {names[0]: np.linspace(column.min(), column.max(), 101)}
    cases, (labels, own) = PredictionData(fitted, newdata, random), read_centiles(cent)
    params, p = cases.distribution.params, np.concatenate([own, _USUAL])
    tails = {"nu": params["tau"]} if kernel != "NO" else {}
    centiles, letters = cases.distribution.ppf(p), np.array([params["nu"], params["mu"], params["sigma"]])
    # A chart in Cole's own terms keeps its letters, and its centiles follow any rule that it has for its tails.
    if not is_coles or isinstance(cases.distribution, IntegratedDistribution):
        z = np.broadcast_to(Distribution(kernel, {"mu": 0.0, "sigma": 1.0, **tails}).ppf(p), centiles.shape)
        letters = _letters(letters, centiles, z, cases.index)
        centiles = letters[1] * special.inv_boxcox(letters[2] * z, letters[0])
    # SD lines are headed as in the WHO's tables.
    heads = [f"SD{abs(c):g}{'neg' * bool(c < 0)}" if labels.name == "sd" else f"P{c:g}" for c in labels]
    columns = dict(zip("LMST", [*letters, *tails.values()])) | dict(zip(heads, centiles))
    return pd.concat([cases.data[names], pd.DataFrame(columns, cases.index)], axis=1)


@np.errstate(all="ignore")
def _letters(fitted: np.ndarray, centiles: np.ndarray, z: np.ndarray, index: pd.Index) -> np.ndarray:
    """L, M and S. They are the `fitted` nu, mu and sigma, except on rows where those miss the centiles.

    Cole's formula knows nothing of a Box-Cox family's truncation, or of random effects. There, the letters are those
    that give the 3rd, 50th and 97th centiles exactly. The table's own `centiles`, which come before `_USUAL`, have no
    say in them, but must then be met too.
    """

    def misses(letters: np.ndarray) -> np.ndarray:
        return np.abs(special.boxcox(centiles / letters[1], letters[0]) / letters[2] - z)

    low, high = -len(_USUAL), -1
    before, median = misses(fitted)[low:].max(axis=0), centiles[low + len(_USUAL) // 2]

    def imbalance(power: np.ndarray, below: np.ndarray, above: np.ndarray, ratio: np.ndarray) -> np.ndarray:
        return special.boxcox(above, power) / special.boxcox(below, power) - ratio

    below, above = centiles[low] / median, centiles[high] / median
    power = find_root(imbalance, (fitted[0] - _POWERS, fitted[0] + _POWERS), args=(below, above, z[high] / z[low])).x
    letters = np.where(before > _EXACT, [power, median, special.boxcox(above, power) / z[high]], fitted)
    if (failed := ~(misses(letters) <= _USABLE).all(axis=0) & ~np.isnan(median)).any():
        raise ValueError(
            f"No L, M and S give this model's centiles by Cole's formula in {failed.sum():,} rows, the first being "
            f"{index[failed].tolist()[0]!r}. The family's truncation at zero matters there, or random effects do, and "
            "that formula ignores both. Ask for less extreme centiles, publish centiles(), or refit with family='LMS', "
            "which has no truncation."
        )
    if (moved := before > _PRINTED).any():
        warn(
            f"In {moved.sum():,} rows L, M and S are not nu, mu and sigma, but the values that give the centiles by "
            "Cole's formula, which ignores the family's truncation and any random effects."
        )
    return letters
