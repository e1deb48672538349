"""A Markov random field: an effect for each region of a map, drawn towards those of its neighbours."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import eigh
from scipy.sparse.csgraph import connected_components, laplacian

from .base import CONSTANT, BuiltIn
from .labels import as_text, known_positions
from .options import listed, number

#: The field is a dense block, whose time grows with the cube of this.
MAX_REGIONS = 4000


class MarkovField(BuiltIn):
    """The penalty is the sum of squared differences between neighbours.

    Attributes
    ----------
    regions : list of str
        Every region of the map, with or without rows.
    borders : array
        The positions of each pair of neighbours.
    patterns : array or None
        If `size` is less than the number of regions: the smoothest patterns over the map, which are then the basis.
    """

    regions: list[str]
    borders: np.ndarray
    patterns: np.ndarray | None = None
    outlines: list[np.ndarray] | None = None

    def __init__(self, x: Any, size: int | None = None, extra: Any = None) -> None:
        neighbours, polygons = _read_map(extra)
        self.regions = list(neighbours)
        place = {region: i for i, region in enumerate(self.regions)}
        pairs = set()
        for region, others in neighbours.items():
            for other in others:
                if other not in place:
                    raise ValueError(f"{other!r}, a neighbour of {region!r}, is not a region of the map")
                pairs.add((place[region], place[other]))
        if lone := sorted((a, b) for a, b in pairs if (b, a) not in pairs):
            a, b = (self.regions[i] for i in lone[0])
            raise ValueError(f"{a!r} has {b!r} as a neighbour, but {b!r} does not have {a!r}; list neighbours by label")
        self.borders = np.array(sorted((a, b) for a, b in pairs if a < b), dtype=int).reshape(-1, 2)
        if not len(self.borders):
            raise ValueError("no region of the map has a neighbour")
        if polygons:
            self.outlines = [polygons.get(region, np.zeros((0, 2))) for region in self.regions]
        counts = np.bincount(self._codes(x), minlength=len(self.regions))
        parts = self._parts()
        if len(empty := np.flatnonzero(counts @ parts == 0)):
            region = self.regions[parts[:, empty[0]].argmax()]
            raise ValueError(f"no region joined to {region!r} has rows; give it a neighbour, or take it off the map")
        size = number("k", size, parts.shape[1] + 1, len(self.regions), whole=True)
        if size is not None and size < len(self.regions):
            mass = np.diag(np.maximum(counts, 1.0) / counts.sum())
            smoothest = eigh(self._laplacian(), mass, subset_by_index=(parts.shape[1], size - 1))[1]
            self.patterns = np.hstack([parts, smoothest])

    def _codes(self, x: Any) -> np.ndarray:
        return known_positions(x, self.regions, "the region {} is not on the map")

    def _graph(self) -> Any:
        graph = sparse.coo_array((np.ones(len(self.borders)), tuple(self.borders.T)), shape=(len(self.regions),) * 2)
        return graph + graph.T

    def _laplacian(self) -> np.ndarray:
        return laplacian(self._graph()).toarray()

    def _parts(self) -> np.ndarray:
        """An indicator column for each connected part of the map."""
        count, part = connected_components(self._graph())
        return np.eye(count)[part]

    def basis(self, x: Any) -> np.ndarray:
        codes = self._codes(x)
        return 1.0 * (codes[:, None] == np.arange(len(self.regions))) if self.patterns is None else self.patterns[codes]

    def banded(self, x: Any) -> tuple[np.ndarray, np.ndarray] | None:
        return (self._codes(x), np.ones((len(x), 1))) if self.patterns is None else None

    def penalty(self) -> np.ndarray:
        return self._laplacian() if self.patterns is None else self.patterns.T @ self._laplacian() @ self.patterns

    def unpenalised(self) -> dict[str, np.ndarray]:
        parts = self._parts()
        if self.patterns is not None:
            parts = np.eye(self.patterns.shape[1], parts.shape[1])
        return {CONSTANT: parts.sum(axis=1)} | {f"[{i}]": parts[:, i] for i in range(1, parts.shape[1])}

    def training_levels(self) -> list[list[Any] | None]:
        return [self.regions]

    def picture(self) -> str:
        return "map"

    def polygons(self) -> dict[str, np.ndarray] | None:
        return None if self.outlines is None else dict(zip(self.regions, self.outlines))


def _read_map(extra: Any) -> tuple[dict[str, list[str]], dict[str, np.ndarray]]:
    """The neighbours and the polygons in mgcv's `xt`, by region. Without the first, they come from the second."""
    if not isinstance(extra, Mapping) or not extra:
        raise ValueError("a map needs xt=list(nb=name), where name is a dict from each region to its neighbours")
    for key, value in extra.items():
        if key not in ("nb", "polys"):
            raise ValueError(f"xt may hold nb and polys, not {key!r}")
        if not isinstance(value, Mapping):
            raise ValueError(f"{key} must be a dict with an entry for each region")
        if len(value) > MAX_REGIONS:
            raise ValueError(f"the map has {len(value):,} regions, and the limit is {MAX_REGIONS:,}")
        if len({as_text(region) for region in value}) < len(value):
            raise ValueError(f"two regions in {key} have the same label")
    polygons = read_polygons(extra.get("polys", {}))
    if "nb" not in extra:
        return _touching(polygons), polygons
    neighbours = {
        as_text(k): [as_text(v) for v in listed(others) if v is not None] for k, others in extra["nb"].items()
    }
    return neighbours, polygons


def read_polygons(polygons: Mapping[Any, Any]) -> dict[str, np.ndarray]:
    """Each region's outline as an array of x and y, by its label as text."""
    found = {}
    for region, outline in polygons.items():
        try:
            found[as_text(region)] = points = np.array(outline, dtype=float)
        except (TypeError, ValueError):
            points = np.zeros(0)
        if points.ndim != 2 or points.shape[1] != 2:
            raise ValueError(f"the polygon of {region!r} must be rows of x and y, with a row of NaN between its parts")
    return found


def _touching(polygons: dict[str, np.ndarray]) -> dict[str, list[str]]:
    """Regions are neighbours if their outlines share a vertex."""
    meeting: dict[tuple[float, ...], set[str]] = {}
    for region, outline in polygons.items():
        for vertex in outline[np.isfinite(outline).all(axis=1)].tolist():
            meeting.setdefault(tuple(vertex), set()).add(region)
    neighbours: dict[str, list[str]] = {region: [] for region in polygons}
    for regions in meeting.values():
        for region, other in itertools.permutations(regions, 2):
            neighbours[region].append(other)
    return neighbours
