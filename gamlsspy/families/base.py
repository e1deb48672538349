"""The base class of all families: what a family declares, and what it may add in closed form."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from .links import Link, get_link
from .numerics import counting, discrete
from .numerics.continuous import Continuous
from .numerics.rows import once_per_distinct_row, take
from .public import PublicMethods
from .ranges import REAL, Interval
from .starts import mean_sd, share
from .types import Array, Pair

PARAMETER_NAMES = ("mu", "sigma", "nu", "tau")
ROLES = ("location", "scale", "shape", "probability")


@dataclass(frozen=True)
class Parameter:
    """One parameter of a family.

    Parameters
    ----------
    name : str
        ``"mu"``, ``"sigma"``, ``"nu"`` or ``"tau"``.
    link : str or Link
        The default link.
    domain : Interval
        The valid values.
    meaning : str
        A few words for the documentation.
    start : float, optional
        Where a fit starts, unless the family estimates that from the response.
    fixed : float, optional
        If given, the parameter is not estimated, and this is its default value. A fit holds it at the value from
        ``Family.start``, which is this one unless the family takes it from the response, as PARETO1o does.
    role : {"location", "scale", "shape", "probability"}, optional
        What the parameter governs. A fit settles location and scale first, and is more cautious with the rest.
        Left out, it follows R's convention: mu is the location and sigma the scale, and a later parameter is a
        probability if it lies between 0 and 1, else a shape.
    """

    name: str
    link: str | Link = "identity"
    domain: Interval = REAL
    meaning: str = ""
    start: float | None = None
    fixed: float | None = None
    role: str = ""

    def __post_init__(self) -> None:
        other = "probability" if (self.domain.low, self.domain.high) == (0, 1) else "shape"
        role = self.role or {"mu": "location", "sigma": "scale"}.get(self.name, other)
        if role not in ROLES:
            raise ValueError(f"role must be one of {', '.join(ROLES)}, not {role!r}.")
        object.__setattr__(self, "role", role)


class Family(PublicMethods):
    """A distribution with up to four parameters, each with a link.

    A subclass gives ``parameters``, ``support`` and ``log_density``, and usually start values. Derivatives,
    tails, quantiles, samples and moments follow from the log-density. ``log_tails``, ``quantile``, ``moments``
    and ``sample`` may be overridden with closed forms; they are given one-dimensional arrays of valid values.

    Parameters
    ----------
    mu_link, sigma_link, nu_link, tau_link : str or Link, optional
        Links to use in place of the defaults.
    """

    name: str = "Family"
    description: str = ""
    parameters: tuple[Parameter, ...] = ()
    support: Interval = REAL
    #: Whether the response counts successes out of ``bd`` trials.
    binomial: bool = False
    #: The number of categories of a multinomial response, else 0.
    categories: int = 0
    #: Further start values of the shape parameters, for likelihoods that often have several maxima.
    restarts: tuple[dict[str, float], ...] = ()
    #: The simpler family that is reached as a parameter runs to its ``"low"`` or ``"high"`` end.
    limits: dict[tuple[str, str], str] = {}

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            cls.name = cls.__name__

    def __init__(self, **links: str | Link) -> None:
        names = self.parameter_names
        if not names or names != PARAMETER_NAMES[: len(names)]:
            raise TypeError(f"The parameters of {self.name} must be named mu, sigma, nu, tau in order, not {names}.")
        keywords = [f"{name}_link" for name in names]
        if unknown := [keyword for keyword in links if keyword not in keywords]:
            raise TypeError(f"{self.name}() has no keyword {unknown[0]!r}; it takes {', '.join(keywords)}.")
        self.links = {p.name: get_link(links.get(f"{p.name}_link", p.link)) for p in self.parameters}

    @property
    def parameter_names(self) -> tuple[str, ...]:
        """The names of the parameters, in order."""
        return tuple(parameter.name for parameter in self.parameters)

    @property
    def row_data(self) -> tuple[str, ...]:
        """The known values that each row needs beside the parameters, such as the number of trials ``bd``."""
        return ("bd",) if self.binomial else ()

    @property
    def kind(self) -> str:
        """``"continuous"``, ``"discrete"`` or ``"mixed"``."""
        return "discrete" if self.support.integer else "continuous"

    def reach(self, name: str) -> tuple[float, float]:
        """The ends of the values that are valid for a parameter and that its link can give."""
        domain, reached = self.parameters[self.parameter_names.index(name)].domain, self.links[name].range
        return max(domain.low, reached.low), min(domain.high, reached.high)

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self) or vars(self).keys() != vars(other).keys():
            return False
        return all(np.array_equal(value, vars(other)[key]) for key, value in vars(self).items())

    def __hash__(self) -> int:
        return hash((type(self), tuple(link.name for link in self.links.values())))

    def __repr__(self) -> str:
        changed = [p.name for p in self.parameters if self.links[p.name] != get_link(p.link)]
        return f"{self.name}({', '.join(f'{name}_link={self.links[name].name!r}' for name in changed)})"

    def to_dict(self) -> dict[str, Any]:
        """Plain data from which ``families.from_dict`` rebuilds the family."""
        return {
            "name": self.name,
            "built_in": type(self).__module__.startswith(f"{__package__}."),
            "links": {name: {"name": link.name, "built_in": link.built_in} for name, link in self.links.items()},
        }

    # What a fit needs.

    def log_density(self, y: Array, *args: Any, **params: Any) -> Array:
        """The log-density (or log-probability) at ``y`` in the support, for valid parameters.

        It is differentiated mechanically: use arithmetic, ufuncs and ``np.where``, but no ``if`` on values.
        """
        raise NotImplementedError(f"{self.name} must define log_density.")

    def start(self, y: Array, weights: Array, *args: Any, **data: Any) -> dict[str, float]:
        """Constant start values: those of ``estimate``, and otherwise those that the parameters declare."""
        values = {p.name: p.start if p.fixed is None else p.fixed for p in self.parameters}
        arrays = [np.asarray(array, dtype=float) for array in (y, weights, *args, *data.values()) if array is not None]
        with np.errstate(all="ignore"):
            values.update(self.estimate(*np.broadcast_arrays(*arrays)))
        known = {name: float(value) for name, value in values.items() if value is not None}
        if missing := [name for name in values if name not in known]:
            raise ValueError(f"{self.name} has no start value for {missing[0]}: give its Parameter a start.")
        return known

    def estimate(self, y: Array, weights: Array, *args: Any, **data: Any) -> Mapping[str, float]:
        """Rough estimates of the parameters that depend on the level and spread of the response.

        By default, where they declare no start, mu is the mean and sigma is the standard deviation on the real
        line, or else the coefficient of variation.
        """
        mean, sd = mean_sd(y, weights)
        if self.binomial:
            values = {"mu": share(y, weights, *args), "sigma": 0.5}
        else:
            values = {"mu": mean, "sigma": sd if self.support.low == -np.inf else sd / (abs(mean) or 1.0)}
        return {p.name: values[p.name] for p in self.parameters[:2] if p.start is None and p.fixed is None}

    def information(self, *args: Any, **params: Any) -> dict[str, Array]:
        """The expected information, exact or approximate, of those parameters for which it is cheap. Traceable."""
        return {}

    def cusp_power(self, y: Array, *args: Any, **params: Any) -> Array | None:
        """The power p if the log-density behaves as ``-abs(y - mu) ** p`` near mu, else None. Traceable."""
        return None

    # What a family may know in closed form.

    def log_tails(self, y: Array, *args: Any, **params: Any) -> Pair:
        """log P(Y <= y) and log P(Y > y). Rows left as NaN are integrated or summed from the density."""
        return np.nan, np.nan

    def quantile(self, below: Array, above: Array, *args: Any, **params: Any) -> Array:
        """The point with these probabilities on each side; the smaller is exact.

        Rows left as NaN are solved for. For a discrete family it is only where a search starts.
        """
        return np.nan

    def ratio(self, y: float, *args: Any, **params: Any) -> Array | None:
        """P(y + 1) / P(y) of a count family, for y above the least count, if it is cheaper than the density."""
        return None

    def moments(self, *args: Any, **params: Any) -> Pair:
        """The mean and variance: inf if infinite and NaN if undefined."""
        if self.kind != "discrete":
            return self.integrator().moments(params)
        return once_per_distinct_row(
            lambda rows: discrete.moments(self.log_density, self.support.low, self.top(rows), rows), params
        )

    def sample(self, rng: np.random.Generator, *args: Any, **params: Any) -> Array:
        """One draw for each row."""
        return self.invert(np.maximum(rng.random(len(params["mu"])), 2.0**-54), False, params)

    def normal_score(self, y: Array, *args: Any, **params: Any) -> Array | None:
        """``ndtri(cdf(y))``, if a continuous family has it directly."""
        return None

    def check(self, *args: Any, **params: Any) -> None:
        """Raise ``ValueError`` if parameters that are valid one by one are not valid together."""

    # The closed forms, completed numerically and extended beyond the support.

    def integrator(self) -> Continuous:
        return Continuous(self.log_density, self.support)

    def top(self, params: Mapping[str, Array]) -> Array:
        return params["bd"] if self.binomial else self.support.high

    def log_density_anywhere(self, y: Array, **params: Array) -> Array:
        inside = self.support.contains(y) & (y <= self.top(params))
        value = np.full(y.shape, -np.inf)
        rows = slice(None) if inside.all() else inside
        if inside.any():
            value[rows] = self.log_density(y[rows], **take(params, rows))
        return value

    def log_tails_anywhere(self, y: Array, **params: Array) -> Pair:
        low = self.support.low
        y = np.floor(y) if self.kind == "discrete" else y
        under, over = y <= low if self.kind == "continuous" else y < low, y >= self.top(params)
        lower, upper = np.where(over, 0.0, -np.inf), np.where(over, -np.inf, 0.0)
        inside = ~(under | over)
        rows = slice(None) if inside.all() else inside
        if inside.any():
            lower[rows], upper[rows] = self.log_tails(y[rows], **take(params, rows))
        if (unknown := np.isnan(lower + upper)).any():
            y, params = y[unknown], take(params, unknown)
            if self.kind == "discrete":
                lower[unknown], upper[unknown] = discrete.log_tails(self.log_density, y, low, self.top(params), params)
            else:
                lower[unknown], upper[unknown] = self.integrator().log_tails(y, params)
        return lower, upper

    def log_before(self, y: Array, **params: Array) -> Array:
        """log P(Y < y) at an atom."""
        return self.log_tails_anywhere(y - 1.0, **params)[0]

    def sample_inside(self, rng: np.random.Generator, **params: Array) -> Array:
        y = self.sample(rng, **params)
        if self.kind != "continuous":
            return y
        # A draw that rounds to an end of the support would have no likelihood.
        return np.clip(y, np.nextafter(self.support.low, np.inf), np.nextafter(self.support.high, -np.inf))

    def solved_quantile(self, below: Array, above: Array, **params: Array) -> Array:
        """The quantile of a family that is not discrete."""
        y = np.array(np.broadcast_to(self.quantile(below, above, **params), below.shape), dtype=float)
        y[np.isnan(y) & (below <= 0)] = self.support.low
        y[np.isnan(y) & (above <= 0)] = self.support.high
        if (rows := np.isnan(y)).any():
            y[rows] = self.integrator().quantile(self.log_tails_anywhere, below[rows], above[rows], take(params, rows))
        return y

    def invert(self, p: Array, upper: bool, params: dict[str, Array]) -> Array:
        """The inverse of the cdf or, if ``upper``, of the survival function."""
        if self.kind != "discrete":
            return self.solved_quantile(1.0 - p, p, **params) if upper else self.solved_quantile(p, 1.0 - p, **params)
        slack = 1e-13 * np.minimum(p, 1.0 - p)

        def reached(k: Array, rows: Array) -> Array:
            tail = np.exp(self.log_tails_anywhere(k, **take(params, rows))[upper])
            return tail <= (p + slack)[rows] if upper else tail >= (p - slack)[rows]

        guess, sd = self.quantile(*((1.0 - p, p) if upper else (p, 1.0 - p)), **params), 1.0
        if np.isnan(guess).all():
            mean, variance = self.moments(**params)
            sd = np.sqrt(variance)
            guess = mean + 0.5 + sd * special.ndtri(p) * (-1.0 if upper else 1.0)
        usable = np.isfinite(guess)
        first, last = (p == 1, p == 0) if upper else (p == 0, p == 1)
        guess = np.where(first | last, np.nan, np.where(usable, guess, 0.0))
        low, top = self.support.low, self.top(params)
        k = counting.count_up(self.log_density_anywhere, self.ratio, 1.0 - p if upper else p, guess, low, params)
        step = np.where(usable, np.maximum(sd / 8.0, 1.0), 1.0)
        k = np.fmin(k, discrete.first_true(reached, np.where(np.isnan(k), guess, np.nan), step, low, top))
        return np.where(first, low, np.where(last, top, k))

    def zscore_of_rows(self, y: Array, u: Array, **params: Array) -> Array:
        if (score := self.normal_score(y, **params)) is not None:
            return np.where(y <= self.support.low, -np.inf, np.where(y >= self.support.high, np.inf, score))
        lower, upper = self.log_tails_anywhere(y, **params)
        if self.kind != "continuous":
            atoms = self.support.contains(y)
            if self.kind == "mixed":
                atoms &= (y == self.support.low) | (y == self.support.high)
            y, u, params = y[atoms], np.clip(u[atoms], 2.0**-53, 1.0 - 2.0**-53), take(params, atoms)
            lower[atoms], upper[atoms] = self._log_tails_within(y, u, lower[atoms], upper[atoms], params)
        score = special.ndtri_exp(np.minimum(lower, upper))
        return np.where(lower < upper, score, -score)

    def _log_tails_within(self, y: Array, u: Array, lower: Array, upper: Array, params: dict[str, Array]) -> Pair:
        """The tails at the share ``u`` of an atom, given those at its top."""
        rest = self.log_density_anywhere(y, **params) + np.log1p(-u)
        removed = np.exp(rest - lower)
        inner = lower + np.log1p(-removed)
        if (rows := ~(removed < 0.99)).any():  # the subtraction would lose digits
            before = self.log_before(y[rows], **take(params, rows))
            inner[rows] = np.logaddexp(before + np.log1p(-u[rows]), lower[rows] + np.log(u[rows]))
        return inner, np.logaddexp(upper, rest)
