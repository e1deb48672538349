"""Running part of a graph on arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from .graph import Node, ancestors


def frontier(outputs: Sequence[Node], known: Callable[[frozenset[str]], bool]) -> list[Node]:
    """The last nodes on the way to `outputs` that can be computed ahead, judged by the inputs they depend on."""
    reached = ancestors(outputs, lambda node: known(node.inputs))
    return [node for node in reached if node.inputs and known(node.inputs)]


class Memo:
    """The values of nodes on one set of inputs, each computed when it is first needed and then kept."""

    def __init__(self, given: dict[Node, Any]) -> None:
        self._values = {node.id: value for node, value in given.items()}

    def value(self, steps: Sequence[Node]) -> Any:
        """The value of the last of `steps`, which lists a node's `ancestors`."""
        values = self._values
        for node in steps:
            if node.id not in values:
                values[node.id] = node.op.function(*[values[a.id] for a in node.args]) if node.op else node.value
        return values[steps[-1].id]


class Program:
    """The steps from `given` nodes to `outputs`. A slot is reused once its value is dead, to stay in cache."""

    def __init__(self, outputs: Sequence[Node], given: Sequence[Node]) -> None:
        slots = {node.id: slot for slot, node in enumerate(given)}
        nodes = [node for node in ancestors(outputs, lambda node: node.id in slots) if node.id not in slots]
        self._spare: list[Any] = []
        for node in nodes:
            if node.op is None:
                slots[node.id] = len(slots)
                self._spare.append(node.value)
        last_use = {arg.id: node.id for node in nodes for arg in node.args if arg.id not in slots}
        for node in outputs:
            last_use.pop(node.id, None)

        free: list[int] = []
        self._steps: list[tuple[Callable[..., Any], int, Any, Any]] = []
        for node in nodes:
            if node.op is None:
                continue
            sources = [slots[arg.id] for arg in node.args]
            free.extend({slots[arg.id] for arg in node.args if last_use.get(arg.id) == node.id})
            if not free:
                free.append(len(given) + len(self._spare))
                self._spare.append(None)
            slots[node.id] = free.pop()
            pair = sources if len(sources) == 2 else (sources, None)
            self._steps.append((node.op.function, slots[node.id], pair[0], pair[1]))
        self._outputs = [slots[node.id] for node in outputs]

    def run(self, given: Sequence[Any]) -> list[Any]:
        values = [*given, *self._spare]
        for function, target, first, second in self._steps:
            if second is None:
                values[target] = function(*[values[slot] for slot in first])
            else:
                values[target] = function(values[first], values[second])
        return [values[slot] for slot in self._outputs]
