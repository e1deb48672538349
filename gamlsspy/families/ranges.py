"""Sets of numbers: the domain of a parameter, the range of a link and the support of a response."""

from dataclasses import dataclass
from math import inf

import numpy as np

from .types import Array


@dataclass(frozen=True)
class Interval:
    """The numbers between ``low`` and ``high``; an end belongs to it only if it is marked as closed.

    Parameters
    ----------
    low, high : float
        The ends, which may be infinite.
    closed_low, closed_high : bool
        Whether each end belongs to the set.
    integer : bool
        Whether the set has only whole numbers.

    Examples
    --------
    >>> from gamlsspy import families
    >>> families.Interval(0, 10, closed_high=True).contains([0, 5, 10])
    array([False,  True,  True])
    """

    low: float = -inf
    high: float = inf
    closed_low: bool = False
    closed_high: bool = False
    integer: bool = False

    def contains(self, values: Array) -> Array:
        """Whether each value is in the set; NaN is not.

        Parameters
        ----------
        values : array
            The numbers to test.

        Returns
        -------
        ndarray of bool

        Examples
        --------
        >>> from gamlsspy import families
        >>> families.COUNTS.contains([-1, 0, 2.5, 3])
        array([False,  True, False,  True])
        """
        values = np.asarray(values, dtype=float)
        inside = (values >= self.low) if self.closed_low else (values > self.low)
        inside &= (values <= self.high) if self.closed_high else (values < self.high)
        return inside & (values == np.floor(values)) if self.integer else inside

    def __str__(self) -> str:
        noun = "whole numbers" if self.integer else "numbers"
        if self.closed_low and self.closed_high:
            return f"{noun} from {self.low:g} to {self.high:g}"
        limits = []
        if self.low > -inf:
            limits.append(f"{'at or above' if self.closed_low else 'above'} {self.low:g}")
        if self.high < inf:
            limits.append(f"{'at or below' if self.closed_high else 'below'} {self.high:g}")
        if not limits:
            return noun if self.integer else "real numbers"
        return f"{noun} {' and '.join(limits)}"


#: Fits and predictions keep a positive parameter within these, where floats still hold it.
TINY, HUGE = 1e-300, 1e300

REAL = Interval()
EXTENDED = Interval(closed_low=True, closed_high=True)
POSITIVE = Interval(0.0)
NON_NEGATIVE = Interval(0.0, closed_low=True)
UNIT = Interval(0.0, 1.0)
PROBABILITY = Interval(0.0, 1.0, closed_low=True, closed_high=True)
COUNTS = Interval(0.0, closed_low=True, integer=True)
POSITIVE_COUNTS = Interval(1.0, closed_low=True, integer=True)
