"""The fitted model. Every question after a fit is a function of it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd
from scipy import special
from statsmodels.tools.sm_exceptions import ConvergenceWarning

from ..exceptions import FIT_WARNINGS, StandardErrorWarning
from ..families import Family
from ..formula import Response, Sheet
from ..linalg import block_diagonal
from ..linalg.linear_map import row_forms
from .asymmetry import Asymmetry
from .correction import Correction, satterthwaite
from .correlation import CorrelationFit
from .design_values import DesignValues
from .effects import GroupEffects
from .facts import CovarianceChoice, DataFacts, FitFacts, MarginalFacts
from .few_rows import correct_few_rows
from .posterior import Posterior, find_posterior
from .predictor import Predictor, coefficient_names
from .random_terms import RandomTerm
from .span import Span
from .specification import Specification, check_parameter
from .training import TrainingData, require_rows

#: pandas takes a twentieth of a small fit's time to make an index of text, and refits have the same labels.
_index_of = lru_cache(maxsize=32)(pd.Index)


@dataclass(frozen=True, eq=False)
class FittedModel:
    """A model and its estimates. It is never changed: `dataclasses.replace` gives a variant.

    Attributes
    ----------
    scope : dict
        The caller's constants and functions that the formulas use.
    predictors : dict
        Each estimated parameter's terms.
    coefs, covariance : ndarray
        The coefficients of the ordinary and smooth terms, one parameter after another, on the predictors' working
        columns. `params` has the ones that users read.
    widening : ndarray or None
        The part of `covariance` that allows for having chosen the smoothing.
    groups : tuple
        The random effects, one entry a grouping factor.
    marginal : MarginalFacts or None
        None without random effects, and for a fit saved before they were integrated out.
    correlation : CorrelationFit or None
        The estimates for the specification's correlation structure. Such a fit also has `marginal`.
    rows : TrainingData or None
        None once they are removed. `training` raises the error that says so.
    row_etas : dict or None
        Each estimated parameter's predictor on those rows, if known; a scalar where it is constant.
    """

    spec: Specification
    response: Response
    scope: dict[str, Any]
    predictors: dict[str, Predictor]
    coefs: np.ndarray
    covariance: np.ndarray
    groups: tuple[GroupEffects, ...]
    data_facts: DataFacts
    facts: FitFacts
    marginal: MarginalFacts | None = None
    correlation: CorrelationFit | None = None
    covariance_choice: CovarianceChoice = CovarianceChoice()  # noqa: RUF009 (it is frozen)
    use_t: bool = True
    rows: TrainingData | None = None
    row_etas: dict[str, Any] | None = None
    widening: np.ndarray | None = None

    # The model and its rows.

    @property
    def family(self) -> Family:
        return self.spec.family

    @property
    def training(self) -> TrainingData:
        return require_rows(self.rows)

    @property
    def fingerprint(self) -> tuple[int, int, bool]:
        return self.data_facts.fingerprint or self.training.fingerprint

    @cached_property
    def span(self) -> Span:
        """What the training rows covered. It is empty for a file of version 1 without them."""
        return self.data_facts.span or (Span.of(self.rows, self.predictors) if self.rows else Span())

    @cached_property
    def asymmetry(self) -> Asymmetry | None:
        """How the likelihood leans, if that is known."""
        if self.rows is None or self.row_etas is None:
            return self.data_facts.asymmetry
        held = {name: self.family.links[name].link(np.float64(value)) for name, value in self.spec.fixed.items()}
        return Asymmetry.of(self.family, self.rows.observations, held | self.row_etas, list(self.predictors))

    @cached_property
    def posterior(self) -> Posterior | None:
        """The errors that predictions on few rows allow for. A fit with random effects or a correlation has none."""
        if self.rows is None or self.groups or self.correlation:
            return self.data_facts.posterior
        found = find_posterior(self.rows.likelihood(self.predictors), self.coefs, self.model_covariance, self.columns)
        return (
            found
            if found is None or self.widening is None
            else Posterior(found.shift, found.covariance + self.widening)
        )

    @property
    def given_smoothing(self) -> np.ndarray:
        """The covariance of `coefs` were the smoothing parameters known."""
        return self.covariance if self.widening is None else self.covariance - self.widening

    @property
    def model_covariance(self) -> np.ndarray:
        """That covariance as the information gives it, whichever `cov_type` the fit has."""
        kept = self.covariance_choice.model_based
        return self.given_smoothing if kept is None else kept

    @property
    def uncertainty(self) -> Posterior:
        """The errors of `coefs` that predictions average over. A covariance that the user chose is kept."""
        found = self.posterior or Posterior(self.corrected.coefs - self.coefs, self.corrected.covariance)
        return found if self.covariance_choice.model_based is None else replace(found, covariance=self.covariance)

    def without_rows(self) -> FittedModel:
        """A copy that has forgotten the training rows, and still predicts."""
        facts = replace(self.data_facts, fingerprint=self.fingerprint, span=self.span, asymmetry=self.asymmetry)
        facts = replace(facts, posterior=self.posterior, few_rows=self.few_rows)
        choice = self.covariance_choice
        return replace(
            self, rows=None, row_etas=None, data_facts=facts, covariance_choice=replace(choice, clusters=None)
        )

    def predictor(self, name: str) -> Predictor:
        """The terms of a parameter that a user named."""
        check_parameter(self.family, name)
        if name not in self.predictors:
            raise ValueError(f"{name} is fixed, so it has no terms.")
        return self.predictors[name]

    def design_values(
        self, data: Sheet, names: Iterable[str], random: Any = True, caution: bool = True
    ) -> dict[str, DesignValues]:
        """Each estimated parameter's design on `data`; one that several share is evaluated once.

        Rows on which a parameter is not estimable count as incomplete.
        """
        found: dict[int, DesignValues] = {}
        wanted = {name: self.predictors[name] for name in names if name in self.predictors}
        is_new = self.rows is None or data.given is not self.rows.data
        for name, predictor in wanted.items():
            if id(predictor) not in found:
                values = predictor.evaluate(data, random, caution, self._column_range)
                found[id(predictor)] = self.span.estimable_rows(name, predictor, values, caution) if is_new else values
        if caution and is_new:
            self.span.warn_of_units(
                data, dict.fromkeys(name for own in wanted.values() for name in own.design.quantities)
            )
        return {name: found[id(predictor)] for name, predictor in wanted.items()}

    def _column_range(self, name: str) -> str | None:
        """The training range of a numeric column, in words. Without the rows it is known only roughly."""
        if name not in self.span.ranges:
            return None
        low, high = self.rows.data[name].agg(["min", "max"]) if self.rows else self.span.ranges[name]
        return f"{'' if self.rows else 'about '}{low:g} to {high:g}"

    def random_terms(self, name: str) -> Iterator[tuple[int, RandomTerm, GroupEffects, slice]]:
        """A parameter's random terms: the position among its specials, the term, its group, and its effects there."""
        for j, term in enumerate(self.predictors[name].terms):
            if isinstance(term, RandomTerm):
                group = next(group for group in self.groups if (name, term.label) in group.terms)
                yield j, term, group, group.terms[name, term.label]

    @property
    def plugs_in_effects(self) -> bool:
        """Whether a known level's effect is taken as exact, as R takes it."""
        return not (self.marginal and self.marginal.method)

    # The fit.

    @property
    def nobs(self) -> int:
        return self.data_facts.nobs

    @property
    def df_resid(self) -> float:
        """Effects of which there may be one for every row are part of the errors, and cost only their variances."""
        return self.nobs - (self.marginal.df if self.marginal and self.marginal.is_by_row else self.facts.df_fit)

    @cached_property
    def df_by_parameter(self) -> dict[str, float]:
        return {
            name: predictor.unpenalised_df + sum(term.edf for term in self.facts.penalties[name].values())
            for name, predictor in self.predictors.items()
        }

    @property
    def marginal_deviance(self) -> float:
        """Minus twice the log-likelihood with any random effects integrated out; NaN if that was not computed."""
        return self.marginal.deviance if self.marginal else np.nan if self.groups else self.facts.global_deviance

    @property
    def marginal_df(self) -> float:
        """The degrees of freedom that go with it: those of the fixed terms, and one a variance or correlation."""
        return self.marginal.df if self.marginal else np.nan if self.groups else self.facts.df_fit

    def gaic(self, k: float) -> float:
        """Of the likelihood that the fit maximised: the marginal one, unless it plugged in the random effects."""
        if self.plugs_in_effects:
            return self.facts.global_deviance + k * (self.facts.df_fit + self.facts.smoothing_df)
        return self.marginal_deviance + k * (self.marginal_df + self.facts.smoothing_df)

    @property
    def warnings(self) -> list[ConvergenceWarning]:
        return [FIT_WARNINGS.get(kind, ConvergenceWarning)(message) for kind, message in self.facts.warnings]

    # The coefficients.

    @cached_property
    def columns(self) -> dict[str, slice]:
        """Where each estimated parameter's coefficients are in `coefs`."""
        ends = np.cumsum([0, *(predictor.width for predictor in self.predictors.values())]).tolist()
        return {name: slice(start, stop) for name, start, stop in zip(self.predictors, ends, ends[1:])}

    def natural(self, name: str) -> np.ndarray:
        """A parameter's coefficients on its natural columns; 0 for an aliased one."""
        return self.predictors[name].to_natural @ self.coefs[self.columns[name]]

    @cached_property
    def to_reported(self) -> np.ndarray:
        """The matrix from `coefs` to `params`."""
        return block_diagonal([predictor.to_reported for predictor in self.predictors.values()])

    @cached_property
    def estimable(self) -> np.ndarray:
        """Which of `params` are not aliased."""
        return np.asarray(self.to_reported.any(axis=1))

    @cached_property
    def names(self) -> pd.Index:
        return _index_of(tuple(coefficient_names(self.predictors))).view()

    @property
    def params(self) -> pd.Series:
        return pd.Series(np.where(self.estimable, self.to_reported @ self.coefs, np.nan), self.names, copy=False)

    @property
    def bse(self) -> pd.Series:
        variances = row_forms(self.to_reported, self.covariance, self.to_reported)
        variances[(variances <= 0) | bool(self.irregularity)] = np.nan
        return pd.Series(np.sqrt(variances), self.names, copy=False)

    # The reference distribution of tests and intervals.

    @property
    def irregularity(self) -> str | None:
        """Why no standard error is valid, if none is."""
        return dict(self.facts.warnings).get(StandardErrorWarning.__name__)

    @cached_property
    def few_rows(self) -> Correction | None:
        """The small-sample rule of a fit without random effects, given its smoothing. R's options have none."""
        if self.rows is None or not self.facts.corrects:
            return self.data_facts.few_rows
        control, covariance = self.facts.control, self.model_covariance
        if self.groups or self.marginal or control.method == "rs" or self.covariance_choice.is_rs:
            return None
        return correct_few_rows(self.rows.likelihood(self.predictors), self.predictors, self.coefs, covariance, control)

    @cached_property
    def correction(self) -> Correction | None:
        """The small-sample rule for the model-based covariance, whether it is the rows or the levels that are few."""
        if self.marginal is None or not len(self.marginal.covariance_slopes):
            return self.few_rows
        unit, added = max(self.facts.dispersions.values()), self.marginal.towards_reml  # that of any sampling weights
        covariance = self.model_covariance / unit + (0.0 if added is None else added)
        return Correction(0 * self.coefs, covariance, self.marginal.covariance_slopes)

    @property
    def corrected(self) -> FittedModel:
        """The model whose plain Wald tests and intervals are this one's under the `correction`."""
        return self._corrected or self

    @cached_property
    def _corrected(self) -> FittedModel | None:
        if not self.use_t or self.covariance_choice.is_rs or (found := self.correction) is None:
            return None
        if self.marginal and self.marginal.towards_reml is not None:
            covariance = self.covariance + self.marginal.towards_reml
        elif self.marginal or self.covariance_choice.model_based is not None:
            return None
        else:
            covariance = found.covariance if self.widening is None else found.covariance + self.widening
        etas = None if found.shift.any() else self.row_etas
        other = replace(self, coefs=self.coefs + found.shift, covariance=covariance, row_etas=etas)
        vars(other).update(correction=found, _corrected=None)
        if etas is None:
            vars(other)["asymmetry"] = self.asymmetry
        return other

    @property
    def df_inference(self) -> float:
        """The denominator degrees of freedom of a test in general."""
        return self.covariance_choice.df_inference or self.df_resid

    def df_of(self, combinations: np.ndarray) -> Any:
        """The degrees of freedom for each combination of `coefs` (on the last axis).

        Under a `correction` they are Satterthwaite's: few for a contrast that rests on the variance between levels.
        """
        choice = self.covariance_choice
        if choice.df_inference or (choice.model_based is not None and not self.marginal) or not self.correction:
            return self.df_inference
        if not self.facts.corrects:
            return satterthwaite(combinations, self.covariance, self.correction.slopes, self.df_resid)
        most = self.nobs - next(iter(self.predictors.values())).unpenalised_df  # the location's residual df
        slopes = self.correction.slopes
        return satterthwaite(combinations, self.correction.covariance, slopes, most) if len(slopes) else max(most, 1)

    def critical(self, alpha: float, df: Any = None) -> Any:
        """The multiple of a standard error that gives a 1 - alpha interval, by default on `df_inference`."""
        if not 0 < alpha < 1:
            raise ValueError(f"alpha must be between 0 and 1, not {alpha!r}.")
        return -special.stdtrit((self.df_inference if df is None else df) if self.use_t else np.inf, alpha / 2)

    def p_value(self, statistic: Any, df: Any = None) -> Any:
        """The two-sided p-value of an estimate over its standard error."""
        return 2 * special.stdtr(
            (self.df_inference if df is None else df) if self.use_t else np.inf, -np.abs(statistic)
        )
