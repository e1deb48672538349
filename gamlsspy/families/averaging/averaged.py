"""The distribution functions of a family, averaged over normal linear predictors."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import combinations
from math import prod
from typing import Any

import numpy as np
from scipy import special

from .. import catalogue
from ..core.arguments import evaluate
from ..core.base import Family
from ..derived.mixtures import mixture_of
from ..derived.wrapper import Wrapper
from ..numerics import stepping
from ..numerics.axis import Axis
from ..numerics.gaussian import RULES, first_sizes
from ..numerics.rows import take
from ..special.tails import from_smaller, score_of_tails
from ..types import Array, Columns, Pair
from .averaged_quantiles import SolvedByScores
from .predictors import Integrand, NormalPredictor, Uncertain, flat, shifted, slope_name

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
#: Correlations are shrunk by this share, far above their rounding, so that their matrix has an inverse.
_NOT_SINGULAR = 1e-9


def _spread(name: str) -> str:
    return f"sd of {name}"


def _sharpness(name: str) -> str:
    return f"sharpness of {name}"


def _rule(name: str) -> str:
    return f"rule of {name}"


class Averaged(SolvedByScores):
    """A family's functions, averaged over predictors whose spreads come as further columns beside the parameters."""

    def __init__(self, family: Family, uncertain: tuple[str, ...]) -> None:
        self.family, self.uncertain = family, uncertain
        self.support, self.atoms = family.support, family.atoms
        link, self._power = _CLOSED.get(type(family), ("", 0.0))
        self._closed = "mu" in uncertain and family.links["mu"].name == link
        #: The parameters that are averaged over numerically.
        self.integrated = uncertain[1:] if self._closed else uncertain

    def columns(self, params: Columns, variances: Mapping[Any, Array], keep_all: bool = False) -> Columns:
        """The parameters with their spreads. Unless asked to `keep_all`, a spread is zero where it is negligible."""
        family, columns = self.family, dict(params)
        information, hint = family.information(**params), {}
        if isinstance(family, Wrapper):
            hint = family.base.information(**family.base_arguments(params))
        for parameter in (p for p in self.family.parameters if p.name in variances):
            name, sd = parameter.name, np.sqrt(variances[parameter.name])
            predictor, link = NormalPredictor(self.family, name), self.family.links[name]
            sharpness = predictor.sharpness(params[name], sd, information.get(name, np.nan))
            # On a log or logit scale, a shape has little more information than a normal sd, and the tails of
            # small counts are more sensitive than their information says.
            location = parameter.role == "location"
            size = np.fmax(sharpness, 1.5 * sd) if link.unitless and not location else sharpness
            small = size < (_NEGLIGIBLE_LOCATION if location else _NEGLIGIBLE_OTHER)
            small &= not (keep_all or (self._closed and location))
            small &= (sd < _NEGLIGIBLE_LOCATION) | (not link.unitless)
            columns[_spread(name)] = np.where(small | np.isinf(link.link(params[name])), 0.0 * sd, sd)
            columns[_sharpness(name)] = np.fmax(
                predictor.sharpness(params[name], sd, hint[name]) if name in hint else sharpness, 0.0
            )
        pairs = {pair: covariance for pair, covariance in variances.items() if isinstance(pair, tuple)}
        return self._conditioned(columns, pairs) if pairs else columns

    def _conditioned(self, columns: Columns, covariances: Mapping[Any, Array]) -> Columns:
        """With each predictor written as a regression on the later ones, plus an independent error.

        This is a Cholesky factorisation from the last predictor back. The errors then lie along the ridges of the
        likelihood, so each is only as sharp as its predictor would be were all the others known.
        """
        names = self.uncertain
        sd = np.stack(np.broadcast_arrays(*(columns[_spread(name)] for name in names)), axis=-1)
        correlation, unit = np.tile(np.eye(len(names)), (*sd.shape[:-1], 1, 1)), np.where(sd > 0, sd, np.inf)
        for (k, a), (m, b) in combinations(enumerate(names), 2):
            found = np.nan_to_num(covariances.get((a, b), 0.0) / unit[..., k] / unit[..., m])
            correlation[..., k, m] = correlation[..., m, k] = found * (1 - _NOT_SINGULAR)
        alone = np.linalg.inv(correlation).diagonal(axis1=-2, axis2=-1) ** -0.5
        for m, leader in reversed(list(enumerate(names))):
            variance = correlation[..., m, m]
            slopes = correlation[..., m] / variance[..., None]
            columns[_spread(leader)] = sd[..., m] * np.sqrt(variance)
            columns[_sharpness(leader)] = columns[_sharpness(leader)] * alone[..., m]
            for k, follower in enumerate(names[:m]):
                columns[slope_name(follower, leader)] = slopes[..., k] * sd[..., k] / unit[..., m]
            correlation = correlation - slopes[..., None] * correlation[..., None, m, :]
        return columns

    def nodes(self, columns: Columns) -> float:
        """The nodes of the first rules that are tried, on all the rows together."""
        sharpness = [np.where(columns[_spread(name)] > 0, columns[_sharpness(name)], -1.0) for name in self.integrated]
        return float(np.sum(prod(first_sizes(own) for own in sharpness)))

    def validate(self, params: Mapping[str, Any]) -> Columns:
        return dict(params)

    def _given(self, columns: Columns) -> Columns:
        """The arguments of the family's own methods."""
        params = {name: columns[name] for name in (*self.family.parameter_names, *self.family.row_data)}
        if self._closed:
            params["sigma"] = (params["sigma"] ** self._power + columns[_spread("mu")] ** 2) ** (1.0 / self._power)
        return params

    def _by_row(self, plain: Callable[..., Any], averaged: Callable[..., Any], columns: Columns, where: Any) -> Any:
        """``averaged(columns)`` in the rows that are uncertain and in ``where``, and ``plain(columns)`` elsewhere."""
        spreads = [columns[_spread(name)] > 0 for name in self.integrated]
        if not spreads or not (rows := np.logical_or.reduce(spreads) & where).any():
            return plain(columns)
        values = np.asarray(averaged(take(columns, rows)))
        result = np.empty((*values.shape[:-1], rows.size))
        result[..., rows] = values
        if not rows.all():
            result[..., ~rows] = plain(take(columns, ~rows))
        return result

    def _uncertain(self, columns: Columns) -> Uncertain:
        names = self.integrated
        spreads = {name: np.array([columns[_spread(name)], columns[_sharpness(name)]]) for name in names}
        used = {*map(_spread, names), *map(_rule, names), *map(_sharpness, self.uncertain)}
        return Uncertain(self.family, {name: values for name, values in columns.items() if name not in used}, spreads)

    def _average(self, integrand: Integrand, columns: Columns) -> Array:
        if (mixture := mixture_of(self.family)) is None or "y" not in columns:
            return self._uncertain(columns).log_averages(integrand)

        def with_components(row: Columns) -> list[Array]:
            # A broad component can hide a narrow one between the nodes, so each must be resolved on its own too.
            return [*integrand.log_f(row), *mixture.log_terms(row["y"], row)]

        count = integrand.count + len(mixture.components)
        return self._uncertain(columns).log_averages(Integrand(with_components, count))[: integrand.count]

    def _log_mean(self, log_f: Callable[[Columns], Array], on_grid: Callable[..., Any], columns: Columns) -> Array:
        """The average of ``log_f``, which ``on_grid`` gives for columns that broadcast."""
        return self._by_row(log_f, lambda some: self._average(Integrand(on_grid), some)[0], columns, True)

    def top(self, params: Mapping[str, Array]) -> Array:
        return self.family.top(params)

    def _density(self, row: Columns) -> Array:
        return self.family.log_density(row["y"], **self._given(row))

    def _tails(self, row: Columns) -> Pair:
        return self.family.log_tails_anywhere(row["y"], **self._given(row))

    def _with_density(self, tails: Callable[[Columns], Pair], row: Columns) -> list[Array]:
        return [*tails(row), self.family.log_density_anywhere(row["y"], **self._given(row))]

    def _averaged_tails(self, tails: Callable[[Columns], Pair], columns: Columns) -> tuple[Array, Array, Array]:
        # The density shows a kink that the tails would smooth, or a step behind an atom, so it is always taken too.
        def on_grid(row: Columns) -> Any:
            if self.kind == "continuous":  # where y is in the support, and its density costs less unflattened
                return [*flat(tails)(row), self._density(row)]
            return flat(partial(self._with_density, tails))(row)

        lower, upper, density = self._average(Integrand(on_grid, 3), columns)
        total = np.logaddexp(lower, upper)
        return *from_smaller(lower - total, upper - total), density

    def tails_and_density(self, y: Array, columns: Columns) -> tuple[Array, Array, Array]:
        plain, averaged = partial(self._with_density, self._tails), partial(self._averaged_tails, self._tails)
        return self._by_row(plain, averaged, columns | {"y": y}, self.support.contains(y))

    def log_density(self, y: Array, **params: Array) -> Array:
        names, shape = self.integrated, np.broadcast(y, *params.values()).shape
        if not names:
            return self._density(params | {"y": y})
        if _rule(names[0]) not in params:
            columns = {name: np.full(shape, values).ravel() for name, values in (params | {"y": y}).items()}
            return self._log_mean(self._density, lambda row: [self._density(row)], columns).reshape(shape)
        points = np.broadcast_to(y, shape).reshape(shape[0], prod(shape[1:]))
        columns, result = {name: values.reshape(shape[0]) for name, values in params.items()}, np.empty(points.shape)
        levels = np.array([columns.pop(_rule(name)) for name in names], dtype=int)
        ruled = levels.max(axis=0) < len(RULES)
        result[ruled] = self._uncertain(take(columns, ruled)).log_mixture(
            self._density, points[ruled], levels[:, ruled]
        )
        if not ruled.all():
            result[~ruled] = self.log_density(points[~ruled], **take(columns, np.flatnonzero(~ruled)[:, None]))
        return result.reshape(shape)

    def with_rules(self, columns: Columns, probes: Sequence[float]) -> Columns:
        """The columns, with rules by which `log_density` then averages each row, whatever y is.

        That is far quicker, and suits an integral over y, to which the far tails add little. The rules resolve
        the tails at about the quantiles of the ``probes``.
        """
        if not (names := self.integrated):
            return columns
        size, levels = len(columns[_spread(names[0])]), []
        for p in probes:
            y = self.rough_quantile(np.full(size, p), False, columns)
            probe = self._uncertain(columns | {"y": np.floor(y) if self.kind == "discrete" else y})
            levels.append(probe.bulk_rules(Integrand(flat(self._tails), 2)))
        return columns | dict(zip(map(_rule, names), np.max(levels, axis=0)))

    def common_rules(self, y: Array, columns: Columns) -> Array | None:
        """One grid that resolves the cdf at y in each of these rows; None if no grid does."""
        levels = self._uncertain(columns | {"y": y}).rules(Integrand(flat(self._tails), 2)).max(axis=1)
        return levels if levels.max() < len(RULES) else None

    def scores_by(self, rules: Array, columns: Columns) -> Array:
        """The z-score of the cdf at the column y, by `common_rules`."""
        return score_of_tails(*self._uncertain(columns).averages_by(self._tails, 2, rules, logs=True))

    def cdf_by(self, rules: Array, size: int, columns: Columns) -> Array:
        """The cdf at so many of the least counts, (counts, rows), by `common_rules`."""

        def table(row: Columns) -> Array:
            return stepping.cdf_table(self.family.steps(**self._given(row)), self.support.low, size)

        return self._uncertain(columns).averages_by(table, size, rules, logs=False)

    def log_tails_anywhere(self, y: Array, **params: Array) -> Pair:
        y = np.floor(y) if self.kind == "discrete" else y
        inside = self.support.contains(y) & (y < self.top(params))
        return self._by_row(
            self._tails, lambda columns: self._averaged_tails(self._tails, columns)[:2], params | {"y": y}, inside
        )

    def zscore_of_rows(self, y: Array, u: Array, **params: Array) -> Array:
        def score(row: Columns) -> Array:
            return self.family.zscore_of_rows(row["y"], row["share of the atom"], **self._given(row))

        def tails(row: Columns) -> Pair:
            if self.kind == "continuous":
                return self._tails(row)
            return special.log_ndtr(z := score(row)), special.log_ndtr(-z)

        def averaged(columns: Columns) -> Array:
            return score_of_tails(*self._averaged_tails(tails, columns)[:2])

        inside = (y >= self.support.low) & (y <= self.top(params)) & np.isfinite(y)
        inside = self.support.contains(y) if self.kind == "continuous" else inside
        return self._by_row(score, averaged, params | {"y": y, "share of the atom": u}, inside)

    def invert(self, p: Array, upper: bool, params: Columns) -> Array:
        def plain(row: Columns) -> Array:
            return self.family.invert(row["q"], upper, self._given(row))

        def averaged(row: Columns) -> Array:
            y, p = np.array(plain(row)), row.pop("q")
            inside = (p > 0) & (p < 1)
            if inside.any():
                y[inside] = self.solved(p[inside], upper, y[inside], take(row, inside))
            if not inside.all():
                # An end of the values that moves with a normal predictor, as GEV's does, can be anywhere.
                own, _, *moved = self._moved_quantiles(self.family.invert, p[~inside], upper, take(row, ~inside))
                furthest = np.where((p[~inside] == 0) != upper, self.support.low, self.support.high)
                y[~inside] = np.where((own == moved).all(axis=0), own, furthest)
            return y

        return self._by_row(plain, averaged, params | {"q": p}, True)

    def _moved_quantiles(self, invert: Callable[..., Array], p: Array, upper: bool, params: Columns) -> Array:
        """The family's own quantile, its median, and the quantile with each predictor in turn one sd higher."""
        given, names = self._given(params) | {"q": p}, self.integrated
        sets = {name: np.full((2 + len(names), p.size), values) for name, values in given.items()}
        sets["q"][1] = 0.5
        for k, name in enumerate(names, 2):
            sd = params[_spread(name)]
            sets[name][k] = np.where(sd > 0, NormalPredictor(self.family, name).moved(given[name], sd), given[name])
        return flat(lambda row: invert(row.pop("q"), upper, row))(sets)[0]

    def rough_quantile(self, p: Array, upper: bool, params: Columns) -> Array:
        """The family's own quantile, moved away from its median as if each predictor added a normal error to it."""
        low, high, discrete = self.support.low, self.support.high, self.kind == "discrete"
        y = self._moved_quantiles(self.family.rough_quantile if discrete else self.family.invert, p, upper, params)
        axis = Axis(low - 0.5, np.inf) if discrete else Axis(low, high)
        (own, median, *moved), z = axis.forward(y), special.ndtri(p) * (-1.0 if upper else 1.0)
        distance = np.sqrt((own - median) ** 2 + sum((z * (t - own)) ** 2 for t in moved))
        guess = np.minimum(axis.inverse(median + np.sign(z) * distance), self.top(params))
        return np.where((guess > low) & (guess < high), guess, y[0])

    def mean(self, **params: Any) -> Array:
        return evaluate(lambda **row: self._moments(row, with_variance=False)[0], params)

    def moments(self, **params: Array) -> Pair:
        return self._moments(params, with_variance=True)

    def _moments(self, params: Columns, with_variance: bool) -> Pair:
        """The mean, and the variance if it is wanted, since that may need finer rules."""

        def plain(row: Columns) -> Pair:
            mean, variance, _ = np.broadcast_arrays(*self.family.moments(**self._given(row)), next(iter(row.values())))
            return mean, variance

        def parts(row: Columns) -> Array:
            # The distance d from the centre is half the difference of two smooth positive functions.
            mean, variance = plain(row)
            d = (mean - row["centre of the response"]) / row["unit of the response"]
            logs = [size := np.arcsinh(d), -size]
            if with_variance:
                logs.append(np.log(np.maximum(variance, 0.0) / row["unit of the response"] ** 2 + d * d))
            return np.fmin(np.maximum(logs, -700.0), np.inf)  # NaN counts as infinite

        def averaged(columns: Columns) -> Pair:
            mean, variance = plain(columns)
            centre = np.where(np.isfinite(mean), mean, 0.0)
            unit = np.where((variance > 0) & (variance < np.inf), np.sqrt(variance), np.abs(centre) + (centre == 0))
            frame = {"centre of the response": centre, "unit of the response": unit}
            up, down, *square = np.exp(self._average(Integrand(flat(parts), 2 + with_variance), columns | frame))
            shift = 0.5 * (up - down)
            return centre + unit * shift, unit * unit * ((square[0] if square else np.nan) - shift * shift)

        return self._by_row(plain, averaged, params, True)

    def log_excess(self, y: Array, upper: bool, params: Columns) -> Array:
        def plain(row: Columns) -> Array:
            return self.family.log_excess(row["y"], upper, self._given(row))

        return self._log_mean(plain, flat(plain), params | {"y": y})

    def sample_inside(self, rng: np.random.Generator, **params: Array) -> Array:
        for name in reversed(self.integrated):
            shift = NormalPredictor(self.family, name).draw(rng, params[name], params[_spread(name)])
            params |= shifted(self.family, params, name, shift)
        return self.family.sample_inside(rng, **self._given(params))
