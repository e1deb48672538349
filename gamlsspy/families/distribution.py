"""A family with its parameters bound."""

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np

from .catalogue.registry import get_family
from .core.arguments import as_numbers, evaluate
from .core.base import Family
from .expectation import expectation
from .ranges import REAL
from .scoring import crps_of_rows
from .types import Array, Columns, Pair


class Distribution:
    """A family with a value, or one value a row, for each parameter; it resembles a frozen SciPy distribution.

    Parameters
    ----------
    family : str or Family
        The family.
    params : mapping
        The parameters by name, with ``bd`` for a binomial type. Arguments broadcast against them.

    Examples
    --------
    >>> from gamlsspy.families import Distribution
    >>> Distribution("NO", {"mu": [0, 1], "sigma": 2}).cdf(1).round(3)
    array([0.691, 0.5  ])
    """

    def __init__(self, family: str | Family | type[Family], params: Mapping[str, Any]) -> None:
        self.family = get_family(family)
        self.params = {name: values.copy() for name, values in self.family.validate(params).items()}
        # What answers each method. A subclass may put something else in the family's place.
        self._functions = self.family

    @cached_property
    def _columns(self) -> Columns:
        """The arguments of the functions."""
        return self.params

    def __repr__(self) -> str:
        shape = np.broadcast_shapes(*(values.shape for values in self.params.values()))
        values = ", ".join(f"{name}={value:g}" for name, value in self.params.items()) if shape == () else ""
        return f"<{type(self).__name__} {self.family.name}: {values or f'shape {shape}'}>"

    def take(self, rows: Any) -> "Distribution":
        """The distribution of some of the rows.

        Parameters
        ----------
        rows : positions, slice or mask
            The rows to keep.

        Returns
        -------
        Distribution

        Examples
        --------
        >>> from gamlsspy.families import Distribution
        >>> Distribution("EXP", {"mu": [1, 2]}).take([1]).mean()
        array([2.])
        """
        columns = np.broadcast_arrays(*(np.atleast_1d(values) for values in self.params.values()))
        return Distribution(self.family, {name: values[..., rows] for name, values in zip(self.params, columns)})

    def logpdf(self, y: Any) -> Array:
        """The log of the density, or of the probability at an atom.

        Parameters
        ----------
        y : float or array
            The values of the response.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> from gamlsspy.families import Distribution
        >>> Distribution("EXP", {"mu": [1, 2]}).logpdf(2).round(3)
        array([-2.   , -1.693])
        """
        return self._functions.logpdf(y, **self._columns)

    def pdf(self, y: Any) -> Array:
        """The density, or the probability at an atom.

        Parameters
        ----------
        y : float or array
            The values of the response.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> from gamlsspy.families import Distribution
        >>> Distribution("EXP", {"mu": [1, 2]}).pdf(2).round(3)
        array([0.135, 0.184])
        """
        return self._functions.pdf(y, **self._columns)

    def logcdf(self, y: Any) -> Array:
        """The log of P(Y <= y), which stays finite after ``cdf`` underflows.

        Parameters
        ----------
        y : float or array
            The values of the response.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> from gamlsspy.families import Distribution
        >>> Distribution("EXP", {"mu": [1, 2]}).logcdf(2).round(3)
        array([-0.145, -0.459])
        """
        return self._functions.logcdf(y, **self._columns)

    def cdf(self, y: Any) -> Array:
        """The cumulative distribution function, P(Y <= y).

        Parameters
        ----------
        y : float or array
            The values of the response.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> from gamlsspy.families import Distribution
        >>> Distribution("EXP", {"mu": [1, 2]}).cdf(2).round(3)
        array([0.865, 0.632])
        """
        return self._functions.cdf(y, **self._columns)

    def logsf(self, y: Any) -> Array:
        """The log of P(Y > y), which stays finite after ``sf`` underflows.

        Parameters
        ----------
        y : float or array
            The values of the response.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> from gamlsspy.families import Distribution
        >>> Distribution("EXP", {"mu": [1, 2]}).logsf(2).round(3)
        array([-2., -1.])
        """
        return self._functions.logsf(y, **self._columns)

    def sf(self, y: Any) -> Array:
        """The survival function, P(Y > y).

        Parameters
        ----------
        y : float or array
            The values of the response.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> from gamlsspy.families import Distribution
        >>> Distribution("EXP", {"mu": [1, 2]}).sf(2).round(3)
        array([0.135, 0.368])
        """
        return self._functions.sf(y, **self._columns)

    def ppf(self, q: Any) -> Array:
        """The quantile function: the least y in the support with ``cdf(y) >= q``.

        Parameters
        ----------
        q : float or array
            Probabilities of the lower tail.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> from gamlsspy.families import Distribution
        >>> Distribution("EXP", {"mu": [1, 2]}).ppf(0.9).round(3)
        array([2.303, 4.605])
        """
        return self._functions.ppf(q, **self._columns)

    def isf(self, q: Any) -> Array:
        """The inverse survival function: the least y in the support with ``sf(y) <= q``.

        Parameters
        ----------
        q : float or array
            Probabilities of the upper tail.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> from gamlsspy.families import Distribution
        >>> Distribution("EXP", {"mu": [1, 2]}).isf(0.1).round(3)
        array([2.303, 4.605])
        """
        return self._functions.isf(q, **self._columns)

    def rvs(self, size: Any = None, rng: Any = None, *, random_state: Any = None) -> Array:
        """Random draws.

        Parameters
        ----------
        size : int or tuple of int, optional
            The shape of the result, whose last axis runs over the rows. By default there is one draw for each row.
        rng, random_state : int or Generator, optional
            The seed, under either name.

        Returns
        -------
        ndarray
            The draws, as floats.

        Examples
        --------
        >>> from gamlsspy.families import Distribution
        >>> Distribution("EXP", {"mu": [1, 2]}).rvs((1000, 2), rng=0).mean(axis=0).round()
        array([1., 2.])
        """
        return self._functions.rvs(size, rng, random_state=random_state, **self._columns)

    def mean(self) -> Array:
        """The mean: infinite if one tail is too heavy, and NaN if both are.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> from gamlsspy.families import Distribution
        >>> Distribution("EXP", {"mu": [1, 2]}).mean().round(3)
        array([1., 2.])
        """
        return self._functions.mean(**self._columns)

    def var(self) -> Array:
        """The variance: infinite if a tail is too heavy, and NaN if the mean is undefined.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> from gamlsspy.families import Distribution
        >>> Distribution("EXP", {"mu": [1, 2]}).var().round(3)
        array([1., 4.])
        """
        return self._functions.var(**self._columns)

    def std(self) -> Array:
        """The standard deviation.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> from gamlsspy.families import Distribution
        >>> Distribution("EXP", {"mu": [1, 2]}).std().round(3)
        array([1., 2.])
        """
        return np.sqrt(self.var())

    def median(self) -> Array:
        """The median.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> from gamlsspy.families import Distribution
        >>> Distribution("EXP", {"mu": [1, 2]}).median().round(3)
        array([0.693, 1.386])
        """
        return self.ppf(0.5)

    def interval(self, confidence: Any = 0.95) -> Pair:
        """The central interval that holds a given probability.

        Parameters
        ----------
        confidence : float or array
            That probability.

        Returns
        -------
        tuple of ndarray
            The lower ends, and the upper ends.

        Examples
        --------
        >>> from gamlsspy.families import Distribution
        >>> Distribution("PO", {"mu": [5, 20]}).interval(0.9)
        (array([ 2., 13.]), array([ 9., 28.]))
        """
        confidence = np.asarray(confidence, dtype=float)
        if np.any((confidence < 0) | (confidence > 1)):
            raise ValueError(f"confidence must be between 0 and 1, but got {confidence}.")
        return self.ppf(0.5 * (1.0 - confidence)), self.isf(0.5 * (1.0 - confidence))

    def zscore(self, y: Any, u: Any = 0.5) -> Array:
        """The normalised quantile residual: the normal quantile of the cdf at y.

        Parameters
        ----------
        y : float or array
            The values of the response.
        u : float or array
            Where a count or an atom sits within its own probability, from 0 to 1.

        Returns
        -------
        ndarray

        References
        ----------
        Dunn, P. K. and Smyth, G. K. (1996). Randomized quantile residuals. Journal of Computational and Graphical
        Statistics 5, 236-244.

        Examples
        --------
        >>> from gamlsspy.families import Distribution
        >>> Distribution("EXP", {"mu": [1, 2]}).zscore(2).round(3)
        array([1.102, 0.337])
        """
        return self._functions.zscore(y, u, **self._columns)

    def hazard(self, y: Any) -> Array:
        """The density over P(Y > y). For a count or an atom it is P(Y = y) over P(Y >= y).

        Parameters
        ----------
        y : float or array
            The values of the response.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> from gamlsspy.families import Distribution
        >>> Distribution("EXP", {"mu": [1, 2]}).hazard(2).round(3)
        array([1. , 0.5])
        """
        return self._functions.hazard(y, **self._columns)

    def expected_shortfall(self, level: Any, tail: str = "upper") -> Array:
        """The mean of the outcomes beyond a quantile.

        A count or an atom at the quantile counts in part, so that the tail holds exactly its probability.

        Parameters
        ----------
        level : float or array
            The quantile's probability.
        tail : {"upper", "lower"}
            Average the outcomes above the quantile, or those below it.

        Returns
        -------
        ndarray

        References
        ----------
        Acerbi, C. and Tasche, D. (2002). On the coherence of expected shortfall. Journal of Banking and Finance 26,
        1487-1503.

        Examples
        --------
        >>> from gamlsspy.families import Distribution
        >>> Distribution("EXP", {"mu": [1, 2]}).expected_shortfall(0.9).round(3)
        array([3.303, 6.605])
        """
        return self._functions.expected_shortfall(level, tail, **self._columns)

    def expect(self, func: Callable[[Array], Array], lb: Any = -np.inf, ub: Any = np.inf) -> Array:
        """The mean of a function of the response, to about six digits; infinite if a tail is too heavy for it.

        Parameters
        ----------
        func : callable
            A NumPy function of an array of responses. Its last axis runs over the rows, so the function may use an
            array with one value a row.
        lb, ub : float or array, optional
            As in SciPy, the function counts as 0 unless ``lb <= y <= ub``. A step there costs no accuracy or time.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> import numpy as np
        >>> from gamlsspy.families import Distribution
        >>> Distribution("LOGNO", {"mu": [1, 2], "sigma": 0.5}).expect(np.log).round(4)
        array([1., 2.])
        """
        return self._expect(func, self.family.just_below(as_numbers("lb", lb)), as_numbers("ub", ub))

    def layer_mean(self, low: Any = 0.0, high: Any = np.inf) -> Array:
        """The mean of the part of the response between two amounts: E min(max(Y - low, 0), high - low).

        It is what an insurer expects to pay, with a deductible of `low` and a limit of ``high - low``.

        Parameters
        ----------
        low, high : float or array
            The ends of the layer, which may differ by row. `high` may be infinite.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> from gamlsspy.families import Distribution
        >>> print(Distribution("EXP", {"mu": 1000}).layer_mean(500, 2000).round(2))
        471.2
        """
        low, high = as_numbers("low", low, REAL), as_numbers("high", high)
        if np.any(low > high):
            raise ValueError("A layer runs from low to high, so high cannot be below low.")
        width = np.where(high == np.inf, 0.0, high - low)
        return self._expect(lambda y: y - low, low, high) + width * self.sf(high)

    @np.errstate(all="ignore")
    def _expect(self, function: Callable[[Array], Array], low: Array, high: Array) -> Array:
        low, high, *_ = np.broadcast_arrays(low, high, *self.params.values())
        return expectation(self, function, low, high)[()]

    def log_between(self, start: Any, end: Any) -> Array:
        """The log of P(start < Y <= end), which keeps its accuracy for an interval that is narrow or far out.

        Parameters
        ----------
        start, end : float or array
            The ends of the interval.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> from gamlsspy.families import Distribution
        >>> Distribution("EXP", {"mu": [1, 2]}).log_between(1, 2).round(3)
        array([-1.459, -1.433])
        """
        return self._functions.log_between(start, end, **self._columns)

    def crps(self, y: Any) -> Array:
        """The continuous ranked probability score, the integral of (cdf(t) - [y <= t])^2. Lower is better.

        Parameters
        ----------
        y : float or array
            The observed responses.

        Returns
        -------
        ndarray

        References
        ----------
        Gneiting, T. and Raftery, A. E. (2007). Strictly proper scoring rules, prediction, and estimation. Journal of
        the American Statistical Association 102, 359-378.

        Examples
        --------
        >>> from gamlsspy.families import Distribution
        >>> Distribution("EXP", {"mu": [1, 2]}).crps(2).round(3)
        array([0.771, 0.472])
        """
        return evaluate(partial(crps_of_rows, self._functions), {"y": as_numbers("y", y), **self._columns})

    def log_excess(self, y: Array, upper: bool) -> Array:
        """log E max(Y - y, 0) if `upper`, and otherwise log E max(y - Y, 0)."""
        functions = self._functions
        return evaluate(lambda y, **row: functions.log_excess(y, upper, row), {"y": y, **self._columns})
