"""mgcv's smooths: s, te, ti and t2. Each is a product of marginal bases; s has only one."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any, Self

import numpy as np
from scipy.linalg import null_space

from .base import ANY_NUMBER, CONSTANT, BuiltIn, Term
from .bases import MARGINS, MAX_PRODUCT, marginal_basis, row_products, unset
from .deviations import Deviations
from .labels import as_text
from .margins import AdaptiveSpline, CyclicCubic, NaturalCubic
from .options import at_most_one, choice, flag, listed, number
from .penalties import diagonal_form, penalty_scale
from .thin_plate import ThinPlate

#: The class of each basis. Those with several penalties cannot be the margins of a tensor product.
BASES: dict[str, type[Term]] = MARGINS | {"ad": AdaptiveSpline, "sz": Deviations}
#: The penalty on those lines, relative to the least on any curved direction (Marra and Wood 2011).
SHRINKAGE = 0.1
#: Bases are summed over this many rows at a time.
_STEP = 2**15
#: A margin is written by its values at even points only if that change of basis is this well conditioned.
MAX_CONDITION = 1e10


class Product(BuiltIn):
    """Every product of one function from each margin, with a penalty along each margin.

    Attributes
    ----------
    bases, counts, fixed : list
        Each margin's name in `BASES`, its number of inputs, and whether it goes unpenalised.
    changes : list
        For each margin, the matrix that turns its own basis into the one used here, or None.
    centred : list
        Whether that matrix also removes the margin's constant.
    """

    inputs = ANY_NUMBER
    method = "REML"
    sums_to_zero = True
    in_params = False
    size_options = ("k",)
    margins: list[Any]
    bases: list[str]
    counts: list[int]
    fixed: list[bool]
    centred: list[bool]
    changes: list[np.ndarray | None]

    def _set_smoothing(self, sp: Any, lam: Any, label: Any) -> None:
        """mgcv's `sp`, in which a negative value asks for a choice, or else the lambdas themselves; and its `id`."""
        if label is not None:
            if not isinstance(label, str | int | float):
                raise ValueError(f"id must be one number or string, not {label!r}")
            self.id = as_text(label)
        given: list[Any] = [
            None if isinstance(v, int | float) and not v >= 0 else number("sp", v, 0) for v in listed(sp)
        ]
        if 0 < given.count(None) < len(given):
            raise ValueError("sp must give all of a term's smoothing parameters, or none")
        at_most_one(sp=sp, **{"lambda": lam})
        if lam is not None:
            self.lam = [number("lambda", value, 0) for value in listed(lam)]
        elif given and None not in given:
            self.lam = self.sp = given

    def _split(self, inputs: tuple[Any, ...]) -> list[tuple[Any, ...]]:
        ends = itertools.accumulate(self.counts)
        return [inputs[end - count : end] for count, end in zip(self.counts, ends)]

    def basis(self, *inputs: Any) -> np.ndarray:
        bases = [
            margin.basis(*own) if change is None else margin.basis(*own) @ change
            for margin, change, own in zip(self.margins, self.changes, self._split(inputs))
        ]
        return reduce(row_products, bases)

    def banded(self, *inputs: Any) -> tuple[np.ndarray, np.ndarray] | None:
        return self.margins[0].banded(*inputs) if len(self.margins) == 1 and self.changes[0] is None else None

    def enlargements(self, size: int, distinct: list[int]) -> list[dict[str, Any]]:
        """Each margin grows by the same factor for each of its variables."""
        if any(self.fixed) or self.bases == ["sz"]:
            return []
        sizes = [len(margin.penalty()) for margin in self.margins]
        factor, limits = (size / math.prod(sizes)) ** (1 / len(distinct)), map(max, self._split(tuple(distinct)))
        k = [min(int(old * factor**count + 0.5), most) for old, count, most in zip(sizes, self.counts, limits)]
        k = [max(new, old + (name == "cc")) for new, old, name in zip(k, sizes, self.bases)]  # a cycle's ends are one
        if all(new <= old + 1 for new, old in zip(k, sizes)):
            return []
        if len(k) > 1:
            return [{"k": k}]
        if self.counts == [1] and self.bases[0] in ("tp", "cr", "ps", "graded") and len(self.unpenalised()) == 2:
            return [{"k": k[0], "bs": name, "m": None} for name in ("ps", "graded")]  # both are banded, and so quick
        return [{"k": k[0]}]

    def _margin_penalty(self, j: int) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """A margin's penalty, with largest entry 1, and the vectors that it leaves free."""
        penalty, free, change = self.margins[j].penalty(), self.margins[j].unpenalised(), self.changes[j]
        if self.bases[j] in ("ts", "cs"):
            lines = np.linalg.qr(np.transpose(list(free.values())))[0][:, 1:]
            penalty = penalty + SHRINKAGE * np.linalg.eigvalsh(penalty)[len(free)] * lines @ lines.T
            free = {CONSTANT: free[CONSTANT]}
        if change is not None:
            penalty = change.T @ penalty @ change
            if self.centred[j]:  # a free function stays free when its mean is taken away
                change = np.column_stack([change, free.pop(CONSTANT)])
            free = {name: np.linalg.solve(change, vector)[: len(penalty)] for name, vector in free.items()}
        if self.fixed[j]:
            rest = null_space(np.reshape(list(free.values()), (len(free), len(penalty)))).T
            return 0 * penalty, free | {f"[{len(free) + i}]": vector for i, vector in enumerate(rest)}
        return penalty / np.abs(penalty).max(), free

    def penalties(self) -> list[np.ndarray]:
        if self.bases[0] not in MARGINS and not self.fixed[0]:
            return [penalty / np.abs(penalty).max() for penalty in self.margins[0].penalties()]
        own = [self._margin_penalty(j)[0] for j in range(len(self.margins))]
        units = [np.eye(len(penalty)) for penalty in own]
        every = [reduce(np.kron, [*units[:j], penalty, *units[j + 1 :]]) for j, penalty in enumerate(own)]
        return [penalty for penalty, fixed in zip(every, self.fixed) if not fixed] or every[:1]

    def sp_scales(self, reach: float) -> list[float]:
        if isinstance(self, s) and isinstance(margin := self.margins[0], ThinPlate):
            return [margin.sp_scale * float(margin.roughness.max())]
        return [penalty_scale(reach, penalty) for penalty in self.penalties()]

    def unpenalised(self) -> dict[str, np.ndarray]:
        own = [self._margin_penalty(j)[1] for j in range(len(self.margins))]
        if len(own) == 1:
            return own[0]
        return {
            CONSTANT if set(names) == {CONSTANT} else f"[{i}]": reduce(np.kron, [f[n] for f, n in zip(own, names)])
            for i, names in enumerate(itertools.product(*own))
        }

    def training_ranges(self) -> list[tuple[float, float] | None]:
        return [limits for margin in self.margins for limits in margin.training_ranges()]

    def training_levels(self) -> list[list[Any] | None]:
        return [found for m, count in zip(self.margins, self.counts) for found in m.training_levels() or [None] * count]

    def picture(self) -> str | None:
        return self.margins[0].picture() if len(self.margins) == 1 else None

    def polygons(self) -> dict[str, np.ndarray] | None:
        return self.margins[0].polygons()

    def details(self) -> dict[str, Any]:
        cyclic = [margin.details() for margin in self.margins if isinstance(margin, CyclicCubic)]
        periods = [period for own in cyclic for period in own["periods"]]
        return {"periods": periods, "calendar": any(own["calendar"] for own in cyclic)} if cyclic else {}

    def state(self) -> dict[str, Any]:
        return super().state() | {"margins": [margin.state() for margin in self.margins]}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        term = super().from_state(state)
        if len({len(part) for part in (term.margins, term.bases, term.counts, term.fixed, term.changes)}) > 1:
            raise ValueError(f"the margins of {cls.__name__} do not match")
        kinds = [BASES[choice("bs", name, tuple(BASES))] for name in term.bases]
        term.margins = [kind.from_state(saved) for kind, saved in zip(kinds, term.margins)]
        return term


class s(Product):
    """mgcv's smooth of one or more variables. Several share one scale, so they should have the same units."""

    def __init__(
        self,
        *x: Any,
        k: Any = None,
        fx: bool = False,
        bs: str = "tp",
        m: Any = None,
        xt: Any = None,
        limits: Any = None,
        calendar: bool = True,
        id: Any = None,
        sp: Any = None,
        lam: Any = None,
    ) -> None:
        self._set_smoothing(sp, lam, id)
        self.bases, self.counts = [choice("bs", bs, (*BASES, "re", "fs"))], [len(x)]
        self.fixed, self.centred, self.changes = [flag("fx", fx)], [False], [None]
        if bs == "sz":
            self.margins = [Deviations(x, unset(k), unset(m), xt, id is not None or self.fixed[0], calendar, limits)]
        else:
            self.margins = [marginal_basis(BASES[bs], bs, x, unset(k), m, xt, calendar, limits)]


class te(Product):
    """Tensor product (Wood 2006): a surface with its own smoothness along each margin, whatever their units.

    `d` gives each margin's number of variables. `k`, `bs`, `m`, `fx` and `xt` take one value, or one a margin.
    """

    def __init__(
        self,
        *x: Any,
        k: Any = None,
        bs: Any = "cr",
        m: Any = None,
        d: Any = None,
        fx: Any = False,
        np: bool = True,
        xt: Any = None,
        calendar: bool = True,
        id: Any = None,
        sp: Any = None,
        lam: Any = None,
    ) -> None:
        self._set_smoothing(sp, lam, id)
        self.counts = [1] * len(x) if d is None else [number("d", count or 0, 1, whole=True) for count in listed(d)]
        if sum(self.counts) != len(x):
            raise ValueError(f"d must add up to the number of variables, {len(x)}")
        names = [choice("bs", name, (*MARGINS, "re")) for name in self._each("bs", bs)]
        several = {"cr": "tp", "ps": "tp", "cs": "ts"}  # a margin of several variables is a thin-plate spline
        self.bases = [several.get(name, name) if count > 1 else name for name, count in zip(names, self.counts)]
        self.fixed = [flag("fx", value) for value in self._each("fx", fx)]
        self.centred = [False] * len(self.counts)
        sizes = [number("k", size, 1, whole=True) or 5**n for size, n in zip(self._each("k", unset(k)), self.counts)]
        if math.prod(sizes) > MAX_PRODUCT:
            raise ValueError(f"it has {math.prod(sizes):,} coefficients, and the limit is {MAX_PRODUCT:,}; lower k")
        extras = [xt if name == "mrf" or "mrf" not in names else None for name in names]
        extras = self._each("xt", xt) if isinstance(xt, list) else extras
        options = zip(self.bases, self._split(x), sizes, self._each("m", m), extras)
        self.margins = [marginal_basis(MARGINS[margin[0]], *margin, calendar) for margin in options]
        self.changes = [_by_values(margin) if flag("np", np) else None for margin in self.margins]

    def _each(self, name: str, value: Any) -> list[Any]:
        values, count = listed(value), len(self.counts)
        if len(values) not in (1, count):
            raise ValueError(f"{name} must have one value, or one for each of the {count} margins")
        return values * (count // len(values))


class ti(te):
    """A tensor product without the main effects: each margin, or each that `mc` marks, sums to zero over the rows."""

    def __init__(self, *x: Any, mc: Any = True, row_weights: np.ndarray | None = None, **options: Any) -> None:
        super().__init__(*x, **options)
        self.centred = [flag("mc", value) for value in self._each("mc", mc)]
        for j, (margin, own) in enumerate(zip(self.margins, self._split(x))):
            if self.centred[j]:
                centring = null_space([sum(weights @ basis for basis, weights in _blocks(margin, own, row_weights))])
                by_values = None if self.changes[j] is None else _by_values(margin, centring)
                self.changes[j] = centring if by_values is None else by_values


class t2(te):
    """A tensor product with a ridge penalty on each of its parts (Wood, Scheipl and Faraway 2013).

    Each margin is split into its free and its penalised functions, and a part takes one of the two from each. If
    `full`, each free function counts apart. `parts` numbers every coefficient's part, with 0 for the unpenalised.
    """

    parts: np.ndarray

    def __init__(self, *x: Any, full: Any = False, row_weights: np.ndarray | None = None, **options: Any) -> None:
        if unused := options.keys() & {"fx", "np"}:
            raise ValueError(f"it takes no {min(unused)}")
        super().__init__(*x, np=False, **options)
        kinds = []
        for j, (margin, own) in enumerate(zip(self.margins, self._split(x))):
            penalty, free = self._margin_penalty(j)
            self.changes[j] = split_basis(penalty, free, mean_products(margin, own, row_weights))
            kinds.append([i * flag("full", full) if i < len(free) else -1 for i in range(len(penalty))])
        names = [own if -1 in own else () for own in itertools.product(*kinds)]
        self.parts = np.array(list(map({name: i for i, name in enumerate(dict.fromkeys([(), *names]))}.get, names)))

    def penalties(self) -> list[np.ndarray]:
        return [np.diag(1.0 * (self.parts == part)) for part in np.unique(self.parts[self.parts > 0])]

    def unpenalised(self) -> dict[str, np.ndarray]:
        unit = np.eye(len(self.parts))
        return {f"[{i}]" if i else CONSTANT: unit[i] for i in np.flatnonzero(self.parts == 0)}


def split_basis(penalty: np.ndarray, free: dict[str, np.ndarray], products: np.ndarray) -> np.ndarray:
    """The change of basis to the `free` functions, made orthonormal in turn, and then some with a ridge penalty.

    `products` are the basis functions' `mean_products`. The penalised ones get mean squares that add up to 1.
    """
    penalised = diagonal_form([penalty], len(free))[1]
    lines = np.reshape(list(free.values()), (len(free), len(penalty))).T
    lines = np.linalg.solve(np.linalg.cholesky(lines.T @ products @ lines), lines.T).T
    return np.hstack([lines, penalised / np.sqrt(np.vdot(penalised, products @ penalised))])


def mean_products(term: Term, inputs: Sequence[Any], weights: np.ndarray | None) -> np.ndarray:
    """The mean over the rows of the product of each pair of basis functions."""
    total = sum(((basis.T * own) @ basis for basis, own in _blocks(term, inputs, weights)), np.zeros(()))
    return total / (len(inputs[0]) if weights is None else weights.sum())


def _blocks(term: Term, inputs: Sequence[Any], weights: np.ndarray | None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The basis and the weights on each block of rows."""
    weights = np.ones(len(inputs[0])) if weights is None else weights
    for start in range(0, len(weights), _STEP):
        yield term.basis(*(x[start : start + _STEP] for x in inputs)), weights[start : start + _STEP]


def _by_values(margin: Term, within: np.ndarray | None = None) -> np.ndarray | None:
    """The change of basis after which a margin's coefficients are its values at evenly spaced points.

    A tensor's penalty along one margin is summed over the coefficients of the others, and this makes that sum an
    average over their ranges. Cubic regression splines need no change. `within` restricts the basis first.
    """
    limits = margin.training_ranges()
    if isinstance(margin, NaturalCubic) or len(limits) > 1 or limits[0] is None:
        return None
    within = np.eye(len(margin.penalty())) if within is None else within
    values = margin.basis(np.linspace(*limits[0], within.shape[1])) @ within
    return within @ np.linalg.inv(values) if np.linalg.cond(values) < MAX_CONDITION else None
