"""What truncated, clipped and inflated families share: each is made from any other family."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from ..core.base import Family
from ..core.definition import Cusp
from ..links import Link
from ..types import Array, Columns, Pair


class Wrapper(Family):
    """The family ``base``, changed by the function that is named ``how``. It keeps the parameters of ``base``."""

    how: str

    def __init__(self, base: Family, arguments: str, **links: str | Link) -> None:
        """``arguments`` is the text of that function's other arguments. A subclass first sets what it adds."""
        self.base, self._arguments = base, arguments
        self.name = f"{self.how}({base.name}, {arguments})"
        self.description = f"{base.description or base.name}, {self.how}"
        self.parameters, self.data_columns = base.parameters + self.parameters, base.data_columns | self.data_columns
        self.restarts, self.limits, self.regular = base.restarts, base.limits, base.regular
        self.binomial, self.categories = base.binomial, base.categories
        super().__init__(**({f"{name}_link": link for name, link in base.links.items()} | links))

    def __repr__(self) -> str:
        return f"{self.how}({self.base!r}, {self._arguments})"

    @abstractmethod
    def around(self, family: Family) -> Self:
        """Another family, changed in the same way."""

    def is_needless(self, family: Family) -> bool:
        """Whether another family has the atoms that this wrapper adds."""
        added = set(self.atoms) - set(self.base.atoms)
        return bool(added) and added <= set(family.atoms)

    @property
    def formula_targets(self) -> dict[str, tuple[str, ...]]:
        return self.base.formula_targets

    def for_categories(self, occupied: Sequence[bool]) -> Self:
        base = self.base.for_categories(occupied)
        return self if base is self.base else self.around(base)

    def base_arguments(self, params: Mapping[str, Array]) -> Columns:
        """Those of the parameters and row data that ``base`` takes."""
        wanted = self.base.domains
        return {name: values for name, values in params.items() if name in wanted}

    def base_interval(self, low: Array, high: Array, data: Mapping[str, Array]) -> Pair:
        """Where a draw from ``base`` lay, if the response is in (low, high], or is exactly that. Traceable."""
        return low, high

    def start(self, y: Array, weights: Array, *args: Any, **data: Any) -> dict[str, float]:
        return self.base.start(y, weights, **self.base_arguments(dict(zip(self.row_data, args)) | data))

    def cusp(self, y: Array, **params: Array) -> Cusp | None:
        cusp = self.base.cusp(y, **self.base_arguments(params))
        for atom in self.atoms:  # a probability is smooth, whatever the density
            cusp = cusp and cusp._replace(power=np.where(y == atom, 2.0, cusp.power))
        return cusp

    def check(self, **params: Array) -> None:
        self.base.check(**self.base_arguments(params))


def unwrapped(family: Family) -> tuple[list[Wrapper], Family]:
    """A family's wrappers, from the outermost in, and the family inside them all."""
    wrappers = []
    while isinstance(family, Wrapper):
        wrappers.append(family)
        family = family.base
    return wrappers, family


def wrapped_like(like: Family, family: Family) -> Family:
    """``family`` in the wrappers of ``like``, but for those whose job it does already."""
    for wrapper in reversed(unwrapped(like)[0]):
        if not (wrapper.how in [own.how for own in unwrapped(family)[0]] or wrapper.is_needless(family)):
            family = wrapper.around(family)
    return family
