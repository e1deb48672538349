"""What having chosen the smoothing adds to the covariance and to AIC's degrees of freedom (Wood, Pya and Säfken 2016).

The covariance C = (H + S)^-1 takes the lambdas as known. An error in their logs changes the diagonal precision S by
some D. That moves the estimates b by -CDb, and a root R of C by -CDR / 2. Averaged over those errors, C grows by

    W = C M C,    where M = E[D (bb' + C / 4) D].

AIC then counts tr(WH) more degrees of freedom. With F = CH, it counts no more than tr(2F - F^2) in all, which is what
a fit to noise gains in deviance.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from ..design import Key, Layout
from ..fitting import Optimum
from ..linalg import LinearMap, symmetric_root


def widening(layout: Layout, optimum: Optimum, covariance: np.ndarray, dispersions: list[float]) -> tuple[Any, float]:
    """W and those degrees of freedom, given the fixed coefficients' `covariance` and each parameter's dispersion."""
    if not (optimum.lambda_errors and np.isfinite(covariance.diagonal()).all()):
        return None, 0.0
    places, changes = _changes(layout, optimum.thetas, optimum.lambda_errors)
    unit = np.array(dispersions)[layout.owner[: layout.fixed]]
    precision, changes = layout.penalty(optimum.thetas).diagonal[: layout.fixed] / unit, changes / unit[places]
    b, across = optimum.coefs[places], np.asarray(covariance[places])
    own = across[:, places]
    middle = changes.T @ changes * (np.outer(b, b) + own / 4)
    unshrunk = own - (across * precision) @ across.T  # CHC
    df = min(np.sum(middle * unshrunk), precision[places] @ unshrunk.diagonal())
    if not isinstance(covariance, LinearMap):
        return across.T @ middle @ across, max(float(df), 0.0)
    root = across.T @ symmetric_root(middle)  # beside a large factor it stays compact
    return LinearMap(sparse.csr_array(covariance.shape), root, root), max(float(df), 0.0)


def _changes(
    layout: Layout, thetas: Mapping[Key, np.ndarray], errors: Mapping[Key, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients whose precision was chosen, and its change along each error: one row an error."""
    places, changes = [], []
    for key, own in errors.items():
        precision, where = layout.precisions[key]
        places.append(np.arange(where.start, where.stop))
        shapes = getattr(precision, "shapes", None)
        changes.append((own * thetas[key]) @ (np.ones((1, len(places[-1]))) if shapes is None else shapes))
    return np.concatenate(places), np.hstack(changes)
