"""The protocol that every smooth term follows, whether built in or a user's own."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from .options import number
from .state import check_declared, check_names

__all__ = ["ANY_NUMBER", "CONSTANT", "BuiltIn", "Term", "number"]

#: The value of `Term.inputs` for a term that takes any number of columns, as ``*args``.
ANY_NUMBER = ("*",)
#: The name, among `Term.unpenalised`, of the coefficients that make the term equal to 1 on every row.
CONSTANT = ".constant"


class Term:
    """A function of some columns, written as a basis times coefficients b, with a penalty on b.

    A subclass is called like a function in a formula. Its constructor receives the training rows of the arguments
    named in `inputs`, and the options as written. Numbers arrive as float arrays, and text and factors as
    ``pandas.Categorical``. A constructor with a keyword ``row_weights`` also receives the rows' weights, or None.

    The term keeps what it learns, and no rows, in attributes that are numbers, strings, lists or arrays. It must
    define `basis`, and `penalty` or `penalties`. Everything else is optional. ``by=`` is handled for it.

    Attributes
    ----------
    inputs : tuple of str
        The names of the per-row arguments, or ``("*",)`` for any number of them.
    lam : float, list of float or None
        A fixed smoothing parameter, or one for each penalty.
    df, max_df : float or None
        For a term with one penalty: a target or a ceiling for its whole effective degrees of freedom, the
        unpenalised part included.
    method : str
        The criterion that otherwise chooses the smoothing: "ML" (R's local maximum likelihood), "REML" (mgcv's),
        "GAIC" or "GCV". The last two charge `k` for each degree of freedom.
    sp : list of float or None
        mgcv's smoothing parameters, which have no units. A fit turns them into `lam`.
    id : str or None
        Within one formula, the curves that have the same label here share their smoothing parameters.
    alpha : float
        Under 1, a `lasso` is an elastic net: this share of lambda is the lasso's, and the rest a ridge's.
    extra_df : int
        Degrees of freedom spent on choices other than coefficients.
    sums_to_zero : bool
        Whether the term gives up its constant and is centred on the training rows, as mgcv's are. Then a factor
        ``by=`` brings no means of its own, and an ordered one has no curve for its first level.
    in_params : bool
        Whether the unpenalised coefficients are listed in `params`, as a spline's straight line is in R's gamlss.
    centres_by, takes_by : bool
        Whether a numeric ``by=`` is measured from its mean; whether ``by=`` is allowed at all.
    size_options : tuple of str
        For a built-in term, the options that fix its basis. Without any of them, the fit may ask for `enlargements`.
    """

    inputs: tuple[str, ...] = ("x",)
    lam: float | list[float] | None = None
    df: float | None = None
    max_df: float | None = None
    method: str = "ML"
    k: float = 2.0
    sp: list[float] | None = None
    id: str | None = None
    alpha: float = 1.0
    extra_df: int = 0
    sums_to_zero: bool = False
    in_params: bool = True
    centres_by: bool = False
    takes_by: bool = True
    size_options: tuple[str, ...] = ()

    # The basis

    def basis(self, *inputs: Any) -> np.ndarray:
        """The (rows, size) basis for any rows. A row must not depend on the others."""
        raise NotImplementedError

    def banded(self, *inputs: Any) -> tuple[np.ndarray, np.ndarray] | None:
        """The same basis without its zeros, if each row has only a few adjacent entries; otherwise None.

        Returns each row's first column, and the (rows, width) values from that column on.
        """
        return None

    def enlargements(self, size: int, distinct: list[int]) -> list[dict[str, Any]]:
        """Options that would give a richer basis of up to `size` functions. Each input has `distinct` values."""
        return []

    # The penalty

    def penalty(self) -> np.ndarray:
        """The (size, size) positive semi-definite matrix S. The log-likelihood loses lambda b'Sb / 2."""
        raise NotImplementedError

    def penalties(self) -> list[np.ndarray]:
        """Several such matrices, each with its own lambda.

        One change of basis must make them all diagonal. That holds for any two, and for those of a tensor product.
        """
        return [self.penalty()]

    def sp_scales(self, reach: float) -> list[float]:
        """Each lambda that an `sp` of 1 stands for. `reach` is the basis's greatest absolute row sum in training."""
        raise NotImplementedError

    def lasso(self) -> np.ndarray | None:
        """Independent rows A for the penalty lambda * sum(abs(A b)), which then replaces the quadratic one.

        With an infinite `lam`, A b is held at zero, and standard errors still allow for its not being so.
        """
        return None

    def unpenalised(self) -> dict[str, np.ndarray] | None:
        """Coefficient vectors that span what no penalty touches, by the suffix for their names; None finds some.

        The vector that gives the constant 1, if there is one, is named ".constant".
        """
        return None

    def constraints(self) -> np.ndarray | None:
        """Rows a with a'b >= 0 for the coefficients b."""
        return None

    # What the inputs were

    def training_range(self) -> tuple[float, float] | None:
        """The range of the first input outside which predictions warn."""
        return None

    def training_ranges(self) -> list[tuple[float, float] | None]:
        """The same for each input in turn. Inputs past the end of the list have no range."""
        return [self.training_range()]

    def training_levels(self) -> list[list[Any] | None]:
        """For each input in turn, the labels that the basis knows, or None if the input is a quantity."""
        return []

    def picture(self) -> str | None:
        """What `plot_terms` draws: "curve", "surface", "effects" (by level), "map" or "coefficients".

        None chooses among the first three by the inputs.
        """
        return None

    def polygons(self) -> dict[str, np.ndarray] | None:
        """For a map: each region's outline as (points, 2) coordinates, with a row of NaN between its parts."""
        return None

    # Terms that choose their own structure

    def search_space(self) -> Term | None:
        """For a term that chooses among forms, such as powers: a term whose basis spans them all. Otherwise None.

        The fitter alternates between fitting the model and asking for `proposals`, and keeps the form with the
        least deviance plus `search_cost`.
        """
        return None

    def proposals(self, design: np.ndarray, target: np.ndarray) -> list[Term]:
        """A few forms of this term that are worth fitting, the most promising first.

        With coefficients b on the basis of `search_space`, and the rest of the model refitted, the deviance is about
        a constant plus the squared length of ``target - design @ b``. With a factor ``by=``, `design` has the
        columns of each curve in turn.
        """
        return []

    def search_cost(self) -> float:
        """What this form adds to the deviance when forms are compared."""
        return 0.0

    def searched_df(self) -> float | None:
        """The degrees of freedom to which the term's test is referred, if the data chose which columns it keeps."""
        return None

    def details(self) -> dict[str, Any]:
        """What the term chose, for `get_smooth`: ``powers``, ``groups`` or the like."""
        return {}

    # Saving

    def state(self) -> dict[str, Any]:
        """What a saved model holds of the term: numbers, strings, lists, arrays and dicts of them."""
        return dict(vars(self))

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """The term that `state` described. Raises ValueError if it makes no sense."""
        check_names(cls, state)
        term = object.__new__(cls)
        vars(term).update(state)
        return term


class BuiltIn(Term):
    """A term of this package. Its state is the attributes that its class annotates, and loading checks them."""

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        if cls.__module__.startswith(__package__):  # a user's subclass may keep attributes of its own
            check_declared(cls, state)
        return super().from_state(state)
