"""Running part of a graph on arrays."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .graph import ADD, MULTIPLY, RECIPROCAL, SCALE, SUBTRACT, WHERE, Node, Op, ancestors

#: Each of these steps may overwrite its first argument. The operators leave a scalar alone, and make a new one.
_IN_PLACE = {ADD: operator.iadd, SUBTRACT: operator.isub, MULTIPLY: operator.imul, SCALE: operator.imul}


def frontier(outputs: Sequence[Node], known: Callable[[frozenset[str]], bool]) -> list[Node]:
    """The last nodes on the way to `outputs` that can be computed ahead, judged by the inputs they depend on."""
    reached = ancestors(outputs, lambda node: known(node.inputs))
    return [node for node in reached if node.inputs and known(node.inputs)]


class Memo:
    """The values of nodes on one set of inputs, each computed when it is first needed and then kept.

    Where the condition of an ``np.where`` is the same on all rows, the other branch is never computed. Most such
    conditions guard against a rare case, so this saves much of the work.
    """

    def __init__(self, given: dict[Node, Any]) -> None:
        self._values = {node.id: value for node, value in given.items()}
        self._branches: dict[int, int] = {}

    def value(self, output: Node) -> Any:
        values, waiting = self._values, [output]
        while waiting:
            node = waiting[-1]
            if node.id in values:
                waiting.pop()
                continue
            needed = self._needed(node) if node.op is WHERE else node.args
            if missing := [arg for arg in needed if arg.id not in values]:
                waiting += missing
            elif node.op is WHERE and len(needed) == 1:
                values[node.id] = values[needed[0].id]
            else:
                values[node.id] = node.op.function(*[values[arg.id] for arg in needed]) if node.op else node.value
        return values[output.id]

    def _needed(self, node: Node) -> tuple[Node, ...]:
        """Of an ``np.where``: first its condition, and then the one branch that is taken, or all three arguments."""
        condition = node.args[0]
        if condition.id not in self._values:
            return (condition,)
        if condition.id not in self._branches:
            holds = self._values[condition.id]
            count = np.count_nonzero(holds)
            self._branches[condition.id] = 1 if count == np.size(holds) else 0 if count else 2
        branch = self._branches[condition.id]
        return (node.args[branch],) if branch else node.args


def _makes_new(op: Op) -> bool:
    """Whether a step's result is sure to share no memory with its arguments."""
    return op in _IN_PLACE or op is RECIPROCAL or isinstance(op.function, np.ufunc)


class Program:
    """The steps from `given` nodes to `outputs`. A dead value's slot and memory are reused, to stay in cache."""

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
        private = {node.id for node in nodes if node.op and _makes_new(node.op) and not node.op.boolean}
        private -= {arg.id for node in nodes if node.op and not _makes_new(node.op) for arg in node.args}

        free: list[int] = []
        self._steps: list[tuple[Callable[..., Any], int, list[int]]] = []
        for node in nodes:
            if node.op is None:
                continue
            function, args = node.op.function, node.args
            for a, b in [args, args[::-1]][: 1 if node.op is SUBTRACT else 2] if node.op in _IN_PLACE else ():
                # What depends on more inputs has at least the other's shape.
                if a.id in private and last_use.get(a.id) == node.id and a.inputs >= b.inputs:
                    function, args = _IN_PLACE[node.op], (a, b)
                    break
            sources = [slots[arg.id] for arg in args]
            free.extend({slots[arg.id] for arg in node.args if last_use.get(arg.id) == node.id})
            if not free:
                free.append(len(given) + len(self._spare))
                self._spare.append(None)
            slots[node.id] = free.pop()
            self._steps.append((function, slots[node.id], sources))
        self._outputs = [slots[node.id] for node in outputs]

    def run(self, given: Sequence[Any]) -> list[Any]:
        values = [*given, *self._spare]
        for function, target, sources in self._steps:
            match sources:
                case first, second:
                    values[target] = function(values[first], values[second])
                case (first,):
                    values[target] = function(values[first])
                case _:
                    values[target] = function(*[values[slot] for slot in sources])
        return [values[slot] for slot in self._outputs]
