"""What a family declares, and what it may add in closed form."""

from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple, Self

import numpy as np

from ..links import Link, get_link
from ..ranges import COUNTS, EXTENDED, REAL, Interval
from ..types import Array, Pair
from .parameters import Parameter
from .starts import mean_sd, share

#: The distribution functions use these names for their own arguments.
_RESERVED = {"y", "q", "u", "size", "rng", "random_state", "below", "above", "weights", "level", "tail", "self"}
_NAME = attrgetter("name")


class Cusp(NamedTuple):
    """A sharp peak of a density: near it, the log-density is a constant less ``distance ** power``.

    Parameters
    ----------
    parameter : str
        The name of the parameter that says where the peak is.
    power : array
        The power of the distance.
    distance : array
        How far the response is from the peak, in spreads.
    spread : array
        The change in the parameter that moves the peak by one spread.

    Examples
    --------
    >>> from gamlsspy import families
    >>> families.PE().cusp(4.0, mu=0.0, sigma=2.0, nu=1.5).distance
    2.0
    """

    #: The name of the parameter that says where the peak is.
    parameter: str
    power: Array
    #: How far the response is from the peak, in spreads.
    distance: Array
    #: The change in the parameter that moves the peak by one spread.
    spread: Array


def _same(one: Any, other: Any) -> bool:
    return one == other if isinstance(one, dict) else np.array_equal(one, other)


class Definition:
    """The parameters, support and log-density of a family, with any closed forms that it has."""

    name: str = "Family"
    description: str = ""
    parameters: tuple[Parameter, ...] = ()
    support: Interval = REAL
    #: The points of a continuous support that have a probability of their own, which ``log_density`` gives there.
    atoms: tuple[float, ...] = ()
    #: For row data that a model reads from its data frame, the column that holds each: ``{"low": "deductible"}``.
    data_columns: dict[str, str] = {}
    #: Whether the response counts successes out of ``bd`` trials.
    binomial: bool = False
    #: The number of categories of a multinomial response, else 0.
    categories: int = 0
    #: Further start values of the shape parameters, for likelihoods that often have several maxima.
    restarts: tuple[dict[str, float], ...] = ()
    #: The simpler family that is reached as a parameter runs to its ``"low"`` or ``"high"`` end.
    limits: dict[tuple[str, str], str] = {}
    #: Where an end of the support moves with the parameters, the values of a shape at which the density falls to that
    #: end faster than a straight line. At any other the information is infinite (Smith 1985).
    regular: dict[str, tuple[float, float]] = {}

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            cls.name = cls.__name__

    def __init__(self, **links: str | Link) -> None:
        names = self.parameter_names
        if not names:
            raise TypeError(f"{self.name} must declare at least one parameter.")
        taken = set(_RESERVED)
        for name in (*names, *self.row_data):
            if name in taken or not name.isidentifier():
                raise TypeError(
                    f"{self.name} cannot use the name {name!r}. Parameters and row data need distinct Python names, "
                    f"other than {', '.join(sorted(_RESERVED))}."
                )
            taken.add(name)
        keywords = [f"{name}_link" for name in names]
        if unknown := [keyword for keyword in links if keyword not in keywords]:
            raise TypeError(f"{self.name}() has no keyword {unknown[0]!r}; it takes {', '.join(keywords)}.")
        self.links = {p.name: get_link(links.get(f"{p.name}_link", p.link)) for p in self.parameters}

    @property
    def parameter_names(self) -> tuple[str, ...]:
        """The names of the parameters, in order."""
        return tuple(map(_NAME, self.parameters))

    @property
    def row_data(self) -> tuple[str, ...]:
        """The known values that each row needs beside the parameters, such as the number of trials ``bd``."""
        return ("bd",) * self.binomial + tuple(self.data_columns)

    @property
    def domains(self) -> dict[str, Interval]:
        """The valid values of each parameter, and then of each kind of row data."""
        data = {name: COUNTS if name == "bd" else EXTENDED for name in self.row_data}
        return {parameter.name: parameter.domain for parameter in self.parameters} | data

    @property
    def formula_targets(self) -> dict[str, tuple[str, ...]]:
        """The parameters that a formula serves if it is given under a name that stands for others.

        The model's main formula counts as given under ``"mu"``.
        """
        return {} if "mu" in self.parameter_names else {"mu": self.parameter_names[:1]}

    @property
    def kind(self) -> str:
        """``"continuous"``, ``"discrete"`` or ``"mixed"``."""
        return "discrete" if self.support.integer else "mixed" if self.atoms else "continuous"

    def with_role(self, role: str) -> str | None:
        """The name of the first parameter that has this role, if any does."""
        return next((parameter.name for parameter in self.parameters if parameter.role == role), None)

    def for_categories(self, occupied: Sequence[bool]) -> Self:
        """The family for a response with these categories, some perhaps empty. Only the ordered logit adapts."""
        return self

    def reach(self, name: str) -> tuple[float, float]:
        """The ends of the values that are valid for a parameter and that its link can give."""
        domain, reached = self.parameters[self.parameter_names.index(name)].domain, self.links[name].range
        return max(domain.low, reached.low), min(domain.high, reached.high)

    def __eq__(self, other: object) -> bool:
        if other is self:
            return True
        if type(other) is not type(self) or vars(self).keys() != vars(other).keys():
            return False
        return all(_same(value, vars(other)[key]) for key, value in vars(self).items())

    def __hash__(self) -> int:
        return hash((type(self), self.name, tuple(map(_NAME, self.links.values()))))

    def __repr__(self) -> str:
        changed = [p.name for p in self.parameters if self.links[p.name] != get_link(p.link)]
        return f"{self.name}({', '.join(f'{name}_link={self.links[name].name!r}' for name in changed)})"

    def to_dict(self) -> dict[str, Any]:
        """Plain data from which ``families.from_dict`` rebuilds the family."""
        return {
            "name": self.name,
            "built_in": type(self).__module__.startswith("gamlsspy.families."),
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
        given = (y, weights, *args, *(data[name] for name in self.row_data if name in data))
        arrays = [np.asarray(array, dtype=float) for array in given if array is not None]
        uneven = len({array.shape for array in arrays}) > 1
        with np.errstate(all="ignore"):
            values.update(self.estimate(*(np.broadcast_arrays(*arrays) if uneven else arrays)))
        known = {name: float(value) for name, value in values.items() if value is not None}
        if missing := [name for name in values if name not in known]:
            raise ValueError(f"{self.name} has no start value for {missing[0]}: give its Parameter a start.")
        return known

    def estimate(self, y: Array, weights: Array, *args: Any, **data: Any) -> Mapping[str, float]:
        """Rough estimates of the parameters that depend on the level and spread of the response.

        Row data follows the weights, in the order of ``row_data``. By default, where they declare no start, the
        location is the mean, and the scale is the standard deviation on the real line or else the coefficient of
        variation.
        """
        mean, sd = mean_sd(y, weights)
        if self.binomial:
            location, scale = share(y, weights, args[0]), 0.5
        else:
            location, scale = mean, sd if self.support.low == -np.inf else sd / (abs(mean) or 1.0)
        values = {self.with_role("location"): location, self.with_role("scale"): scale}
        unset = [p.name for p in self.parameters if p.start is None and p.fixed is None]
        return {name: values[name] for name in unset if name in values}

    def information(self, *args: Any, **params: Any) -> dict[str, Array]:
        """The expected information, exact or approximate, of those parameters for which it is cheap. Traceable."""
        return {}

    def cusp_power(self, y: Array, *args: Any, **params: Any) -> Array | None:
        """The power p if the log-density behaves as ``-abs(y - mu) ** p`` near mu, else None. Traceable."""
        return None

    def cusp(self, y: Array, **params: Array) -> Cusp | None:
        """The density's sharp peak, if it can have one. Traceable.

        By default a family with a ``cusp_power`` peaks at its location, and its scale is the spread: as it stands
        on the real line, and as a multiple of the location for a positive response.
        """
        power, location, scale = self.cusp_power(y, **params), self.with_role("location"), self.with_role("scale")
        if power is None or location is None:
            return None
        spread = (params[scale] if scale else 1.0) * (params[location] if self.support.low == 0 else 1.0)
        return Cusp(location, power, abs(y - params[location]) / spread, spread)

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

    def normal_score(self, y: Array, *args: Any, **params: Any) -> Array | None:
        """``ndtri(cdf(y))``, if a continuous family has it directly."""
        return None

    def closed_crps(self, y: Array, *args: Any, **params: Any) -> Array | None:
        """The continuous ranked probability score of any finite y, if the family has it directly."""
        return None

    def check(self, *args: Any, **params: Any) -> None:
        """Raise ``ValueError`` if parameters that are valid one by one are not valid together."""
