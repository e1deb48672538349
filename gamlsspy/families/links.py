"""Link functions: maps between a parameter and its linear predictor."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from .ranges import POSITIVE, REAL, UNIT, Interval
from .types import Array


@dataclass(frozen=True, repr=False)
class Link:
    """A link function.

    Parameters
    ----------
    name : str
        Shown in summaries.
    link : callable
        From the parameter to the linear predictor.
    inverse : callable
        From the linear predictor to the parameter. It is differentiated mechanically, so write it with
        arithmetic and NumPy ufuncs.
    range : Interval
        The values that ``inverse`` can return.
    unitless : bool
        Whether a step of 1 in the predictor means the same whatever the units of the response.

    Examples
    --------
    >>> import gamlsspy as gl, numpy as np
    >>> softplus = gl.families.Link(
    ...     "softplus", lambda mu: np.log(np.expm1(mu)), lambda eta: np.logaddexp(0, eta), gl.families.POSITIVE
    ... )
    >>> gl.families.GA(mu_link=softplus)
    GA(mu_link='softplus')
    """

    name: str
    link: Callable[[Array], Array]
    inverse: Callable[[Array], Array]
    range: Interval = REAL
    unitless: bool = False

    @property
    def built_in(self) -> bool:
        """Whether the name alone identifies this link."""
        return LINKS.get(self.name) is self

    def __repr__(self) -> str:
        return f"<Link {self.name}>"

    def __reduce_ex__(self, protocol: Any) -> Any:
        return (get_link, (self.name,)) if self.built_in else super().__reduce_ex__(protocol)


def _shifted_log(name: str, shift: float) -> Link:
    return Link(name, lambda value: np.log(value - shift), lambda eta: shift + np.exp(eta), Interval(shift), True)


def _stretched_logit(name: str, low: float, high: float) -> Link:
    return Link(
        name,
        lambda value: np.log((value - low) / (high - value)),
        lambda eta: low + (high - low) * special.expit(eta),
        Interval(low, high),
        True,
    )


LINKS: dict[str, Link] = {
    link.name: link
    for link in (
        Link("identity", lambda value: value, lambda eta: eta),
        Link("log", np.log, np.exp, POSITIVE, True),
        Link("logit", special.logit, special.expit, UNIT, True),
        Link("probit", special.ndtri, special.ndtr, UNIT, True),
        Link("cloglog", lambda p: np.log(-np.log1p(-p)), lambda eta: -np.expm1(-np.exp(eta)), UNIT, True),
        Link("cauchit", lambda p: np.tan(np.pi * (p - 0.5)), lambda eta: 0.5 + np.arctan(eta) / np.pi, UNIT, True),
        Link("inverse", lambda value: 1.0 / value, lambda eta: 1.0 / eta),
        Link("sqrt", np.sqrt, np.square, POSITIVE),
        Link("1/mu^2", lambda value: 1.0 / np.square(value), lambda eta: 1.0 / np.sqrt(eta), POSITIVE),
        Link("mu^2", np.square, np.sqrt, POSITIVE),
        _shifted_log("logshiftto0", 1e-5),
        _shifted_log("Slog", 1e-5),
        _shifted_log("logshiftto1", 1.0),
        _shifted_log("logshiftto2", 2.0),
        _stretched_logit("[-1,1]", -1.0, 1.0),
        _stretched_logit("(1,2)", 1.0, 2.0),
        _stretched_logit("(0,2]", 0.0, 2.0),
        _stretched_logit("(0,5]", 0.0, 5.0),
    )
}


def get_link(link: str | Link) -> Link:
    """Look a link up by its name.

    Parameters
    ----------
    link : str or Link
        A name in ``families.LINKS``. A `Link` is returned as it is.

    Returns
    -------
    Link

    Examples
    --------
    >>> from gamlsspy import families
    >>> print(families.get_link("logit").inverse(0.0))
    0.5
    """
    if isinstance(link, Link):
        return link
    if not isinstance(link, str) or link not in LINKS:
        raise ValueError(f"Unknown link {link!r}. Use one of {', '.join(LINKS)}, or give a families.Link.")
    return LINKS[link]
