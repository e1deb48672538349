"""The distribution functions of a family, averaged over normal linear predictors."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy import special

from . import catalogue
from .base import Family
from .mixtures import mixture_of
from .numerics.axis import Axis
from .numerics.counting import Search
from .numerics.roots import solve_scores
from .numerics.rows import take
from .predictors import NormalPredictor, log_averages
from .special.smooth import LOG_SQRT_2PI
from .special.tails import from_smaller, score_of_tails
from .types import Array, Columns, Pair

#: The families that stay in the family when mu's predictor, under this link, is normal; and the power of sigma
#: to which its variance is added.
_CLOSED: dict[type[Family], tuple[str, float]] = {
    catalogue.NO: ("identity", 2.0),
    catalogue.NO2: ("identity", 1.0),
    catalogue.LOGNO: ("identity", 2.0),
    catalogue.LNO: ("identity", 2.0),
    catalogue.LOGNO2: ("log", 2.0),
    catalogue.LOGITNO: ("logit", 2.0),
}
#: Below this sharpness, uncertainty moves a z-score of 5 by under 0.1%. A scale or a shape acts more on the tails.
_NEGLIGIBLE_LOCATION, _NEGLIGIBLE_OTHER = 0.045, 0.013
#: Newton's last step is taken from this far off in z-score, and ends within about the square of it.
_NEAR = 1e-3


def _spread(name: str) -> str:
    return f"sd of {name}"


def _sharpness(name: str) -> str:
    return f"sharpness of {name}"


class Averaged(Family):
    """A family's functions, averaged over predictors whose spreads come as further columns beside the parameters."""

    def __init__(self, family: Family, uncertain: tuple[str, ...]) -> None:
        self.family, self.uncertain = family, uncertain
        self.support, self.atoms = family.support, family.atoms
        link, self._power = _CLOSED.get(type(family), ("", 0.0))
        self._closed = "mu" in uncertain and family.links["mu"].name == link

    def columns(self, params: Columns, variances: Columns) -> Columns:
        """The parameters with their spreads. A spread is zero where it is negligible."""
        columns, information = dict(params), self.family.information(**params)
        for parameter in (p for p in self.family.parameters if p.name in variances):
            name, sd = parameter.name, np.sqrt(variances[parameter.name])
            predictor, link = NormalPredictor(self.family, name), self.family.links[name]
            sharpness = predictor.sharpness(params[name], sd, information.get(name, np.nan))
            # On a log or logit scale, a shape has little more information than a normal sd, and the tails of
            # small counts are more sensitive than their information says.
            location = parameter.role == "location"
            size = np.fmax(sharpness, 1.5 * sd) if link.unitless and not location else sharpness
            small = (size < (_NEGLIGIBLE_LOCATION if location else _NEGLIGIBLE_OTHER)) & ~(self._closed and location)
            small &= (sd < _NEGLIGIBLE_LOCATION) | (not link.unitless)
            columns[_spread(name)] = np.where(small | np.isinf(link.link(params[name])), 0.0 * sd, sd)
            columns[_sharpness(name)] = np.nan_to_num(sharpness)
        return columns

    def validate(self, params: Mapping[str, Any]) -> Columns:
        return dict(params)

    def _given(self, columns: Columns) -> Columns:
        """The arguments of the family's own methods."""
        params = {name: columns[name] for name in (*self.family.parameter_names, *self.family.row_data)}
        if self._closed:
            params["sigma"] = (params["sigma"] ** self._power + columns[_spread("mu")] ** 2) ** (1.0 / self._power)
        return params

    def _integrated(self) -> tuple[str, ...]:
        return self.uncertain[1:] if self._closed else self.uncertain

    def _by_row(self, plain: Callable[..., Any], averaged: Callable[..., Any], columns: Columns, where: Any) -> Any:
        """``averaged(columns)`` in the rows that are uncertain and in ``where``, and ``plain(columns)`` elsewhere."""
        spreads = [columns[_spread(name)] > 0 for name in self._integrated()]
        if not spreads or not (rows := np.logical_or.reduce(spreads) & where).any():
            return plain(columns)
        values = np.asarray(averaged(take(columns, rows)))
        result = np.empty((*values.shape[:-1], rows.size))
        result[..., rows] = values
        if not rows.all():
            result[..., ~rows] = plain(take(columns, ~rows))
        return result

    def _average(self, log_f: Callable[[Columns], Any], count: int, columns: Columns) -> Array:
        names = self._integrated()
        spreads = {name: np.array([columns[_spread(name)], columns[_sharpness(name)]]) for name in names}
        used = {_spread(name) for name in names} | {_sharpness(name) for name in self.uncertain}
        columns = {name: values for name, values in columns.items() if name not in used}
        if (mixture := mixture_of(self.family)) is None or "y" not in columns:
            return log_averages(self.family, log_f, count, columns, spreads)

        def with_components(row: Columns) -> list[Array]:
            # A broad component can hide a narrow one between the nodes, so each must be resolved on its own too.
            return [*log_f(row), *mixture.log_terms(row["y"], row)]

        return log_averages(self.family, with_components, count + len(mixture.components), columns, spreads)[:count]

    def _log_mean(self, log_f: Callable[[Columns], Array], columns: Columns) -> Array:
        return self._by_row(log_f, lambda some: self._average(lambda row: [log_f(row)], 1, some)[0], columns, True)

    def top(self, params: Mapping[str, Array]) -> Array:
        return self.family.top(params)

    def _density(self, row: Columns) -> Array:
        return self.family.log_density_anywhere(row["y"], **self._given(row))

    def _tails(self, row: Columns) -> Pair:
        return self.family.log_tails_anywhere(row["y"], **self._given(row))

    def _tails_and_density(self, tails: Callable[[Columns], Pair], columns: Columns) -> tuple[Array, Array, Array]:
        # The density shows a step that the tails would hide behind an atom, so it is always taken too.
        lower, upper, density = self._average(lambda row: (*tails(row), self._density(row)), 3, columns)
        total = np.logaddexp(lower, upper)
        return *from_smaller(lower - total, upper - total), density

    def log_density(self, y: Array, **params: Array) -> Array:
        def plain(row: Columns) -> Array:
            return self.family.log_density(row["y"], **self._given(row))

        arrays = np.broadcast_arrays(y, *params.values())
        columns = {name: values.ravel() for name, values in zip(("y", *params), arrays)}
        return self._log_mean(plain, columns).reshape(arrays[0].shape)

    def log_tails_anywhere(self, y: Array, **params: Array) -> Pair:
        y = np.floor(y) if self.kind == "discrete" else y
        inside = self.support.contains(y) & (y < self.top(params))
        return self._by_row(
            self._tails, lambda columns: self._tails_and_density(self._tails, columns)[:2], params | {"y": y}, inside
        )

    def zscore_of_rows(self, y: Array, u: Array, **params: Array) -> Array:
        def score(row: Columns) -> Array:
            return self.family.zscore_of_rows(row["y"], row["share of the atom"], **self._given(row))

        def tails(row: Columns) -> Pair:
            if self.kind == "continuous":
                return self._tails(row)
            return special.log_ndtr(z := score(row)), special.log_ndtr(-z)

        def averaged(columns: Columns) -> Array:
            return score_of_tails(*self._tails_and_density(tails, columns)[:2])

        inside = (y >= self.support.low) & (y <= self.top(params)) & np.isfinite(y)
        return self._by_row(score, averaged, params | {"y": y, "share of the atom": u}, inside)

    def invert(self, p: Array, upper: bool, params: Columns) -> Array:
        def plain(row: Columns) -> Array:
            return self.family.invert(row["q"], upper, self._given(row))

        def averaged(row: Columns) -> Array:
            solve = self._count if self.kind == "discrete" else self._point
            return solve(row["q"], upper, plain(row), {k: v for k, v in row.items() if k != "q"})

        return self._by_row(plain, averaged, params | {"q": p}, (p > 0) & (p < 1))

    def _score_and_slope(self, y: Array, columns: Columns) -> Pair:
        lower, upper, density = self._tails_and_density(self._tails, columns | {"y": y})
        score = score_of_tails(lower, upper)
        return score, np.exp(density + 0.5 * score * score + LOG_SQRT_2PI)

    def _solve(self, target: Array, start: Array, columns: Columns) -> Array:
        """The y, not at an atom, whose z-score is ``target``."""
        axis = Axis(self.support.low, self.support.high)
        origin, unit = np.nan_to_num(axis.forward(start), posinf=0.0, neginf=0.0), np.ones(start.size)

        def score_and_slope(v: Array, rows: Array) -> Pair:
            y = axis.inverse(origin[rows] + unit[rows] * axis.stretch(v))
            score, slope = self._score_and_slope(y, take(columns, rows))
            slope *= np.exp(axis.log_slope(y))
            first = axis.unbounded & (v == 0) & (slope > 0) & (slope < np.inf)
            unit[rows[first]] = 4.0 / slope[first]  # on the real line, the first slope sets the unit
            return score, slope * unit[rows] * (np.cosh(v) if axis.unbounded else 1.0)

        v = solve_scores(score_and_slope, target, np.zeros(start.size), _NEAR)
        return axis.inverse(origin + unit * axis.stretch(v))

    def _point(self, p: Array, upper: bool, start: Array, columns: Columns) -> Array:
        y, target = np.full(p.size, np.nan), special.ndtri(p) * (-1.0 if upper else 1.0)
        for atom in self.atoms:
            at = np.full(p.size, atom)
            bottom = self.zscore_of_rows(at, 0.0 * p, **columns) if atom > self.support.low else -np.inf
            y[(bottom < target) & (target <= score_of_tails(*self.log_tails_anywhere(at, **columns)) + 1e-12)] = atom
        rows = np.isnan(y)
        y[rows] = self._solve(target[rows], start[rows], take(columns, rows))
        return y

    def _count(self, p: Array, upper: bool, start: Array, columns: Columns) -> Array:
        low, top = self.support.low, np.broadcast_to(self.top(columns), p.shape)
        guess, target = start.copy(), special.ndtri(p) * (-1.0 if upper else 1.0)
        # A few of Newton's steps in the log of the count bring the search to within a count or two.
        rows = np.flatnonzero(top > low + 4.0)
        for _ in range(8):
            k = np.minimum(guess[rows], top[rows] - 1.0)
            (score, slope), size = self._score_and_slope(k, take(columns, rows)), k - low + 1.0
            step = (target[rows] - score) / (size * slope)
            moved = size * np.exp(np.clip(np.nan_to_num(step), -3.0, 3.0))
            guess[rows] = np.clip(np.ceil(moved + low - 1.0), low, top[rows])
            rows = rows[np.abs(guess[rows] - k) > 4.0]
        return Search(self.log_density, self.log_tails_anywhere, self.ratio, low).bisect(p, upper, guess, top, columns)

    def moments(self, **params: Array) -> Pair:
        def plain(row: Columns) -> Pair:
            mean, variance, _ = np.broadcast_arrays(*self.family.moments(**self._given(row)), next(iter(row.values())))
            return mean, variance

        def parts(row: Columns) -> Array:
            # The distance d from the centre is half the difference of two smooth positive functions.
            mean, variance = plain(row)
            d = (mean - row["centre of the response"]) / row["unit of the response"]
            square = np.maximum(variance, 0.0) / row["unit of the response"] ** 2 + d * d
            logs = np.array([np.arcsinh(d), -np.arcsinh(d), np.log(square)])
            return np.where(np.isnan(logs), np.inf, np.maximum(logs, -700.0))

        def averaged(columns: Columns) -> Pair:
            mean, variance = plain(columns)
            centre = np.where(np.isfinite(mean), mean, 0.0)
            unit = np.where((variance > 0) & (variance < np.inf), np.sqrt(variance), np.abs(centre) + (centre == 0))
            frame = {"centre of the response": centre, "unit of the response": unit}
            up, down, square = np.exp(self._average(parts, 3, columns | frame))
            shift = 0.5 * (up - down)
            return centre + unit * shift, unit * unit * (square - shift * shift)

        return self._by_row(plain, averaged, params, True)

    def log_excess(self, y: Array, upper: bool, params: Columns) -> Array:
        def plain(row: Columns) -> Array:
            return self.family.log_excess(row["y"], upper, self._given(row))

        return self._log_mean(plain, params | {"y": y})

    def sample_inside(self, rng: np.random.Generator, **params: Array) -> Array:
        drawn = {
            name: NormalPredictor(self.family, name).draw(rng, params[name], params[_spread(name)])
            for name in self._integrated()
        }
        return self.family.sample_inside(rng, **self._given(params | drawn))
