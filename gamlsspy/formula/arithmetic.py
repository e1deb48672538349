"""Operators, and functions that work on each row by itself."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from .calls import FUNCTIONS, Call, builtin
from .columns import parse_dates
from .factors import interaction
from .text import parse_label
from .values import Factor, as_factor, as_list, constant, is_missing, is_rows, is_text, logical, match, numeric
from .vectors import colon

CONSTANTS = {
    "pi": math.pi,
    "T": True,
    "F": False,
    "np.pi": math.pi,
    "np.e": math.e,
    "np.inf": math.inf,
    "np.nan": math.nan,
}

_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    **dict.fromkeys(["^", "**"], np.power),
    **dict.fromkeys(["%%", "%"], np.mod),
    **dict.fromkeys(["%/%", "//"], np.floor_divide),
}
_COMPARISONS: dict[str, Callable[..., Any]] = {
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    ">": np.greater,
    "<=": np.less_equal,
    ">=": np.greater_equal,
}


def _aligned(call: Call, values: tuple[Any, ...]) -> tuple[list[np.ndarray], bool]:
    """The values as floats that broadcast together, and whether any of them is per-row."""
    arrays = [numeric(value) for value in values]
    if not any(map(is_rows, values)):
        if any(array.ndim > 1 for array in arrays) or len({array.size for array in arrays} - {1}) > 1:
            raise ValueError("the vectors differ in length")
        call.reserve_constants(max(array.size for array in arrays))
        return arrays, False
    for i, value in enumerate(values):
        if isinstance(value, list):
            if arrays[i].size != 1:
                raise ValueError(f"a column cannot be combined with a vector of {arrays[i].size} values")
            arrays[i] = arrays[i].reshape(())
    if any(array.ndim == 2 for array in arrays):
        arrays = [array[:, None] if array.ndim == 1 else array for array in arrays]
    return arrays, True


def elementwise(call: Call, function: Callable[..., Any], *values: Any) -> Any:
    arrays, rows = _aligned(call, values)
    result = np.asarray(function(*arrays), dtype=float)
    if rows:
        return call.undefined(result, arrays)
    if np.isnan(result).any() and not any(np.isnan(array).any() for array in arrays):
        raise ValueError("the result is not a number")
    return constant(result)


def _truth(call: Call, function: Callable[..., Any], *values: Any) -> Any:
    """A logical result from a function that gives 0, 1 or NaN."""
    arrays, rows = _aligned(call, values)
    result = np.asarray(function(*arrays), dtype=float)
    if rows:
        return logical(result == 1, np.isnan(result))
    return constant(result) if np.isnan(result).any() else (result == 1).tolist()


def _unless_missing(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda a, b: np.where(np.isnan(a) | np.isnan(b), np.nan, function(a, b))


def _and(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.where((a == 0) | (b == 0), 0, _unless_missing(np.logical_and)(a, b))


def _or(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.where((np.abs(a) > 0) | (np.abs(b) > 0), 1, _unless_missing(np.logical_or)(a, b))


def _spelled(text: str) -> float:
    """The number or date that is meant by a string compared with numbers."""
    value = parse_label(text)
    try:
        return float(parse_dates(Factor(np.zeros(1, dtype=int), [text]))[0] if value is None else value)
    except ValueError:
        raise ValueError(f"numbers cannot be compared with the text {text!r}") from None


def _rank(call: Call, a: Any, b: Any) -> list[Any]:
    """Two operands as positions among the levels of the one that is an ordered factor."""
    ordered = next((x for x in (a, b) if isinstance(x, Factor) and x.kind == "ordered"), None)
    if ordered is None:
        return [_spelled(x) if isinstance(x, str) else numeric(x) if is_rows(x) else x for x in (a, b)]
    levels = call.learn(lambda: ordered.levels)
    ranks = [_labels(call, x).onto(levels) for x in (a, b)]
    return [rank.lookup(range(len(levels))) for rank in ranks]


def _labels(call: Call, value: Any) -> Factor:
    """A column, or one constant repeated on every row, as a factor."""
    if is_rows(value):
        return as_factor(value)
    items = as_list(value, "the value")
    if len(items) != 1 or not isinstance(items[0], str | int | float):
        raise ValueError("a column needs a single value here; use %in% to test for one of several")
    absent = is_missing(items[0])
    return Factor(np.full(call.context.table.n, -int(absent)), [] if absent else items, "text")


def _compare(call: Call, operator: str, a: Any, b: Any) -> Any:
    if operator in ("==", "!=") and any(isinstance(x, Factor) and is_text(x) for x in (a, b)):
        first, second = _labels(call, a), _labels(call, b)
        if len(first.levels) > len(second.levels):
            first, second = second, first
        equal = second.lookup(match(second.levels, first.levels)) == first.codes
        return logical(equal == (operator == "=="), (first.codes < 0) | (second.codes < 0))
    if operator in ("==", "!=") and isinstance(a, str) and isinstance(b, str):
        return (a == b) == (operator == "==")
    if is_text(a) or is_text(b):
        a, b = _rank(call, a, b)
    return _truth(call, _unless_missing(_COMPARISONS[operator]), a, b)


@builtin("np.isin", "is.element")
def _among(call: Call, x: Any, table: Any) -> Any:
    choices = as_list(table, "the right side of %in%")
    if not is_rows(x):
        found = [position >= 0 for position in match(as_list(x, "x"), choices)]
        return found if isinstance(x, list) else found[0]
    factor = as_factor(x)
    return logical(factor.lookup(match(factor.levels, choices)) >= 0, factor.codes < 0)


def binary(call: Call, operator: str, a: Any, b: Any) -> Any:
    if operator in _ARITHMETIC:
        return elementwise(call, _ARITHMETIC[operator], a, b)
    if operator in _COMPARISONS:
        return _compare(call, operator, a, b)
    if operator == "%in%":
        return _among(call, a, b)
    if operator == ":":
        if isinstance(a, Factor) and isinstance(b, Factor):
            return interaction(call, a, b, sep=":", lex_order=True)
        return colon(call, a, b)
    return _truth(call, _and if operator[0] == "&" else _or, a, b)


def unary(call: Call, operator: str, x: Any) -> Any:
    if operator in "+-":
        return elementwise(call, np.negative if operator == "-" else np.positive, x)
    if operator == "~" and not (isinstance(x, Factor) and x.kind == "logical"):
        raise ValueError("~ inside a term can only negate a logical column")
    return _truth(call, _unless_missing(np.equal), x, 0)


@builtin("ifelse", "if_else", "np.where")
def _ifelse(call: Call, test: Any, yes: Any, no: Any) -> Any:
    if not is_rows(test):
        if isinstance(test, list):
            raise ValueError("the test must be a column or a single value")
        return yes if numeric(test) else no
    if is_text(yes) or is_text(no):
        condition, first, second = numeric(test), _labels(call, yes), _labels(call, no)
        if condition.ndim != 1:
            raise ValueError("the test must be a single column")
        shifted = np.where(second.codes < 0, -1, second.codes + len(first.levels))
        codes = np.where(np.isnan(condition), -1, np.where(condition != 0, first.codes, shifted))
        labels = first.levels + second.levels
        return Factor(codes, labels, "string").relabel(labels, sort=True)

    def choose(condition: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(condition), np.nan, np.where(condition != 0, a, b))

    truths = [isinstance(x, bool | Factor) for x in (yes, no) if not is_missing(x)]
    return (_truth if truths and all(truths) else elementwise)(call, choose, test, yes, no)


@builtin("is.na", "np.isnan", "pd.isna", "pd.isnull")
def _is_na(call: Call, x: Any) -> Any:
    return logical(x.codes < 0) if isinstance(x, Factor) else _truth(call, np.isnan, x)


@builtin("as.logical")
def _as_logical(call: Call, x: Any) -> Any:
    if isinstance(x, Factor):
        return replace(x.onto([False, True]), levels=[False, True], kind="logical")
    return _truth(call, _unless_missing(np.not_equal), x, 0)


@builtin("I", "offset", "as.vector", "np.array", "np.asarray")
def _identity(call: Call, x: Any) -> Any:
    return x


@builtin("log")
def _log(call: Call, x: Any, base: Any = None) -> Any:
    if base is None:
        return elementwise(call, np.log, x)
    if isinstance(base, int | float) and base in (2, 10):  # exact at the powers of the base, which a ratio is not
        return elementwise(call, np.log2 if base == 2 else np.log10, x)
    return elementwise(call, lambda a, b: np.log(a) / np.log(b), x, base)


def _round_to(x: np.ndarray, digits: np.ndarray) -> np.ndarray:
    scale = 10.0 ** np.abs(digits)
    return np.where(digits >= 0, np.rint(x * scale) / scale, np.rint(x / scale) * scale)


def _nearest(x: np.ndarray, digits: np.ndarray) -> np.ndarray:
    """The nearer of the two neighbours as they are held in floating point, or the even one in a tie."""
    scale = 10.0**digits
    steps = np.floor(x * scale)
    lower, upper = _round_to(steps / scale, digits), _round_to((steps + 1) / scale, digits)
    up = (upper - x < x - lower) | ((upper - x == x - lower) & (steps % 2 == 1))
    return np.where(up, upper, lower)


@builtin("round")
def _round(call: Call, x: Any, digits: Any = 0) -> Any:
    return elementwise(call, _nearest, x, digits)


@builtin("np.round", "np.around")
def _numpy_round(call: Call, a: Any, decimals: Any = 0) -> Any:
    return elementwise(call, _round_to, a, decimals)


@builtin("signif")
def _signif(call: Call, x: Any, digits: Any = 6) -> Any:
    return elementwise(call, lambda a, d: _round_to(a, d - 1 - np.floor(np.log10(np.abs(a) + (a == 0)))), x, digits)


@builtin("np.clip")
def _clip(call: Call, a: Any, a_min: Any = None, a_max: Any = None) -> Any:
    return elementwise(call, np.clip, a, -math.inf if a_min is None else a_min, math.inf if a_max is None else a_max)


def _one(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda call, x: elementwise(call, function, x)


def _two(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda call, x, y: elementwise(call, function, x, y)


def _parallel(function: Callable[..., Any]) -> Callable[..., Any]:
    def reduce(call: Call, *values: Any) -> Any:
        if any(call.node.keywords) or not values:
            raise ValueError("it takes one or more values, without names")
        result = values[0]
        for value in values[1:]:
            result = elementwise(call, function, result, value)
        return result

    return reduce


_SHARED = ["abs", "sign", "sqrt", "exp", "expm1", "log2", "log10", "log1p", "floor", "trunc"]
_TRIGONOMETRIC = ["sin", "cos", "tan", "sinh", "cosh", "tanh"]
_NUMPY = ["log", "ceil", "rint", "absolute", "fabs", "square", "cbrt", "exp2", "reciprocal", "negative"]
_ANGLES = ["radians", "degrees", "deg2rad", "rad2deg"]
_PAIRS = ["power", "add", "subtract", "multiply", "divide", "mod", "floor_divide", "hypot", "arctan2", "logaddexp"]
for _name in _SHARED + _TRIGONOMETRIC:
    FUNCTIONS[_name] = FUNCTIONS["np." + _name] = _one(getattr(np, _name))
for _name in _TRIGONOMETRIC:
    FUNCTIONS["a" + _name] = FUNCTIONS["np.a" + _name] = FUNCTIONS["np.arc" + _name] = _one(getattr(np, "arc" + _name))
FUNCTIONS.update({"np." + name: _one(getattr(np, name)) for name in _NUMPY + _ANGLES})
FUNCTIONS.update({"np." + name: _two(getattr(np, name)) for name in [*_PAIRS, "minimum", "maximum"]})
FUNCTIONS.update(
    {
        "ceiling": _one(np.ceil),
        "sinpi": _one(lambda x: np.sin(np.pi * x)),
        "cospi": _one(lambda x: np.cos(np.pi * x)),
        "gamma": _one(special.gamma),
        "lgamma": _one(special.gammaln),
        "digamma": _one(special.digamma),
        "factorial": _one(lambda x: special.gamma(x + 1)),
        "lfactorial": _one(lambda x: special.gammaln(x + 1)),
        "pnorm": _one(special.ndtr),
        "qnorm": _one(special.ndtri),
        **dict.fromkeys(["plogis", "expit"], _one(special.expit)),
        **dict.fromkeys(["qlogis", "logit"], _one(special.logit)),
        "atan2": _two(np.arctan2),
        **dict.fromkeys(["pow", "np.pow"], _two(np.power)),
        "pmin": _parallel(np.minimum),
        "pmax": _parallel(np.maximum),
    }
)
