"""Rewriting a term's coefficients so that each of its penalties is diagonal."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import null_space

from .base import Term
from .options import choice

#: An eigenvalue under this share of the largest is rounding, so its direction is unpenalised.
NULL_EIGENVALUE = 1e-12
#: Transformed penalties have entries up to 1. More than this off the diagonal is not rounding.
OFF_DIAGONAL = 1e-3


@dataclass
class Diagonalised:
    """A term's coefficients written as ``free @ a + penalised @ u``, with `names` for the unpenalised a.

    Penalty j is ``sum(diagonals[j] * u**2)``. A single penalty's diagonal is all ones. If `is_lasso`, the penalty
    is ``sum(abs(u))`` instead.
    """

    names: list[str]
    free: np.ndarray
    penalised: np.ndarray
    diagonals: np.ndarray
    is_lasso: bool = False


def diagonalise(term: Term) -> Diagonalised:
    named = term.unpenalised()
    if (rows := term.lasso()) is not None:
        if named is None:
            named = _numbered(null_space(rows))
        penalised, diagonals = np.linalg.pinv(rows), np.ones((1, len(rows)))
    else:
        penalties = [np.asarray(penalty, dtype=float) for penalty in term.penalties()]
        _check_settings(term, len(penalties))
        null, penalised, diagonals = diagonal_form(penalties, None if named is None else len(named))
        named = _numbered(null) if named is None else named
    free = np.reshape(list(named.values()), (len(named), len(penalised))).T
    return Diagonalised(list(named), free, penalised, diagonals, rows is not None)


def diagonal_form(penalties: list[np.ndarray], nullity: int | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The `free`, `penalised` and `diagonals` of some penalties. `nullity` counts the first, if that is known."""
    sizes = np.array([np.abs(penalty).max() or 1.0 for penalty in penalties] if len(penalties) > 1 else [1.0])
    penalties = [penalty / size for penalty, size in zip(penalties, sizes)]
    values, vectors = np.linalg.eigh(sum(penalties))
    if nullity is None:
        nullity = int(np.sum(values <= NULL_EIGENVALUE * values[-1]))
    penalised = vectors[:, nullity:] / np.sqrt(np.abs(values[nullity:]))
    diagonals = np.ones((1, penalised.shape[1]))
    if len(penalties) > 1:
        rotation, diagonals = _common_axes([penalised.T @ penalty @ penalised for penalty in penalties])
        penalised, diagonals = penalised @ rotation, diagonals * sizes[:, None]
    return vectors[:, :nullity], penalised, diagonals


def penalty_scale(reach: float, penalty: np.ndarray) -> float:
    """The lambda for which mgcv's ``sp`` is 1: that which makes the penalty's greatest absolute row sum `reach`^2.

    `reach` is the basis's greatest absolute row sum.
    """
    return float(reach**2 / (np.linalg.norm(penalty, 1) or 1.0))


def _check_settings(term: Term, count: int) -> None:
    choice("method", term.method, ("ML", "REML", "GAIC", "GCV"))
    if count > 1 and (term.df is not None or term.max_df is not None):
        raise ValueError("df cannot set several smoothing parameters")
    if isinstance(term.lam, list) and len(term.lam) != count:
        raise ValueError(f"it has {count} penalties, but {len(term.lam)} smoothing parameters are given")


def _numbered(vectors: np.ndarray) -> dict[str, np.ndarray]:
    return {f"[{i}]": vector for i, vector in enumerate(vectors.T)}


def _common_axes(parts: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The rotation that makes diagonal several matrices whose sum is the identity, and their diagonals.

    If one exists, it is given by the eigenvectors of a mixture of them with unrelated weights.
    """
    rotation = np.linalg.eigh(sum(j ** (1 / np.e) * part for j, part in enumerate(parts)))[1]
    rotated = np.array([rotation.T @ part @ rotation for part in parts])
    diagonals = rotated.diagonal(axis1=1, axis2=2)
    if np.abs(rotated - diagonals[:, :, None] * np.eye(len(rotation))).max(initial=0.0) > OFF_DIAGONAL:
        raise ValueError("no change of basis makes all its penalties diagonal; split it into several terms")
    return rotation, np.where(diagonals > NULL_EIGENVALUE, diagonals, 0.0)
