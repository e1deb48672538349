"""Type aliases shared by the package."""

from collections.abc import Callable
from typing import Any, TypeAlias

#: A number, a NumPy array or, where a formula is being differentiated, a tracer.
Array: TypeAlias = Any
#: ``(log P(Y <= y), log P(Y > y))``, or ``(mean, variance)``.
Pair: TypeAlias = tuple[Array, Array]
#: Parameter values by name, as one-dimensional arrays of one length.
Columns: TypeAlias = dict[str, Array]
#: ``f(points, rows)``: one row of ``points`` for each index in ``rows``.
RowFunction: TypeAlias = Callable[[Array, Array], Array]
