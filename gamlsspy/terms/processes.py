"""Low-rank Gaussian processes (Kammann and Wand 2003), of any number of variables."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from .options import listed, number
from .penalties import penalty_scale
from .thin_plate import MAX_SIZE, SAMPLE, ThinPlate, basis_size, leading_eigenvectors

#: By mgcv's number, the correlation at r ranges apart: spherical, power exponential, and Matérn's 3/2, 5/2 and 7/2.
CORRELATIONS = {
    1: lambda r, power: np.where(r < 1, 1 - r * (1.5 - 0.5 * r * r), 0.0),
    2: lambda r, power: np.exp(-(r**power)),
    3: lambda r, power: np.exp(-r) * (1 + r),
    4: lambda r, power: np.exp(-r) * (1 + r * (1 + r / 3)),
    5: lambda r, power: np.exp(-r) * (1 + r * (1 + r * (2 / 5 + r / 15))),
}
#: An eigenvector with under this share of the greatest variance is rounding, and is left out.
_NO_VARIANCE = 1e-13


class GaussianProcess(ThinPlate):
    """A plane, plus the leading eigenfunctions of a process with the correlation numbered `kind`.

    `settings` is mgcv's ``m``: that number, negative for a constant in place of the plane; the range, by default the
    greatest distance between two points; and the `power`. The range is kept as `reach`, in `units`.
    """

    kind: int
    reach: float
    power: float

    def __init__(self, *x: Any, size: int | None = None, settings: Any = None) -> None:
        if len(given := listed(settings)) > 3:
            raise ValueError("m must be at most three numbers: the correlation, its range and its power")
        kind, reach, power = given + [None] * (3 - len(given))
        kind = number("the first of m", 3 if kind is None else kind, -5, 5, whole=True)
        self.kind, self.order = number("the size of the first of m", abs(kind), 1, 5, whole=True), 1 + (kind > 0)
        self.power = number("the third of m", 1 if power is None else power, 0.01, 2)
        points, distinct = self._sample(x, 1.0, SAMPLE)
        reach = number("the second of m", reach, -np.inf) or 0.0
        self.reach = float(reach / self.units[0] if reach > 0 else cdist(points, points).max())
        free = self._independent_polynomials(points).shape[1]
        size = basis_size(size, len(x) + 1 + (10, 30, 100)[min(len(x), 3) - 1], free + 1, MAX_SIZE, distinct)
        variances, vectors = leading_eigenvectors(self._radial(points, points), size - free)
        kept = variances > _NO_VARIANCE * variances.max()
        values, self.roughness = vectors[:, kept] * np.sqrt(len(points)), len(points) / variances[kept]
        columns = np.hstack([vectors * variances, self._polynomials((points - points.mean(axis=0)) * self.units)])
        self.sp_scale = penalty_scale(np.abs(columns).sum(axis=1).max(), variances[None])
        self._place_knots(points, size)
        self.mixing = self._rewritten(points, values, self._radial(self.knots, points) @ (values / variances[kept]))

    def _radial(self, points: np.ndarray, centres: np.ndarray, unit: float = 1.0) -> np.ndarray:
        return CORRELATIONS[self.kind](cdist(points, centres) / self.reach, self.power)

    @property
    def _is_piecewise(self) -> bool:
        return False

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Any:
        term = super().from_state(state)
        number("the correlation", term.kind, 1, 5)
        return term
