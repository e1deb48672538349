"""The left side of a formula."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from .errors import brief
from .interpreter import Interpreter, Needs, rehearse, spread
from .recipe import Recipe, expect, expect_levels, loading, plain
from .sheet import Sheet
from .survival import check_informative, is_survival
from .syntax import Node, parse_expression
from .training import check_factor
from .values import Factor, as_factor, is_text, numeric


class Response:
    """How to compute the response from any rows.

    Attributes
    ----------
    label : str
    variables : tuple of str
        The data columns that it uses.
    is_censored : bool
        Whether it is a ``Surv(...)``. Its values then have the columns low, high and entry: the response lies in
        (low, high], or equals both, and was seen because it exceeded entry. Open ends are infinite.
    levels : list or None
        For a categorical response, the labels of the codes 0, 1, and so on.
    """

    def __init__(self, node: Node, recipe: Recipe, levels: list[Any] | None) -> None:
        self._node, self._recipe = node, recipe
        self.label = node.text
        self.is_censored = is_survival(node)
        self.levels = levels

    def __repr__(self) -> str:
        return f"Response({self.label!r})"

    @cached_property
    def _needs(self) -> Needs:
        return Needs([self._node], self._recipe)

    @property
    def variables(self) -> tuple[str, ...]:
        return tuple(self._needs.columns)

    @classmethod
    def learn(
        cls, node: Node, recipe: Recipe, value: Any, categorical: bool, unused_levels: bool
    ) -> tuple["Response", np.ndarray]:
        """The response and its numbers, from its value on the training rows."""
        levels = None
        if categorical and is_text(value):
            check_factor(node, used := value.used())
            levels = value.levels if unused_levels and value.kind in ("factor", "ordered") else used.levels
        response = cls(node, recipe, levels)
        if response.is_censored:
            check_informative(node, value)
        return response, response._numbers(value)

    def _numbers(self, value: Any) -> np.ndarray:
        try:
            if self.levels is not None:
                return as_factor(value).onto(self.levels).lookup(range(len(self.levels)))
            values = numeric(value)
            if values.shape[1:] not in ((), (2,)) and not self.is_censored:
                raise ValueError(f"it has {values.shape[1]} columns, not one or cbind(successes, failures)")
        except ValueError as error:
            raise self._node.error(f"the response {brief(self.label)}: {error}") from None
        return values

    def evaluate(self, data: Any) -> np.ndarray:
        """The response on any rows, NaN where it is missing."""
        sheet = Sheet.of(data)
        table, kept = self._needs.complete_rows(sheet)
        value = Interpreter(self._recipe, table, learning=False).rows(self._node)
        values = self._numbers(value)
        return spread(values if isinstance(value, Factor) else values.copy(), kept, len(sheet.index))

    def to_dict(self) -> dict[str, Any]:
        """The response as plain data."""
        return plain({"expression": self.label, "levels": self.levels, **self._recipe.to_dict()})

    @classmethod
    def from_dict(cls, saved: dict[str, Any], scope: Mapping[str, Any] | None = None) -> "Response":
        """The response that `to_dict` described. Besides built-ins, it can call only the functions in ``scope``."""
        with loading("response"):
            saved = plain(expect(saved, dict))
            node, recipe = parse_expression(expect(saved["expression"], str)), Recipe.from_dict(saved, scope)
            response = cls(node, recipe, None if saved["levels"] is None else expect_levels(saved["levels"]))
            if (value := rehearse([node], recipe)[0]) is not None:
                response._numbers(value)
        return response
