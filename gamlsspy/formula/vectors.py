"""Constant vectors, and summaries of a column, which are learned in training and then held fixed."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .calls import FUNCTIONS, Call, builtin
from .errors import MAX_CONSTANTS
from .sample import Sample
from .values import as_list, column, constant, constants, flag, is_rows, number, numeric, whole

_FUZZ = 1e-10


@builtin("c", "list", "dict")
def _combine(call: Call, *values: Any) -> Any:
    if len(values) == 1 and isinstance(values[0], np.ndarray):
        return column(values[0])
    parts = [as_list(value, "each element") for value in values if value is not None]
    call.reserve_constants(sum(map(len, parts)))
    return [item for part in parts for item in part]


def _steps(call: Call, first: float, step: float, count: float) -> list[Any]:
    return constant(first + step * np.arange(call.reserve_constants(count)))


def colon(call: Call, a: Any, b: Any) -> list[Any]:
    if is_rows(a) or is_rows(b):
        raise ValueError("inside a call, : joins two factors or makes a sequence; multiply numbers with *")
    first, last = number(a, "the start"), number(b, "the end")
    return _steps(call, first, 1.0 if last >= first else -1.0, abs(last - first) + 1 + _FUZZ)


@builtin("seq")
def _seq(call: Call, from_: Any = 1, to: Any = None, by: Any = None, length_out: Any = None) -> list[Any]:
    first = number(from_, "from")
    if length_out is not None:
        count = whole(length_out, "length.out", 1, MAX_CONSTANTS)
        if to is None:
            return _steps(call, first, 1.0 if by is None else number(by, "by"), count)
        if by is not None:
            raise ValueError("give by or length.out, not both")
        return _linspace(call, first, to, count)
    if by is None:
        return colon(call, 1, first) if to is None else colon(call, first, to)
    step, last = number(by, "by"), number(to, "to")
    if step == 0 or (last - first) / step < 0:
        raise ValueError("by does not lead from the start to the end")
    steps = _steps(call, first, step, (last - first) / step + 1 + _FUZZ)
    return constant(np.clip(steps, min(first, last), max(first, last)))


@builtin("np.linspace")
def _linspace(call: Call, start: Any, stop: Any, num: Any = 50) -> list[Any]:
    count = call.reserve_constants(whole(num, "num", 1, MAX_CONSTANTS))
    return constant(np.linspace(number(start, "start"), number(stop, "stop"), count))


@builtin("np.arange")
def _arange(call: Call, start: Any, stop: Any = None, step: Any = 1) -> list[Any]:
    first, last = (0.0, number(start, "stop")) if stop is None else (number(start, "start"), number(stop, "stop"))
    return _steps(call, first, number(step, "step"), math.ceil((last - first) / number(step, "step")))


@builtin("rep")
def _rep(call: Call, x: Any, times: Any = 1, *, each: Any = 1) -> list[Any]:
    items = as_list(x, "x")
    times, each = whole(times, "times", 1, MAX_CONSTANTS), whole(each, "each", 1, MAX_CONSTANTS)
    call.reserve_constants(len(items) * times * each)
    return [item for item in items for _ in range(each)] * times


@builtin("rev")
def _rev(call: Call, x: Any) -> list[Any]:
    return as_list(x, "x")[::-1]


def _summary(call: Call, function: Callable[[Sample], Any], *values: Any) -> Any:
    def compute() -> Any:
        parts = [call.known(numeric(v)) if is_rows(v) else Sample(constants(v, "the argument")) for v in values]
        if not any(part.size() for part in parts):
            raise ValueError("there are no values")
        result = np.asarray(function(Sample.pooled(parts)), dtype=float)
        if np.isnan(result).any():
            raise ValueError("the result is not a number")
        return constant(result)

    return call.learn(compute)


def _of_one(function: Callable[[Sample], Any]) -> Callable[..., Any]:
    return lambda call, x, *, na_rm=False: _summary(call, function, x)


def _of_many(function: Callable[[Sample], Any]) -> Callable[..., Any]:
    return lambda call, *values, na_rm=False: _summary(call, function, *values)


@builtin("quantile", "np.quantile")
def _quantile(call: Call, x: Any, probs: Any = None, na_rm: Any = False, names: Any = True, *, q: Any = None) -> Any:
    probs = q if probs is None else probs
    levels = np.linspace(0, 1, 5) if probs is None else constants(probs, "probs")
    call.reserve_constants(len(levels))
    return _summary(call, lambda v: v.quantile(levels[0] if isinstance(probs, int | float) else levels), x)


@builtin("np.percentile")
def _percentile(call: Call, x: Any, q: Any) -> Any:
    return _quantile(call, x, constant(constants(q, "q") / 100) if isinstance(q, list) else number(q, "q") / 100)


@builtin("np.std", "np.nanstd")
def _std(call: Call, x: Any, *, ddof: Any = 0) -> Any:
    return _summary(call, lambda v: v.deviation(flag(ddof, "ddof")), x)


@builtin("length")
def _length(call: Call, x: Any) -> Any:
    table = call.context.table
    rows = table.n if table.counts is None else int(table.counts.sum())
    return call.learn(lambda: rows if is_rows(x) else len(as_list(x, "x")))


for _name, _method in {"mean": "mean", "median": "median", "min": "min", "max": "max", "sum": "total"}.items():
    FUNCTIONS["np." + _name] = FUNCTIONS["np.nan" + _name] = _of_one(getattr(Sample, _method))
FUNCTIONS.update(
    {
        "mean": _of_one(Sample.mean),
        "median": _of_one(Sample.median),
        "sd": _of_one(lambda x: x.deviation(1)),
        "var": _of_one(lambda x: x.deviation(1) ** 2),
        "IQR": _of_one(lambda x: np.ptp(x.quantile([0.25, 0.75]))),
        "mad": _of_one(lambda x: 1.4826 * Sample(np.abs(x.values - x.median()), x.counts).median()),
        "min": _of_many(Sample.min),
        "max": _of_many(Sample.max),
        "sum": _of_many(Sample.total),
        "range": _of_many(lambda x: [x.min(), x.max()]),
    }
)
