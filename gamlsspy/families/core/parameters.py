"""One parameter of a family: its name, default link, valid values and role."""

from dataclasses import dataclass

from ..links import Link
from ..ranges import REAL, Interval

#: R's names for a family's parameters, in order.
PARAMETER_NAMES = ("mu", "sigma", "nu", "tau")
ROLES = ("location", "scale", "shape", "probability")


@dataclass(frozen=True)
class Parameter:
    """One parameter of a family.

    Parameters
    ----------
    name : str
        Any Python name. By convention they are ``"mu"``, ``"sigma"``, ``"nu"`` and ``"tau"``, in that order.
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
        Left out, it follows R's convention: mu is the location and sigma the scale, and any other parameter is a
        probability if it lies between 0 and 1, else a shape.

    Examples
    --------
    >>> from gamlsspy import families
    >>> families.Parameter("sigma", "log", families.POSITIVE, "standard deviation").role
    'scale'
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
