"""Calls of the caller's own functions."""

import hashlib
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from .calls import Call
from .columns import raw_array, read
from .errors import brief
from .values import Factor, constant, is_rows, numeric

_PROBES = 7


def _argument(value: Any, is_date: bool, rows: Any) -> Any:
    """A value as such a function expects it: a column is a Series, which is the function's own to change."""
    if isinstance(value, Factor):
        chosen = Factor(value.codes[rows], value.levels, value.kind)
        if value.kind == "logical" and (chosen.codes >= 0).all():
            return pd.Series(chosen.codes == 1)
        series = pd.Series(chosen.categorical())
        return series if value.kind in ("factor", "ordered") else series.astype(object)
    if not isinstance(value, np.ndarray):
        return list(value) if isinstance(value, list) else value
    values = np.array(value[rows], dtype=float)
    if is_date:
        return pd.Series(pd.to_datetime(np.rint(values * 86_400_000), unit="ms"))
    return pd.Series(values) if values.ndim == 1 else values


def _result(result: Any, n: int | None, name: str) -> Any:
    """A function's result as a value of the interpreter; ``n`` is None where no argument is per-row."""
    if not isinstance(result, pd.Series | pd.api.extensions.ExtensionArray):
        result = np.array(result)
    if n is None or result.ndim == 0:
        if np.asarray(result).dtype.kind not in "biufU":
            raise ValueError("the function returned neither numbers nor text")
        return constant(np.asarray(result))
    if len(result) != n or result.ndim > 2:
        raise ValueError(f"the function returned the shape {result.shape} for {n:,} rows")
    return result.astype(float) if result.ndim == 2 else read(raw_array(pd.Series(result)), name)[0]


def _digest(values: list[Any]) -> str:
    digest = hashlib.sha256()
    for value in filter(is_rows, values):
        if isinstance(value, Factor):
            value = value.used()
            digest.update(repr(value.levels).encode(errors="replace"))
            value = value.codes
        digest.update(np.ascontiguousarray(value, dtype=float).data)
    return digest.hexdigest()


def _same(part: Any, whole: Any, row: int) -> bool:
    if isinstance(part, Factor) and isinstance(whole, Factor):
        return bool([*part.levels, None][part.codes[0]] == [*whole.levels, None][whole.codes[row]])
    return bool(np.allclose(part[0], whole[row], rtol=1e-6, atol=1e-12, equal_nan=True))


def call_foreign(call: Call, function: Callable[..., Any], values: list[Any]) -> Any:
    """Call the function. If its value for a row depends on other rows, it can serve only the training rows."""
    node, n = call.node, call.context.table.n
    dates = [call.is_date(i) for i in range(len(values))]
    per_row = any(map(is_rows, values))

    def run(rows: Any, count: int) -> Any:
        arguments = list(zip(node.keywords, (_argument(value, date, rows) for value, date in zip(values, dates))))
        positional = [value for keyword, value in arguments if keyword is None]
        try:
            result = function(*positional, **{keyword: value for keyword, value in arguments if keyword})
        except Exception as error:
            raise ValueError(f"the function raised {type(error).__name__}: {brief(str(error), 200)}") from error
        return _result(result, count if per_row else None, node.text)

    def depends_on_others() -> bool:
        try:
            probes = np.linspace(0, n - 1, _PROBES).astype(int)
            return not all(_same(run([row, row], 2), result, row) for row in probes)
        except (ValueError, TypeError):
            return True

    if node.text + " value" in call.context.recipe.state:
        return call.learn(lambda: None, " value")
    if not call.learning and call.learn(lambda: None) and call.learn(lambda: None) != _digest(values):
        raise ValueError(
            "its value for a row depends on the other rows, so it cannot be applied to new data; "
            "compute the column first, or use built-ins such as scale() and mean(), which remember the training data"
        )
    result = run(slice(None), n)
    if not is_rows(result):
        return call.learn(lambda: result, " value")
    call.learn(lambda: _digest(values) if depends_on_others() else None)
    if isinstance(result, np.ndarray) and result.dtype.kind == "f":
        inputs = [v.lookup(range(len(v.levels))) if isinstance(v, Factor) else numeric(v) for v in values if is_rows(v)]
        rows = result if result.ndim == 1 else np.where(np.isnan(result).any(axis=1), np.nan, 0)
        call.undefined(rows, [v if v.ndim == 1 else v.sum(axis=1) for v in inputs])
    return result
