"""Transforms and bases that are learned on the training rows: scale, poly and regression splines."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import patsy
from scipy.interpolate import BSpline

from .calls import Call, builtin
from .errors import ExtrapolationWarning, brief, warn
from .sample import Sample
from .values import as_list, column, constants, flag, is_rows, number, numeric, whole

MAX_DEGREE = 100
MAX_SPLINE_DEGREE = 20
MAX_KNOTS = 1_000


@builtin("cbind")
def _cbind(call: Call, *values: Any) -> np.ndarray:
    if not any(map(is_rows, values)):
        raise ValueError("it needs a column of the data")
    call.reserve_columns(sum(v.shape[1] if isinstance(v, np.ndarray) and v.ndim == 2 else 1 for v in values))
    n = call.context.table.n
    return np.column_stack([numeric(v) if is_rows(v) else np.full(n, number(v, "a constant")) for v in values])


@builtin("numFactor")
def _num_factor(call: Call, *values: Any) -> np.ndarray:
    """glmmTMB's coordinates for a structured term. They need not be a factor here, so new ones are welcome."""
    return _cbind(call, *values)


@builtin("[,]")
def _columns(call: Call, x: Any, columns: Any) -> np.ndarray:
    """R's ``f(x)[, 1]``."""
    if not is_rows(x):
        raise ValueError("only a matrix has columns to choose from")
    values = numeric(x)
    values = values[:, None] if values.ndim == 1 else values
    chosen = [whole(k, "the column", 1, values.shape[1]) - 1 for k in as_list(columns, "the column")]
    call.reserve_columns(len(chosen))
    return values[:, chosen[0] if len(chosen) == 1 else chosen]


def _standardized(call: Call, x: Any, moments: Callable[[Sample], list[float]]) -> np.ndarray:
    if not is_rows(x):
        raise ValueError("a column of the data is needed, not a constant")
    values = numeric(x)
    parts = [values] if values.ndim == 1 else list(values.T)
    shift, spread = np.array(call.learn(lambda: [moments(call.known(part)) for part in parts]), dtype=float).T
    if len(shift) != len(parts) or not (np.isfinite(shift) & np.isfinite(spread) & (spread != 0)).all():
        raise ValueError("the values have no spread to scale by")
    return (values - shift) / spread


def _spread(x: Sample, shift: float, ddof: int) -> float:
    if x.min() == x.max() and math.isclose(shift, x.min(), rel_tol=1e-12):
        return 0.0
    return float(x.deviation(ddof if x.size() > 1 else 0, shift))


@builtin("scale")
def _scale(call: Call, x: Any, center: Any = True, scale: Any = True) -> np.ndarray:
    def moments(values: Sample) -> list[float]:
        shift = values.mean() if center is True else number(center, "center")
        return [
            shift,
            _spread(values, shift, 1) if scale is True else 1.0 if scale is False else number(scale, "scale"),
        ]

    return _standardized(call, x, moments)


@builtin("standardize", "center")
def _standardize(call: Call, x: Any, center: Any = True, rescale: Any = True, ddof: Any = 0) -> np.ndarray:
    def moments(values: Sample) -> list[float]:
        mean = values.mean()
        divide = flag(rescale, "rescale") and call.node.value.endswith("standardize")
        return [mean * flag(center, "center"), _spread(values, mean, flag(ddof, "ddof")) if divide else 1.0]

    return _standardized(call, x, moments)


def _recurrence(sample: Sample, degree: int) -> dict[str, Any]:
    """The three-term recurrence of the polynomials that are orthonormal on the sample."""
    x = sample.values
    if len(set(x[: 10 * degree].tolist())) <= degree and (distinct := len(np.unique(x))) <= degree:
        raise ValueError(f"the degree must be less than the number of distinct values, {distinct}")
    origin = sample.mean()
    unit = float(np.abs(x - origin).max())
    t = (x - origin) / unit
    shifts, norms = [], [math.sqrt(sample.size())]
    previous, current = np.zeros(len(x)), np.full(len(x), 1 / norms[0])
    for _ in range(degree):
        shifts.append(float(sample.total(t * current * current)))
        following = (t - shifts[-1]) * current - norms[-1] * previous
        norms.append(math.sqrt(sample.total(following * following)))
        previous, current = current, following / norms[-1]
    return {"origin": origin, "unit": unit, "shifts": shifts, "norms": norms}


def _orthonormal(x: np.ndarray, degree: int, state: dict[str, Any]) -> np.ndarray:
    t = (x - number(state["origin"], "origin")) / number(state["unit"], "unit")
    shifts, norms = ([number(value, what) for value in as_list(state[what], what)] for what in ("shifts", "norms"))
    result = np.empty((len(x), degree), order="F")
    previous, current = 0.0, 1 / norms[0]
    for k in range(degree):
        following = (t - shifts[k]) * current - norms[k] * previous
        previous, current = current, np.divide(following, norms[k + 1], out=result[:, k])
    return result


def _exponents(count: int, total: int) -> Iterator[tuple[int, ...]]:
    """All powers of ``count`` variables that sum to at most ``total``, the first varying fastest."""
    if count == 0:
        yield ()
        return
    for last in range(total + 1):
        for rest in _exponents(count - 1, total - last):
            yield (*rest, last)


@builtin("poly", "polym")
def _poly(call: Call, *values: Any, x: Any = None, degree: Any = None, raw: Any = False, simple: Any = False) -> Any:
    values = values if x is None else (x, *values)
    if degree is None and len(values) > 1 and not is_rows(values[-1]):
        values, degree = values[:-1], values[-1]
    order = whole(1 if degree is None else degree, "the degree", 1, MAX_DEGREE)
    if not 1 <= len(values) <= 20:
        raise ValueError("it takes from 1 to 20 columns")
    call.reserve_columns(math.comb(len(values) + order, order) - 1)
    columns = [column(value) for value in values]
    if flag(raw, "raw"):
        bases = [v[:, None] ** np.arange(1.0, order + 1) for v in columns]
    else:
        states = call.learn(lambda: [_recurrence(call.known(v), order) for v in columns])
        bases = [_orthonormal(v, order, states[i]) for i, v in enumerate(columns)]
    if len(bases) == 1:
        result = bases[0]
    else:
        powers = list(_exponents(len(bases), order))[1:]
        result = np.column_stack([math.prod(b[:, k - 1] for b, k in zip(bases, power) if k) for power in powers])
    return call.undefined(result, [v[:, None] for v in columns])


def _bounds(x: Sample, lower: Any, upper: Any) -> tuple[float, float]:
    low = x.min() if lower is None else number(lower, "the lower boundary")
    high = x.max() if upper is None else number(upper, "the upper boundary")
    if not low < high:
        raise ValueError("a spline needs a range of values, but its two boundaries are not in increasing order")
    return low, high


def _state(x: Sample, knots: np.ndarray, low: float, high: float) -> dict[str, Any]:
    if len(knots) and not low <= knots.min() <= knots.max() <= high:
        raise ValueError(f"the knots must lie within the boundaries, {low:g} and {high:g}")
    seen = [min(low, x.min()), max(high, x.max())]
    return {"knots": np.sort(knots).tolist(), "boundary": [low, high], "range": seen}


def _place_knots(x: Sample, df: Any, knots: Any, fixed: int, lower: Any, upper: Any) -> dict[str, Any]:
    """The knots given, or knots at quantiles that bring the basis from ``fixed`` columns to ``df``."""
    low, high = _bounds(x, lower, upper)
    if knots is not None:
        return _state(x, constants(knots, "knots"), low, high)
    count = 0 if df is None else whole(df, "df", 1, MAX_KNOTS) - fixed
    if count < 0:
        warn(f"a spline of this degree has at least {fixed} columns, so df={df} was raised to {fixed}")
    inside = x.where((x.values >= low) & (x.values <= high))
    if not inside.size():
        raise ValueError("no value lies within the boundaries")
    inner = inside.quantile(np.linspace(0, 1, max(count, 0) + 2)[1:-1])
    # Heavy ties put quantiles on a boundary, where a knot adds nothing; those move an eighth of the way to the next.
    for edge, nearest in ((low, np.min), (high, np.max)):
        if (tied := inner == edge).any():
            if tied.all():
                raise ValueError(f"so many values equal {edge:g} that every knot falls there; give knots= yourself")
            inner[tied] += (nearest(inner[~tied]) - edge) / 8
    return _state(x, inner, low, high)


def _learned(call: Call, x: np.ndarray, place: Callable[[Sample], Any], extra: int) -> tuple[np.ndarray, float, float]:
    """A spline's inner knots and boundaries. Warns of new values beyond those of training."""
    state = call.learn(lambda: place(call.known(x)))
    inner, (low, high) = constants(state["knots"], "knots"), constants(state["boundary"], "boundary")
    if len(inner) > MAX_KNOTS or not (np.diff([low, *inner, high]) >= 0).all() or not 0 < high - low < math.inf:
        raise ValueError(f"a spline takes at most {MAX_KNOTS:,} knots, in order within finite boundaries")
    call.reserve_columns(len(inner) + extra)
    first, last = constants(state["range"], "range")
    if outside := int(np.count_nonzero((x < first) | (x > last))):
        message = f"{brief(call.node.text)} is extrapolated for {outside:,} of {len(x):,} rows"
        ends = f"the training range {first:g} to {last:g} of {brief(call.node.args[0].text)}"
        warn(f"{message}, which lie outside {ends}", ExtrapolationWarning)
    return inner, low, high


def _on_finite(call: Call, x: np.ndarray, basis: Callable[[np.ndarray], np.ndarray], inside: float) -> np.ndarray:
    finite = np.isfinite(x)
    result = basis(x) if finite.all() and len(x) else basis(np.append(np.where(finite, x, inside), inside))[:-1]
    result[~finite] = np.nan
    return call.undefined(result, [x[:, None]])


def _boundary(boundary_knots: Any, lower: Any = None, upper: Any = None) -> tuple[Any, Any]:
    if boundary_knots is None:
        return lower, upper
    ends = np.sort(constants(boundary_knots, "Boundary.knots")).tolist()
    if len(ends) != 2:
        raise ValueError("Boundary.knots must be two numbers")
    return ends[0], ends[1]


def _b_splines(inner: np.ndarray, low: float, high: float, degree: int, intercept: bool) -> BSpline:
    """All the basis functions as one spline. As in R, a knot on a boundary only adds a column of zeros."""
    count, first, last = len(inner) + degree + 1, int(np.sum(inner == low)), int(np.sum(inner == high))
    knots = np.concatenate([np.full(degree + 1, low), inner[first : len(inner) - last], np.full(degree + 1, high)])
    return BSpline(knots, np.eye(count)[first : count - last, 1 - intercept :], degree)


@builtin("bs")
def _bs(
    call: Call,
    x: Any,
    df: Any = None,
    knots: Any = None,
    degree: Any = 3,
    intercept: Any = False,
    boundary_knots: Any = None,
    *,
    include_intercept: Any = False,
    lower_bound: Any = None,
    upper_bound: Any = None,
) -> np.ndarray:
    values, order = column(x), whole(degree, "degree", 0, MAX_SPLINE_DEGREE)
    full = flag(intercept, "intercept") or flag(include_intercept, "include_intercept")
    ends = _boundary(boundary_knots, lower_bound, upper_bound)
    inner, low, high = _learned(call, values, lambda v: _place_knots(v, df, knots, order + full, *ends), order + full)
    if not len(inner) + order + full:
        raise ValueError("the basis has no columns")
    return _on_finite(call, values, _b_splines(inner, low, high, order, full), low)


@builtin("ns")
def _ns(
    call: Call, x: Any, df: Any = None, knots: Any = None, intercept: Any = False, boundary_knots: Any = None
) -> Any:
    values, full, ends = column(x), flag(intercept, "intercept"), _boundary(boundary_knots)
    inner, low, high = _learned(call, values, lambda v: _place_knots(v, df, knots, 1 + full, *ends), 1 + full)
    if len(inner) and (inner[0] == low or inner[-1] == high):
        raise ValueError(f"the knots must lie strictly between the boundaries, {low:g} and {high:g}")
    cubic = _b_splines(inner, low, high, 3, full)
    # Natural splines are the combinations with no curvature at either boundary: the null space of two constraints.
    null_space = np.linalg.qr(cubic([low, high], nu=2).T, mode="complete")[0][:, 2:]
    natural = BSpline(cubic.t, cubic.c @ null_space, 3)

    def basis(v: np.ndarray) -> np.ndarray:
        result = natural(np.clip(v, low, high))
        for edge, beyond in ((low, v < low), (high, v > high)):
            result[beyond] += (v[beyond, None] - edge) * natural(edge, nu=1)
        return result

    return _on_finite(call, values, basis, low)


@builtin("cr", "cc")
def _cubic_regression(
    call: Call,
    x: Any,
    df: Any = None,
    knots: Any = None,
    lower_bound: Any = None,
    upper_bound: Any = None,
    constraints: Any = None,
) -> np.ndarray:
    values, cyclic, centred = column(x), call.node.value.endswith("cc"), constraints is not None
    if centred and not (isinstance(constraints, str) and constraints == "center"):
        raise ValueError('constraints must be "center" or left out')
    spline = patsy.cc if cyclic else patsy.cr

    def place(sample: Sample) -> dict[str, Any]:
        v, (low, high) = sample.values, _bounds(sample, lower_bound, upper_bound)
        if knots is not None:
            chosen = np.unique(constants(knots, "knots"))
        elif df is None:
            raise ValueError("give df or knots")
        else:
            count = whole(df, "df", max(1, 2 - cyclic - centred), MAX_KNOTS) - 2 + cyclic + centred
            chosen = np.quantile(np.unique(v[(v >= low) & (v <= high)]), np.linspace(0, 1, count + 2)[1:-1])
        state = _state(sample, chosen, low, high)
        return state | {"range": [-math.inf, math.inf]} if cyclic else state

    inner, low, high = _learned(call, values, place, 2)
    options = {"knots": inner, "lower_bound": low, "upper_bound": high}

    def means() -> list[float]:
        sample = call.known(values)
        return (sample.total(spline(sample.values, **options)) / sample.size()).tolist()

    if centred:
        options["constraints"] = constants(call.learn(means, " means"), "means")[None, :]
    return _on_finite(call, values, lambda v: spline(v, **options), low)
