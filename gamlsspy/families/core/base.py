"""The base class of all families, with the distribution functions that users call."""

from abc import ABC
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..ranges import PROBABILITY, UNIT
from ..types import Array, Columns
from .arguments import as_numbers, evaluate
from .completion import Completed
from .parameters import PARAMETER_NAMES, Parameter
from .shortfall import log_excess

__all__ = ["PARAMETER_NAMES", "Family", "Parameter"]

#: Draws at a time. Many families take two kinds of random number in turn, so what a seed gives depends on this.
_DRAWS = 16384


class Family(Completed, ABC):
    """A distribution with named parameters, each with a link.

    A subclass gives ``parameters``, ``support`` and ``log_density``, and usually start values. Derivatives,
    tails, quantiles, samples and moments follow from the log-density. ``log_tails``, ``quantile``, ``moments``
    and ``sample`` may be overridden with closed forms; they are given one-dimensional arrays of valid values.

    The distribution functions take parameters and row data by keyword, and all their arguments broadcast.

    Parameters
    ----------
    mu_link, sigma_link, nu_link, tau_link : str or Link, optional
        Links to use in place of the defaults: one keyword for each parameter.
    **links : str or Link, optional
        Links to use in place of the defaults, with one keyword for each parameter: ``mu_link``, ``sigma_link`` and so
        on.

    Examples
    --------
    >>> import numpy as np
    >>> from gamlsspy.families import POSITIVE, Family, Parameter
    >>> class Rayleigh(Family):
    ...     support = POSITIVE
    ...     parameters = (Parameter("mu", "log", POSITIVE),)
    ...     def log_density(self, y, mu):
    ...         return np.log(y / mu**2) - y**2 / (2 * mu**2)
    >>> Rayleigh().mean(mu=[1, 2]).round(3)
    array([1.253, 2.507])
    """

    def validate(self, params: Mapping[str, Any]) -> Columns:
        """Check the parameters, and raise an error that names any that is missing, unknown or out of range.

        Parameters
        ----------
        params : dict
            The parameters by name, with any row data.

        Returns
        -------
        dict
            The same as float arrays, with defaults for those that are held fixed.

        Examples
        --------
        >>> from gamlsspy import families
        >>> families.PO().validate({"mu": [1, 2]})
        {'mu': array([1., 2.])}
        """
        domains = self.domains
        given = {p.name: p.fixed for p in self.parameters if p.fixed is not None} | dict(params)
        if unknown := [name for name in given if name not in domains]:
            raise TypeError(f"{self.name} has no parameter {unknown[0]!r}; it takes {', '.join(domains)}.")
        if missing := [name for name in domains if name not in given]:
            raise TypeError(f"{self.name} needs a value for {' and '.join(missing)}.")
        arrays = {name: as_numbers(f"{name} of {self.name}", given[name], domain) for name, domain in domains.items()}
        self.check(**arrays)
        return arrays

    def _at(self, function: Callable[..., Array], y: Any, params: Mapping[str, Any]) -> Array:
        return evaluate(function, {"y": as_numbers("y", y), **self.validate(params)})

    def logpdf(self, y: Any, **params: Any) -> Array:
        """The log of the density, or of the probability at an atom; -inf outside the support.

        Parameters
        ----------
        y : float or array
            The values of the response.
        **params : float or array
            The parameters by name, with any row data such as ``bd``.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> from gamlsspy import families
        >>> families.EXP().logpdf(2, mu=[1, 2]).round(3)
        array([-2.   , -1.693])
        """
        return self._at(self.log_density_anywhere, y, params)

    def pdf(self, y: Any, **params: Any) -> Array:
        """The density, or the probability at an atom.

        Parameters
        ----------
        y : float or array
            The values of the response.
        **params : float or array
            The parameters by name, with any row data such as ``bd``.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> from gamlsspy import families
        >>> families.EXP().pdf(2, mu=[1, 2]).round(3)
        array([0.135, 0.184])
        """
        return self._at(lambda **row: np.exp(self.log_density_anywhere(**row)), y, params)

    def logcdf(self, y: Any, **params: Any) -> Array:
        """The log of P(Y <= y), which stays finite after ``cdf`` underflows.

        Parameters
        ----------
        y : float or array
            The values of the response.
        **params : float or array
            The parameters by name, with any row data such as ``bd``.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> from gamlsspy import families
        >>> families.EXP().logcdf(2, mu=[1, 2]).round(3)
        array([-0.145, -0.459])
        """
        return self._at(lambda **row: self.log_tails_anywhere(**row)[0], y, params)

    def cdf(self, y: Any, **params: Any) -> Array:
        """The cumulative distribution function, P(Y <= y).

        Parameters
        ----------
        y : float or array
            The values of the response.
        **params : float or array
            The parameters by name, with any row data such as ``bd``.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> from gamlsspy import families
        >>> families.EXP().cdf(2, mu=[1, 2]).round(3)
        array([0.865, 0.632])
        """
        return self._at(lambda **row: np.exp(self.log_tails_anywhere(**row)[0]), y, params)

    def logsf(self, y: Any, **params: Any) -> Array:
        """The log of P(Y > y), which stays finite after ``sf`` underflows.

        Parameters
        ----------
        y : float or array
            The values of the response.
        **params : float or array
            The parameters by name, with any row data such as ``bd``.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> from gamlsspy import families
        >>> families.EXP().logsf(2, mu=[1, 2]).round(3)
        array([-2., -1.])
        """
        return self._at(lambda **row: self.log_tails_anywhere(**row)[1], y, params)

    def sf(self, y: Any, **params: Any) -> Array:
        """The survival function, P(Y > y).

        Parameters
        ----------
        y : float or array
            The values of the response.
        **params : float or array
            The parameters by name, with any row data such as ``bd``.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> from gamlsspy import families
        >>> families.EXP().sf(2, mu=[1, 2]).round(3)
        array([0.135, 0.368])
        """
        return self._at(lambda **row: np.exp(self.log_tails_anywhere(**row)[1]), y, params)

    def log_between(self, start: Any, end: Any, /, **params: Any) -> Array:
        """The log of P(start < Y <= end), which keeps its accuracy for an interval that is narrow or far out.

        Parameters
        ----------
        start, end : float or array
            The ends of the interval.
        **params : float or array
            The parameters by name, with any row data such as ``bd``.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> from gamlsspy import families
        >>> families.EXP().log_between(1, 2, mu=[1, 2]).round(3)
        array([-1.459, -1.433])
        """
        arrays = {"y": as_numbers("start", start), "u": as_numbers("end", end), **self.validate(params)}
        return evaluate(lambda y, u, **row: self.log_probability(y, u, row), arrays)

    def ppf(self, q: Any, **params: Any) -> Array:
        """The quantile function: the least y in the support with ``cdf(y) >= q``.

        Parameters
        ----------
        q : float or array
            Probabilities of the lower tail.
        **params : float or array
            The parameters by name, with any row data such as ``bd``.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> from gamlsspy import families
        >>> families.EXP().ppf(0.9, mu=[1, 2]).round(3)
        array([2.303, 4.605])
        """
        arrays = {"q": as_numbers("q", q, PROBABILITY), **self.validate(params)}
        return evaluate(lambda q, **row: self.invert(q, False, row), arrays)

    def isf(self, q: Any, **params: Any) -> Array:
        """The inverse survival function: the least y in the support with ``sf(y) <= q``.

        Parameters
        ----------
        q : float or array
            Probabilities of the upper tail.
        **params : float or array
            The parameters by name, with any row data such as ``bd``.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> from gamlsspy import families
        >>> families.EXP().isf(0.1, mu=[1, 2]).round(3)
        array([2.303, 4.605])
        """
        arrays = {"q": as_numbers("q", q, PROBABILITY), **self.validate(params)}
        return evaluate(lambda q, **row: self.invert(q, True, row), arrays)

    def hazard(self, y: Any, **params: Any) -> Array:
        """The density over P(Y > y). For a count or an atom it is P(Y = y) over P(Y >= y).

        Parameters
        ----------
        y : float or array
            The values of the response.
        **params : float or array
            The parameters by name, with any row data such as ``bd``.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> from gamlsspy import families
        >>> families.EXP().hazard(2, mu=[1, 2]).round(3)
        array([1. , 0.5])
        """

        def hazard(y: Array, **row: Array) -> Array:
            at_risk = self.log_tails_anywhere(self.just_below(y), **row)[1]
            return np.exp(self.log_density_anywhere(y, **row) - at_risk)

        return self._at(hazard, y, params)

    def expected_shortfall(self, level: Any, tail: str = "upper", **params: Any) -> Array:
        """The mean of the outcomes beyond a quantile.

        A count or an atom at the quantile counts in part, so that the tail holds exactly its probability.

        Parameters
        ----------
        level : float or array
            The quantile's probability.
        tail : {"upper", "lower"}
            Average the outcomes above the quantile, or those below it.
        **params : float or array
            The parameters by name, with any row data such as ``bd``.

        Returns
        -------
        ndarray

        References
        ----------
        Acerbi, C. and Tasche, D. (2002). On the coherence of expected shortfall. Journal of Banking and Finance 26,
        1487-1503.

        Examples
        --------
        >>> from gamlsspy import families
        >>> families.EXP().expected_shortfall(0.9, mu=[1, 2]).round(3)
        array([3.303, 6.605])
        """
        if tail not in ("upper", "lower"):
            raise ValueError(f'tail must be "upper" or "lower", not {tail!r}.')
        upper = tail == "upper"

        def shortfall(q: Array, **row: Array) -> Array:
            y = self.invert(q, False, row)
            return y + np.exp(self.log_excess(y, upper, row)) / (1.0 - q if upper else -q)

        return evaluate(shortfall, {"q": as_numbers("level", level, UNIT), **self.validate(params)})

    def log_excess(self, y: Array, upper: bool, params: Columns) -> Array:
        return log_excess(self, y, upper, params)

    def rvs(self, size: Any = None, rng: Any = None, *, random_state: Any = None, **params: Any) -> Array:
        """Random draws.

        Parameters
        ----------
        size : int or tuple of int, optional
            The shape of the result, whose last axis runs over the rows. By default there is one draw for each row.
        rng, random_state : int or Generator, optional
            The seed, under either name.
        **params : float or array
            The parameters by name, with any row data such as ``bd``.

        Returns
        -------
        ndarray
            The draws, as floats.

        Examples
        --------
        >>> from gamlsspy import families
        >>> families.PO().rvs((1000, 2), rng=0, mu=[1, 5]).mean(axis=0).round()
        array([1., 5.])
        """
        if rng is not None and random_state is not None:
            raise TypeError("Give rng or random_state, not both.")
        seed = random_state if rng is None else rng
        if isinstance(seed, np.random.RandomState):
            seed = seed.randint(2**31 - 1, size=4)
        generator = np.random.default_rng(seed)
        return evaluate(lambda **row: self.sample_inside(generator, **row), self.validate(params), size, _DRAWS)

    def mean(self, **params: Any) -> Array:
        """The mean: infinite if one tail is too heavy, and NaN if both are.

        Parameters
        ----------
        **params : float or array
            The parameters by name, with any row data such as ``bd``.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> from gamlsspy import families
        >>> families.EXP().mean(mu=[1, 2]).round(3)
        array([1., 2.])
        """
        return evaluate(lambda **row: self.moments(**row)[0], self.validate(params))

    def var(self, **params: Any) -> Array:
        """The variance: infinite if a tail is too heavy, and NaN if the mean is undefined.

        Parameters
        ----------
        **params : float or array
            The parameters by name, with any row data such as ``bd``.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> from gamlsspy import families
        >>> families.EXP().var(mu=[1, 2]).round(3)
        array([1., 4.])
        """

        def variance(**row: Array) -> Array:
            mean, value = self.moments(**row)
            return np.where(np.isnan(mean), np.nan, np.where(np.isinf(mean), np.inf, np.maximum(value, 0.0)))

        return evaluate(variance, self.validate(params))

    def zscore(self, y: Any, u: Any = 0.5, **params: Any) -> Array:
        """The normalised quantile residual: the normal quantile of the cdf at y.

        Parameters
        ----------
        y : float or array
            The values of the response.
        u : float or array
            Where a count or an atom sits within its own probability, from 0 to 1.
        **params : float or array
            The parameters by name, with any row data such as ``bd``.

        Returns
        -------
        ndarray

        References
        ----------
        Dunn, P. K. and Smyth, G. K. (1996). Randomized quantile residuals. Journal of Computational and Graphical
        Statistics 5, 236-244.

        Examples
        --------
        >>> from gamlsspy import families
        >>> families.EXP().zscore(2, mu=[1, 2]).round(3)
        array([1.102, 0.337])
        """
        arrays = {"y": as_numbers("y", y), "u": as_numbers("u", u, PROBABILITY), **self.validate(params)}
        return evaluate(self.zscore_of_rows, arrays)
