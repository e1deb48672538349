"""One design, built once, and its fit to each of many outcomes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ..fitting import Control
from ..fitting.batch import Batch, can_batch
from ..formula import ModelFrame, build_frame, parse_formula, quote
from ..inference.covariances import choose_covariance, fit
from ..inference.evidence import Basis
from ..inference.jobs import reason
from ..inference.term_tests import smooth_table
from ..inference.wald import p_values
from ..likelihood import Likelihood, Observations
from ..linalg import block_diagonal
from ..model import FittedModel, Predictor, RowChoice, Specification, TrainingData, coefficient_names
from ..model.correction import satterthwaite
from ..model.correlation import training_series
from ..model.few_rows import FewRows
from ..model.response import check_response, read_row_data
from ..model.specification import main_parameter
from ..model.training import check_size, learn_predictors, likelihood_of, on_own_rows
from .candidates import status

#: The column that stands for the response while the design is built.
PLACEHOLDER = "outcome__"
#: Those of an outcome and its trials, where they need no names of the user's.
_OUTCOME, _TRIALS = "response__", "trials__"
#: Outcomes are fitted together in arrays of about this many cells, which stay in the processor's cache.
CELLS = 65_536
#: A column whose share in a lost one is under this, once both are scaled, has no part in it.
_NO_SHARE = 1e-6
#: The columns of an `Answer`'s rows. The last is 1 where the p-value was corrected for few rows.
FIGURES = ["estimate", "std_error", "statistic", "p_value", "edf", "few_rows"]


@dataclass
class Answer:
    """One outcome's fit. `rows` has the `FIGURES` for each of `labels`, and `criteria` any not from `df_fit`."""

    status: str
    nobs: float
    labels: tuple[str, ...]
    rows: np.ndarray
    df_fit: float = np.nan
    deviance: float = np.nan
    converged: bool = False
    criteria: dict[str, float] = field(default_factory=dict)
    model: FittedModel | None = None


@dataclass(frozen=True)
class Settings:
    """The rest of what `fit_many` was told. `clusters` has a label for each row of the design."""

    keep_models: bool
    bd: Any
    cov_type: str
    cov_kwds: Mapping[str, Any]
    clusters: np.ndarray | None

    def fit(self, training: TrainingData, seen: np.ndarray) -> FittedModel:
        groups = {} if self.clusters is None else {"groups": self.clusters[seen]}
        return fit(training, Control(), choose_covariance(self.cov_type, {**self.cov_kwds, **groups}, training))


class SharedDesign:
    """The rows with complete covariates, and each parameter's columns on them."""

    def __init__(self, spec: Specification, frame: ModelFrame, choice: RowChoice, settings: Settings) -> None:
        self.spec, self.frame, self.settings = replace(spec, formulas=frame.formulas), frame, settings
        self.bd = frame.y if spec.family.binomial else None
        row_data = ({} if self.bd is None else {"bd": self.bd}) | read_row_data(spec.family, frame.data)
        self.observations = choice.weigh(Observations(np.zeros(len(frame.index)), row_data), frame.weights)
        if spec.correlation:  # what is wrong with it would be wrong for every outcome
            training_series(spec.correlation, spec.family, self.observations, frame.data)
        self.choice = replace(choice, whole_are_counts=not self.observations.sampling)
        self.predictors, self.linear = learn_predictors(frame, spec.estimated, self.observations.nobs, choice)
        self.labels = tuple(coefficient_names(self.predictors))
        self.weights = self.observations.row_weights
        #: Whether an outcome with missing values has columns of its own, and not just fewer rows of these.
        self.is_learned = any(design.is_learned for design in frame.designs.values())

    def fit(self, names: list[Any], values: np.ndarray) -> list[Answer]:
        """`values` has one row an outcome."""
        answers: dict[int, Answer] = {}
        seen, is_infinite = ~np.isnan(values), np.isinf(values).any(axis=1)
        for i, (name, count) in enumerate(zip(names, seen.sum(axis=1).tolist())):
            try:
                if is_infinite[i] or not count:
                    raise ValueError(f"The response {name} {'is not finite' if count else 'has no values'}.")
                self._check(str(name), values[i], None if count == values.shape[1] else seen[i])
            except ValueError as error:
                answers[i] = self.failure(seen[i], error)
        for i in np.flatnonzero(~seen.all(axis=1) & self.is_learned).tolist():
            if i not in answers:
                name = str(names[i]) if self.settings.keep_models else _OUTCOME
                answers[i] = self.fit_apart(*self._with_response(self.frame, name, values[i]), self.frame.scope)
        waiting = [i for i in range(len(names)) if i not in answers]
        size = max(CELLS // values.shape[1], 1)
        for start in range(0, len(waiting), size):
            chosen = waiting[start : start + size]
            together = self._together(values[chosen])
            answers |= {i: together.get(j) or self._alone(names[i], values[i]) for j, i in enumerate(chosen)}
        return [answers[i] for i in range(len(names))]

    def fit_apart(self, response: str, data: pd.DataFrame, scope: Mapping[str, Any]) -> Answer:
        """An outcome that cannot share the design, on the design's rows of the `data` that hold its columns."""
        seen = np.zeros(len(data), dtype=bool)
        try:
            choice = self._choice_for(self.frame.weights, self.frame.data)
            training = TrainingData.build(self._spec_for(response), data, scope, choice)
            seen[training.positions] = True
            return self._answer(self.settings.fit(training, seen))
        except Exception as error:
            return self.failure(seen, error)

    def failure(self, seen: np.ndarray, error: Exception | str) -> Answer:
        why = error if isinstance(error, str) else reason(error)
        return Answer(f"failed: {why}", self._nobs(seen), self.labels, np.full((len(self.labels), 6), np.nan))

    def _nobs(self, seen: np.ndarray) -> Any:
        """That of one outcome, or of each of several."""
        return seen.sum(axis=-1) if self.observations.frequencies is None else (seen @ self.weights).astype(int)

    def _check(self, name: str, y: np.ndarray, seen: np.ndarray | None) -> None:
        """`seen` is None if the outcome is complete. The design has already been checked for all the rows."""
        observations, index = self.observations.with_response(y), self.frame.index
        if seen is not None:
            observations, index = observations.take(seen), index[seen]
        check_response(observations, self.spec.family, name, index)
        if seen is not None:
            check_size(self.frame, self.spec.estimated, self._nobs(seen), len(index))

    @cached_property
    def _template(self) -> Likelihood | None:
        """The likelihood that lends the batch fitter its family and columns, if that can fit this model."""
        template = likelihood_of(self.spec, self.observations, self.linear)
        plain = not any(p.aliased or p.unpenalised_df > len(p.reported) for p in self.predictors.values())
        needs_model = self.settings.keep_models or self.settings.cov_type != "nonrobust" or self.spec.correlation
        return template if plain and can_batch(template) and not (needs_model or self.spec.defaulted) else None

    def _together(self, values: np.ndarray) -> dict[int, Answer]:
        """The outcomes that the batch fitter certifies."""
        if (template := self._template) is None:
            return {}
        seen = ~np.isnan(values)
        filler = np.zeros(len(values)) if self.bd is not None else values[np.arange(len(values)), seen.argmax(axis=1)]
        with np.errstate(all="ignore"):
            y, counts = np.where(seen, values, filler[:, None]), seen * self.weights
            found = Batch(template, y, counts).fit(Control())
            natural = block_diagonal(p.to_reported for p in self.predictors.values())
            estimates, df_fit = found.coefs @ natural.T, len(natural)
            errors = np.sqrt(((natural @ found.covariance) * natural).sum(axis=2))
            nobs = self._nobs(seen)
            p = 2 * special.stdtr(nobs[:, None] - df_fit, -np.abs(estimates / errors))
            rows = np.stack([estimates, errors, estimates / errors, p, np.full(p.shape, np.nan), 0 * p], axis=2)
            if rule := FewRows.of(template, self.predictors):
                few = np.flatnonzero(found.certified & rule.matters(counts[:1] if seen.all() else counts))
                for own in np.split(few, range(rule.batch_size, len(few), rule.batch_size)) if len(few) else ():
                    tests = rule.correction(found.coefs[own], found.covariance[own], y[own], counts[own], False)
                    df = satterthwaite(natural, tests.covariance, tests.slopes, nobs[own, None] - rule.widths[0])
                    spread = np.sqrt(np.vecdot(natural @ tests.covariance, natural))
                    centre = estimates[own] + tests.shift @ natural.T
                    rows[own, :, 3], rows[own, :, 5] = 2 * special.stdtr(df, -np.abs(centre / spread)), 1.0
        return {
            int(i): Answer("ok", nobs[i], self.labels, rows[i], df_fit, found.deviance[i], True)
            for i in np.flatnonzero(found.certified)
        }

    def _alone(self, name: Any, y: np.ndarray) -> Answer:
        seen = ~np.isnan(y)
        try:
            fitted = self.settings.fit(self._training(str(name), y), seen)
            answer = self._answer(fitted)
        except Exception as error:
            return self.failure(seen, error)
        if not seen.all():
            answer.rows[np.flatnonzero(self._confounded(fitted))] = np.nan
        return answer

    def _answer(self, fitted: FittedModel) -> Answer:
        labels, estimates, errors = tuple(fitted.names), fitted.params.to_numpy(), fitted.bse.to_numpy()
        p = p_values(fitted)
        few = np.isfinite(p) & (fitted.corrected is not fitted and not fitted.marginal)
        rows = np.column_stack([estimates, errors, estimates / errors, p, np.nan * p, few])
        if any(predictor.terms for predictor in self.predictors.values()):
            smooths = smooth_table(fitted)
            labels += tuple(f"{label} (smooth)" for label in smooths.index)
            rows = np.concatenate([rows, np.full((len(smooths), 6), [np.nan] * 5 + [0.0])])
            rows[len(p) :, 2:5] = smooths.to_numpy()[:, [smooths.columns.get_loc(name) for name in FIGURES[2:5]]]
        facts = fitted.facts
        criteria = {"aic": fitted.gaic(2), "sbc": fitted.gaic(np.log(fitted.nobs))}
        if (basis := Basis.of([fitted])) != Basis():
            (deviance, df), kind = basis.figures(fitted), "design" if basis.design else basis.random
            criteria |= {f"{kind}_aic": deviance + 2 * df, f"{kind}_sbc": deviance + np.log(basis.nobs(fitted)) * df}
        figures = facts.df_fit, facts.global_deviance, facts.converged, criteria
        model = fitted if self.settings.keep_models else None
        return Answer(status(fitted.warnings), fitted.nobs, labels, rows, *figures, model)

    def _confounded(self, fitted: FittedModel) -> np.ndarray:
        """The coefficients that mean something else on this outcome's rows, as when the reference level is absent."""
        names: list[str] = []
        for name, own in fitted.predictors.items():
            if lost := set(own.aliased) - set(self.predictors[name].aliased):
                x = pd.DataFrame(fitted.training.values(own).x, columns=own.design.column_names)
                x = x / np.linalg.norm(x, axis=0).clip(np.finfo(float).tiny)
                kept = x.drop(columns=own.aliased)
                shares = np.linalg.lstsq(kept, x[sorted(lost)], rcond=None)[0]
                names += [f"{name}.{column}" for column in kept.columns[np.abs(shares).max(axis=1) > _NO_SHARE]]
        return fitted.names.isin(names)

    def _spec_for(self, response: str) -> Specification:
        right = parse_formula(self.spec.formula).right.text
        formulas = self.spec.formulas | {main_parameter(self.spec.family): f"{response} ~ {right}"}
        return replace(self.spec, formulas=formulas)

    def _choice_for(self, weights: np.ndarray | None, data: pd.DataFrame) -> RowChoice:
        return replace(on_own_rows(self.choice, weights, data), missing="drop")

    def _training(self, name: str, y: np.ndarray) -> TrainingData:
        """One outcome on its own rows, with the shared bases."""
        seen = ~np.isnan(y)
        response = y if self.bd is None else np.column_stack([y, self.bd - y])
        spec, frame = self.spec, self.frame.take(None if seen.all() else seen, response[seen])
        if self.settings.keep_models:
            spec, frame = self._named(frame, name, y[seen])
        predictors, linear = self.predictors, self.linear
        if not seen.all():
            predictors, linear = {}, {}
            for key, shared in self.predictors.items():
                values = shared.evaluate(frame.data, caution=False)
                predictors[key], linear[key] = Predictor.assemble(shared.design, shared.terms, values, frame.weights)
        data = self.frame.data if seen.all() and not self.settings.keep_models else frame.data
        training = TrainingData(spec, frame, data, self._choice_for(frame.weights, data), predictors)
        training.linear, training.positions = linear, np.arange(len(frame.index))
        return training

    def _with_response(self, frame: ModelFrame, name: str, y: np.ndarray) -> tuple[str, pd.DataFrame]:
        """The left side of an outcome's own formula, and the data for it."""
        data, response, bd = frame.data.drop(columns=PLACEHOLDER).assign(**{name: y}), quote(name), self.settings.bd
        if self.bd is not None:
            bd = _TRIALS if np.ndim(bd) else bd
            data = data.assign(**{bd: frame.data[PLACEHOLDER].array}) if isinstance(bd, str) else data
            response = f"cbind({response}, {quote(bd) if isinstance(bd, str) else int(self.bd[0])} - {response})"
        return response, data

    def _named(self, frame: ModelFrame, name: str, y: np.ndarray) -> tuple[Specification, ModelFrame]:
        """The model with the outcome's own name for its response, so that it can score new data."""
        response, data = self._with_response(frame, name, y)
        spec = self._spec_for(response)
        alone = build_frame({"mu": f"{response} ~ 1"}, data, scope={}, is_special=lambda _: False)
        return spec, ModelFrame.from_parts(
            data,
            response=alone.response,
            y=frame.y,
            weights=frame.weights,
            designs=frame.designs,
            formulas=spec.formulas,
            scope=frame.scope,
            n_dropped=frame.n_dropped + len(self.frame.index) - len(y),
        )
