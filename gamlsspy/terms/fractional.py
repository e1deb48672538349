"""Fractional polynomials (Royston and Altman 1994): bfp with given powers, fp with chosen ones."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from .base import BuiltIn, Term
from .options import distinct_values, number

POWERS = (-2.0, -1.0, -0.5, 0.0, 0.5, 1.0, 2.0, 3.0)
#: How many of the best-looking sets of powers are fitted in full at each round.
FINALISTS = 3
#: Among columns of unit length, a direction shorter than this is rounding.
REDUNDANT = 1e-10


def read_powers(powers: Any) -> list[float]:
    found = [number("powers", power, -20, 20) for power in np.ravel(powers).tolist()]
    if not 1 <= len(found) <= 10:
        raise ValueError("powers must hold from 1 to 10 numbers")
    return found


def power_columns(x: np.ndarray, powers: list[float], shift: float, scale: float) -> np.ndarray:
    """The columns of `bfp`."""
    z = (x + shift) / scale
    if (z <= 0).any():
        raise ValueError(f"it is defined only above {0 - shift:g}, but got {np.nanmin(x):g}")
    log, columns = np.log(z), []
    for i, power in enumerate(powers):
        repeats = powers[:i].count(power)
        columns.append(log ** (repeats + 1) if power == 0 else z**power * log**repeats)
    return np.column_stack(columns)


class bfp(BuiltIn):
    """Powers of (x + shift) / scale. Power 0 is the logarithm, and a repeated power is multiplied by it.

    Parameters
    ----------
    x : column or expression
        The covariate.
    powers : list of float
        The powers, such as ``c(0.5, 2)``.
    shift, scale : float, optional
        The powers are of (x + shift) / scale. By default x is shifted if it is not positive, and divided by a power of
        ten.

    References
    ----------
    Royston, P. and Altman, D. G. (1994). Regression using fractional polynomials of continuous covariates: parsimonious
    parametric modelling. Applied Statistics 43, 429-467.

    Examples
    --------
    >>> import gamlsspy as gl, statsmodels.api as sm
    >>> engel = sm.datasets.engel.load_pandas().data
    >>> fit = gl.gamlss("foodexp ~ bfp(income, c(0, 1))", family="GA", data=engel)
    >>> fit.predict({"income": [500, 1000]}).round(-1).tolist()
    [350.0, 650.0]
    """

    powers: list[float]
    limits: list[float]
    shift: float
    scale: float

    def __init__(self, x: Any, powers: Any = (1, 2), shift: float | None = None, scale: float | None = None) -> None:
        self.powers = read_powers(powers)
        values = distinct_values(x, len(self.powers) + 1)
        self.limits = [float(values[0]), float(values[-1])]
        lift = 0.0 if values[0] > 0 else np.diff(values).min() - values[0]
        self.shift = float(lift) if shift is None else number("shift", shift, -np.inf)
        usual = 10.0 ** np.trunc(np.log10(values[-1] - values[0]))
        self.scale = float(usual) if scale is None else number("scale", scale, 1e-300)

    def basis(self, x: np.ndarray) -> np.ndarray:
        return power_columns(x, self.powers, self.shift, self.scale)

    def penalty(self) -> np.ndarray:
        return np.zeros((len(self.powers), len(self.powers)))

    def unpenalised(self) -> dict[str, np.ndarray]:
        return {f"[{i}]": row for i, row in enumerate(np.eye(len(self.powers)))}

    def training_range(self) -> tuple[float, float]:
        return self.limits[0], self.limits[1]

    def details(self) -> dict[str, Any]:
        return {"powers": list(self.powers)}


class fp(bfp):
    """The best `npoly` powers from -2, -1, -0.5, 0, 0.5, 1, 2 and 3. Each costs one more degree of freedom.

    Parameters
    ----------
    x : column or expression
        The covariate.
    npoly : int
        The number of powers, from 1 to 3.
    shift, scale : float, optional
        The powers are of (x + shift) / scale. By default x is shifted if it is not positive, and divided by a power of
        ten.

    References
    ----------
    Royston, P. and Altman, D. G. (1994). Regression using fractional polynomials of continuous covariates: parsimonious
    parametric modelling. Applied Statistics 43, 429-467.

    Examples
    --------
    >>> import gamlsspy as gl, statsmodels.api as sm
    >>> engel = sm.datasets.engel.load_pandas().data
    >>> fit = gl.gamlss("foodexp ~ fp(income, npoly=1)", family="GA", data=engel)
    >>> fit.get_smooth().powers
    [0.0]
    """

    def __init__(self, x: Any, npoly: int = 2, shift: float | None = None, scale: float | None = None) -> None:
        self.extra_df = number("npoly", npoly, 1, 3, whole=True)
        super().__init__(x, [1, 2, 3][: self.extra_df], shift, scale)

    def with_powers(self, powers: Sequence[float]) -> fp:
        other = copy.copy(self)
        other.powers = list(powers)
        return other

    def candidates(self) -> tuple[fp, dict[tuple[float, ...], list[int]]]:
        """A term with every column that a choice could use, and the columns of each choice."""
        npoly = self.extra_df
        columns = {
            powers: [POWERS.index(power) * npoly + powers[:i].count(power) for i, power in enumerate(powers)]
            for powers in itertools.combinations_with_replacement(POWERS, npoly)
        }
        return self.with_powers([power for power in POWERS for _ in range(npoly)]), columns

    def search_space(self) -> fp:
        return self.candidates()[0]

    def proposals(self, design: np.ndarray, target: np.ndarray) -> list[Term]:
        every, choices = self.candidates()
        curves = np.arange(0, design.shape[1], len(every.powers))
        sets = np.array([np.add.outer(curves, columns).ravel() for columns in choices.values()])
        lengths = np.linalg.norm(design, axis=0)
        unit = design / np.where(lengths > 0, lengths, 1.0)
        spans, sizes, _ = np.linalg.svd(unit[:, sets].transpose(1, 0, 2), full_matrices=False)
        explained = ((target @ spans) ** 2 * (sizes > REDUNDANT)).sum(axis=1)
        return [self.with_powers(list(choices)[i]) for i in np.argsort(-explained, kind="stable")[:FINALISTS]]

    def searched_df(self) -> float:
        return 2.0 * self.extra_df
