"""The bases with one penalty, by mgcv's names. Tensor products and curves by level are built from them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .base import Term
from .maps import MarkovField
from .margins import AdaptiveSpline, CyclicCubic, EvenSpline, GradedSpline, NaturalCubic
from .options import choice, listed
from .processes import GaussianProcess
from .thin_plate import ThinPlate

#: The class of each basis. "ts" and "cs" are "tp" and "cr" with a penalty on their straight lines too.
MARGINS: dict[str, type[Term]] = {
    "tp": ThinPlate,
    "ts": ThinPlate,
    "cr": NaturalCubic,
    "cs": NaturalCubic,
    "cc": CyclicCubic,
    "ps": EvenSpline,
    "graded": GradedSpline,
    "gp": GaussianProcess,
    "mrf": MarkovField,
}
#: The most coefficients in a product of bases.
MAX_PRODUCT = 2000
#: The one option besides its size that a basis takes, if it is not ``m``.
_OPTION: dict[type[Term], str | None] = {
    NaturalCubic: None,
    GradedSpline: None,
    MarkovField: "xt",
    CyclicCubic: "limits",
}


def unset(value: Any) -> Any:
    """mgcv writes NA, or -1, for an option left at its default."""
    if isinstance(value, list | tuple | np.ndarray):
        return [unset(item) for item in listed(value)]
    return None if isinstance(value, int | float) and (value == -1 or math.isnan(value)) else value


def marginal_basis(
    kind: type[Term], name: str, x: tuple[Any, ...], size: Any, m: Any, extra: Any, calendar: Any, limits: Any = None
) -> Term:
    """One basis. An option that it has no use for is an error."""
    own, takes = {"m": unset(m), "xt": extra, "limits": limits}, _OPTION.get(kind, "m")
    if issubclass(kind, NaturalCubic) and m == 2:  # the order that these have anyway
        own["m"] = None
    if unused := [option for option, value in own.items() if value is not None and option != takes]:
        raise ValueError(f"the basis {name!r} takes no {unused[0]}")
    if kind is GaussianProcess:  # here -1 is the spherical correlation, without a plane
        return GaussianProcess(*x, size=size, settings=[v if v == -1 else unset(v) for v in listed(m)])
    if kind is ThinPlate:
        return ThinPlate(*x, size=size, order=own["m"])
    if len(x) > 1:
        advice = "" if kind is AdaptiveSpline else "; use te() for several"
        raise ValueError(f"the basis {name!r} is for one variable{advice}")
    if kind is CyclicCubic:
        return CyclicCubic(x[0], size, limits, calendar)
    return kind(x[0], size, *([own[takes]] if takes else []))  # type: ignore[call-arg]


def inner_basis(xt: Any) -> str:
    """The name of the basis of each level's curve, from ``xt="cr"`` or ``xt=list(bs="cr")``."""
    if isinstance(xt, dict):
        if unknown := xt.keys() - {"bs"}:
            raise ValueError(f"xt takes no {min(unknown)} here")
        xt = xt["bs"]
    return choice("the basis in xt", "tp" if xt is None else xt, ("tp", "cr", "cc", "ps", "gp"))


def row_products(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Each column of `a` times each of `b`."""
    return (a[:, :, None] * b[:, None, :]).reshape(len(a), a.shape[1] * b.shape[1])
