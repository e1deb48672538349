"""The derivative of each NumPy and SciPy function, and the identities applied while recording it."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from .graph import RECORDERS, WHERE, Node, Op, ancestors
from .primitives import NUMERIC, primitive

_OPS: dict[Any, Op] = {}
_BERNOULLI = (7 / 6, -691 / 2730, 5 / 66, -1 / 30, 1 / 42, -1 / 30, 1 / 6)  # B14 down to B2
_SHIFT = 8
_MANY = 400


def _trigamma(x: Any) -> Any:
    """For positive x: the recurrence up to x + 8, then the asymptotic series. Many times SciPy's speed."""
    if np.size(x) < 100:
        return special.zeta(2, x)
    total = 1 / (x * x)
    for k in range(1, _SHIFT):
        shifted = x + k
        shifted *= shifted
        total += np.reciprocal(shifted, out=shifted)
    inverse = 1 / (x + _SHIFT)
    square = inverse * inverse
    series = square * _BERNOULLI[0]
    for number in _BERNOULLI[1:]:
        series += number
        series *= square
    return total + inverse * (1 + 0.5 * inverse + series)


@functools.cache
def _polygamma(order: int) -> Callable[..., Any]:
    sign = (-1) ** (order + 1) * math.factorial(order)
    function = _trigamma if order == 1 else lambda x: sign * special.zeta(order + 1, x)
    return primitive(lambda x: polygamma(order + 1, x))(function)


def polygamma(order: int, x: Any) -> Any:
    """The polygamma function of order 1 or more, for positive x."""
    return _polygamma(order)(x if isinstance(x, Node) else np.asarray(x, dtype=float))


def _plain(ufunc: Any, *nodes: Node) -> Node:
    """Record a ufunc as it is. One with no stated rule is differenced."""
    if ufunc not in _OPS:
        boolean = all(signature.endswith(("?", "O")) for signature in ufunc.types)
        _OPS[ufunc] = Op(ufunc, (None if boolean else NUMERIC,) * ufunc.nin, boolean)
    return nodes[0].graph.apply(_OPS[ufunc], *nodes)


def _is(node: Node, ufunc: Any) -> bool:
    return node.op is _OPS[ufunc]


def _normal_log_density(x: Any) -> Any:
    return -0.5 * x * x - 0.5 * math.log(2 * math.pi)


def _over(x: Any, y: Any) -> Any:
    return np.where(x == 0, 0.0, x / y)


_RULES: dict[Any, tuple[Any, ...]] = {
    np.exp: (np.exp,),
    np.expm1: (np.exp,),
    np.log: (np.reciprocal,),
    np.log1p: (lambda x: 1 / (1 + x),),
    np.sqrt: (lambda x: 0.5 / np.sqrt(x),),
    np.absolute: (np.sign,),
    np.sign: (None,),
    np.floor: (None,),
    np.ceil: (None,),
    np.rint: (None,),
    np.power: (lambda x, p: p * x ** (p - 1), lambda x, p: x**p * np.log(np.where(x == 0, 1.0, x))),
    np.logaddexp: (lambda a, b: special.expit(a - b), lambda a, b: special.expit(b - a)),
    np.hypot: (lambda a, b: a / np.hypot(a, b), lambda a, b: b / np.hypot(a, b)),
    np.sin: (np.cos,),
    np.cos: (lambda x: -np.sin(x),),
    np.tan: (lambda x: 1 + np.tan(x) ** 2,),
    np.arctan: (lambda x: 1 / (1 + x * x),),
    np.sinh: (np.cosh,),
    np.cosh: (np.sinh,),
    np.tanh: (lambda x: 1 - np.tanh(x) ** 2,),
    np.arcsinh: (lambda x: 1 / np.sqrt(1 + x * x),),
    special.gammaln: (special.digamma,),
    special.digamma: (lambda x: polygamma(1, x),),
    special.betaln: (
        lambda a, b: special.digamma(a) - special.digamma(a + b),
        lambda a, b: special.digamma(b) - special.digamma(a + b),
    ),
    special.logit: (lambda p: 1 / (p * (1 - p)),),
    special.ndtr: (lambda x: np.exp(_normal_log_density(x)),),
    special.log_ndtr: (lambda x: np.exp(_normal_log_density(x) - special.log_ndtr(x)),),
    special.ndtri: (lambda p: np.exp(-_normal_log_density(special.ndtri(p))),),
    special.erf: (lambda x: 2 / math.sqrt(math.pi) * np.exp(-x * x),),
    special.erfc: (lambda x: -2 / math.sqrt(math.pi) * np.exp(-x * x),),
    special.erfcx: (lambda x: 2 * x * special.erfcx(x) - 2 / math.sqrt(math.pi),),
    special.xlogy: (lambda x, y: np.log(y), _over),
    special.xlog1py: (lambda x, y: np.log1p(y), lambda x, y: _over(x, 1 + y)),
}
_OPS.update({ufunc: Op(ufunc, rules) for ufunc, rules in _RULES.items()})

# The logistic function and its log are wanted at x and at -x. All four follow from one exponential, of -abs(x), which
# they take as a second argument. On few rows SciPy's own are quicker.
_FOLDED, _LOG_FOLDED = Op(lambda x: np.exp(-abs(x)), (None,)), Op(lambda t: np.log1p(t), (None,))
_OPS[special.expit] = Op(
    lambda x, t: np.maximum(t, x >= 0) / (1 + t) if np.size(x) > _MANY else special.expit(x),
    (lambda x, _: special.expit(x) * special.expit(-x), None),
)
_OPS[special.log_expit] = Op(lambda x, log: np.minimum(x, 0.0) - log, (lambda x, _: special.expit(-x), None))


def _folded(x: Node) -> Node:
    return x.graph.apply(_FOLDED, -x if x.graph.split(x)[0] < 0 else x)


def _complement(node: Node) -> Node | None:
    """1 - p without cancellation, where p comes from a logit or probit link."""
    for ufunc in (special.expit, special.ndtr):
        if _is(node, ufunc):
            return ufunc(-node.args[0])
    return None


def _subtract(a: Node, b: Node) -> Node:
    exact = _complement(b) if a is a.graph.one else None
    return a.graph.add(a, -b) if exact is None else exact


def _simple_log(node: Node) -> Node | None:
    """The logarithm of a product of inverse links, without the round trip through them."""
    graph = node.graph
    factor, base = graph.split(node)
    if not factor > 0 or base is graph.one:
        return None
    total = graph.lift(math.log(factor))
    for key, power in sorted(base.powers):
        atom = graph.nodes[key]
        if _is(atom, np.exp):
            total = total + power * atom.args[0]
        elif _is(atom, special.expit):
            total = total + power * special.log_expit(atom.args[0])
        elif _is(atom, special.ndtr):
            total = total + power * special.log_ndtr(atom.args[0])
        else:
            return None
    return total


def has_finite_log(value: Any) -> bool:
    """Whether a value is traced, and comes from a link under which its logarithm cannot overflow."""
    return isinstance(value, Node) and _simple_log(value) is not None


def _log(node: Node) -> Node:
    simple = _simple_log(node)
    return _plain(np.log, node) if simple is None else simple


def _log1p(node: Node) -> Node:
    exact = _complement(-node)
    return _plain(np.log1p, node) if exact is None else _log(exact)


def _xlogy(x: Node, y: Node) -> Node:
    simple = _simple_log(y)
    return _plain(special.xlogy, x, y) if simple is None else x * simple


def _xlog1py(x: Node, y: Node) -> Node:
    exact = _complement(-y)
    return _plain(special.xlog1py, x, y) if exact is None else _xlogy(x, exact)


def _power(base: Node, exponent: Node) -> Any:
    if exponent.value is not None and abs(exponent.value) <= 8 and exponent.value == int(exponent.value):
        return base.graph.integer_power(base, int(exponent.value))
    simple = _simple_log(base)
    return _plain(np.power, base, exponent) if simple is None else np.exp(exponent * simple)


def _where(condition: Node, a: Node, b: Node) -> Node:
    if condition.value is not None:
        return a if condition.value else b
    return a if a is b else a.graph.apply(WHERE, condition, a, b)


def corners(output: Node) -> list[Node]:
    """The arguments of `abs` on the way to `output`. Where one is zero, mechanical derivatives may be wrong."""
    return [node.args[0] for node in ancestors([output], lambda _: False) if _is(node, np.absolute)]


def guessed(output: Node) -> list[Node]:
    """The ufuncs on the way to `output` that have no stated derivative, and are differenced with a guessed step."""
    nodes = ancestors([output], lambda _: False)
    return [node for node in nodes if node.op and isinstance(node.op.function, np.ufunc) and NUMERIC in node.op.rules]


def _clip(x: Any, low: Node | None, high: Node | None) -> Node:
    x = x if low is None else np.maximum(x, low)
    return x if high is None else np.minimum(x, high)


RECORDERS.update(
    {
        None: _plain,
        np.add: lambda a, b: a.graph.add(a, b),
        np.subtract: _subtract,
        np.multiply: lambda a, b: a.graph.multiply(a, b),
        np.divide: lambda a, b: a * a.graph.reciprocal(b),
        np.negative: lambda a: a * -1.0,
        np.positive: lambda a: a,
        np.reciprocal: lambda a: a.graph.reciprocal(a),
        np.square: lambda a: a * a,
        np.power: _power,
        np.log: _log,
        np.log1p: _log1p,
        special.expit: lambda x: _plain(special.expit, x, _folded(x)),
        special.log_expit: lambda x: _plain(special.log_expit, x, x.graph.apply(_LOG_FOLDED, _folded(x))),
        special.xlogy: _xlogy,
        special.xlog1py: _xlog1py,
        np.maximum: lambda a, b: _where(a < b, b, a),
        np.minimum: lambda a, b: _where(a > b, b, a),
        np.bitwise_and: np.logical_and,
        np.bitwise_or: np.logical_or,
        np.where: _where,
        np.clip: _clip,
        np.zeros_like: lambda a: a.graph.zero,
        np.ones_like: lambda a: a.graph.one,
    }
)
