"""A specification joined to data: the rows in use, and their columns for the fitter."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..design import LinearPredictor
from ..formula import ModelFrame, as_frame, build_frame
from ..formula.rows import subset_positions
from ..likelihood import Likelihood, Observations
from ..likelihood.predictors import is_tall
from ..terms import TERMS
from ..threads import one_blas_thread
from .binding import Learned, learn_terms
from .correlation import training_series
from .design_values import DesignValues
from .predictor import Predictor
from .proportions import as_successes, is_proportion
from .response import check_response, fingerprint, for_response, is_ordinal, read_response
from .rows import RowChoice
from .smooth_terms import term_class
from .specification import Specification, names_used
from .var_weights import means_of_nothing, with_var_weights


class TrainingData:
    """The rows that a model is fitted to.

    Attributes
    ----------
    data : DataFrame
        A private copy of the columns and rows in use.
    source, choice
        The data as given, and how the rows were chosen from it. Together they give `data` again.
    observations : Observations
    predictors : dict
        Each estimated parameter's terms, as learned from these rows.
    condition : tuple or None
        A subset that was given as a condition, with the caller's names in it, for a refit on new data.
    """

    condition: tuple[str, dict[str, Any]] | None = None

    def __init__(
        self,
        spec: Specification,
        frame: ModelFrame,
        given: pd.DataFrame,
        choice: RowChoice,
        predictors: dict[str, Predictor],
    ) -> None:
        assert frame.response is not None and frame.y is not None
        self.spec, self.frame, self._given, self.choice, self.predictors = spec, frame, given, choice, predictors
        self._guarded: dict[str, Any] = {}
        self.response = frame.response
        data = frame.data if spec.family.data_columns else None
        self.observations = choice.weigh(read_response(frame.y, self.response, spec.family, data), frame.weights)
        check_response(self.observations, spec.family, self.response.label, frame.index)
        if spec.correlation:
            series = training_series(spec.correlation, spec.family, self.observations, frame.data)
            self.observations = replace(self.observations, series=series)
        if spec.defaulted:
            chosen = self.observations.start_values(spec.family)
            self.spec = replace(spec, fixed=spec.fixed | {name: chosen[name] for name in spec.defaulted})

    @classmethod
    def build(cls, spec: Specification, data: Any, scope: Mapping[str, Any], choice: RowChoice) -> TrainingData:
        given, subset = as_frame(data, by_column=True).copy(deep=False), choice.subset
        if choice.var_weights is not False:
            spec, given = with_var_weights(spec, given, choice.var_weights)
            choice = replace(choice, var_weights=False)
        mask = subset_mask(subset, given, scope)
        rows = replace(choice, subset=mask) if isinstance(subset, str) else choice
        spec, frame = suited_frame(spec, given, scope, rows)
        if is_proportion(spec, frame, choice):
            spec, given, choice = as_successes(spec, given, frame, choice)
            return cls.build(spec, given, scope, choice)
        weights = choice.weights if isinstance(choice.weights, str | None) else copy.deepcopy(choice.weights)
        kept = replace(choice, weights=weights, subset=mask)
        training = cls(spec, frame, given, kept, {})
        if isinstance(subset, str):
            training.condition = subset, names_used([subset], scope, given.columns)
        if not training.is_whole:
            training._guarded = {name: given[name].array.copy() for name in frame.data.columns if name in given}
        training.predictors, training.linear = learn_predictors(frame, spec.estimated, training.observations.nobs, kept)
        return training

    def respecified(
        self, spec: Specification, names: Mapping[str, Any], choice: RowChoice | None = None
    ) -> TrainingData:
        """Another model on the same source. `names` adds to this one's scope."""
        training = self.build(spec, self.source, {**self.frame.scope, **names}, choice or self.choice)
        if choice is None or choice.subset is self.choice.subset:
            training.condition = self.condition
        return training

    @property
    def is_whole(self) -> bool:
        """Whether every row of the source is in use, in its order."""
        return len(self.index) == len(self._given) and self.choice.subset is None

    @cached_property
    def source(self) -> pd.DataFrame:
        """The data as given, with the model's own columns as they were then, whatever the caller did to them since."""
        source = self._given.copy(deep=False)
        own = {name: column.array for name, column in self.data.items()} if self.is_whole else self._guarded
        for name, values in own.items():
            source[name] = values
        return as_frame(source)

    @property
    def index(self) -> pd.Index:
        return self.frame.index

    @property
    def data(self) -> pd.DataFrame:
        return self.frame.data

    @cached_property
    def positions(self) -> np.ndarray:
        """Where the rows in use are in `source`."""
        return self.frame.positions

    @cached_property
    def linear(self) -> dict[str, LinearPredictor]:
        """The fitter's view of each of `predictors`."""
        return {name: predictor.linear(self.values(predictor)) for name, predictor in self.predictors.items()}

    @cached_property
    def fingerprint(self) -> tuple[int, int, bool]:
        """Two checksums of the observations, and whether they are all the rows that were given."""
        return *fingerprint(self.observations, self.index), len(self.index) == self.frame.n_input

    def values(self, predictor: Predictor) -> DesignValues:
        return predictor.evaluate(self.data, caution=False)

    def likelihood(self, predictors: Mapping[str, Predictor] | None = None) -> Likelihood:
        """The likelihood of these rows. A fit's own `predictors` differ from these where it chose a term's form."""
        linear = {
            name: self.linear[name] if own is self.predictors[name] else own.linear(self.values(own))
            for name, own in (predictors or self.predictors).items()
        }
        return likelihood_of(self.spec, self.observations, linear)

    def column(self, values: Any, what: str) -> pd.Series:
        """A column name, or one value for each row given or used, on the rows in use."""
        if isinstance(values, str):
            if values not in self.source.columns and values not in self.data.columns:
                raise ValueError(f"{what} names the column {values!r}, which the data lack.")
            values = self.data[values] if values in self.data.columns else self.source[values]
        if np.ndim(values) != 1:
            raise ValueError(f"{what} must be one column.")
        labelled = isinstance(values, pd.Series) and values.index.is_unique and self.source.index.is_unique
        if labelled and self.index.isin(values.index).all():
            found = values.loc[self.index]
        elif len(values) in (len(self.index), len(self.source)):
            found = pd.Series(values)
            found = (found if len(found) == len(self.index) else found.iloc[self.positions]).set_axis(self.index)
        else:
            raise ValueError(f"{what} has {len(values):,} values for {len(self.source):,} rows.")
        if found.isna().any():
            raise ValueError(f"{what} is missing in row {found.index[found.isna()].tolist()[0]!r}.")
        return found

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds only the rows and columns that the model uses."""
        state = {key: value for key, value in vars(self).items() if key not in ("linear", "source")}
        choice = on_own_rows(self.choice, self.observations.weights, self.data)
        return state | {"_given": self.data, "_guarded": {}, "choice": choice, "positions": np.arange(len(self.index))}


def require_rows(training: TrainingData | None) -> TrainingData:
    if training is None:
        raise ValueError("This model was saved without its training rows. Pass data, or save with remove_data=False.")
    return training


def on_own_rows(choice: RowChoice, weights: np.ndarray | None, data: pd.DataFrame) -> RowChoice:
    """The choice for a source cut down to the rows in use. A subset stays one, so that new data must restate it."""
    return replace(
        choice,
        weights=choice.weights if isinstance(choice.weights, str) and choice.weights in data else weights,
        subset=None if choice.subset is None else np.ones(len(data), dtype=bool),
    )


def subset_mask(subset: Any, data: pd.DataFrame, scope: Mapping[str, Any]) -> np.ndarray | None:
    if subset is None:
        return None
    mask = np.zeros(len(data), dtype=bool)
    mask[subset_positions(subset, data, scope)] = True
    return mask


def frame_for(spec: Specification, data: pd.DataFrame, scope: Mapping[str, Any], choice: RowChoice) -> ModelFrame:
    """The model frame, whose `scope` then also holds the caller's own term classes."""
    subset = choice.subset
    if (empty := means_of_nothing(spec, data)) is not None:
        mask = subset_mask(subset, data, scope)
        subset = ~empty if mask is None else mask & ~empty
    frame = build_frame(
        spec.formulas,
        data,
        scope=scope,
        is_special=lambda name: term_class(name, scope) is not None,
        frequencies=choice.expands,
        categorical_response=spec.family.binomial or spec.family.categories > 0,
        unused_levels=is_ordinal(spec.family),
        weights=choice.weights,
        subset=subset,
        missing=choice.missing,
        columns=[*spec.family.data_columns.values(), *(spec.correlation.columns if spec.correlation else ())],
    )
    for name in {special.function for design in frame.designs.values() for special in design.specials}:
        if term_class(name, scope) is not TERMS.get(name):
            frame.scope[name] = scope[name]
    return frame


def suited_frame(
    spec: Specification, data: pd.DataFrame, scope: Mapping[str, Any], choice: RowChoice
) -> tuple[Specification, ModelFrame]:
    """The model frame, and the specification with its formulas and the categories of its response.

    Every fit to a response goes through here, so that none keeps the categories of another.
    """
    frame = frame_for(spec, data, scope, choice)
    if (suited := for_response(spec, frame)) is not spec:
        frame = frame_for(suited, data, scope, choice)
    return replace(suited, formulas=frame.formulas), frame


def check_size(frame: ModelFrame, names: list[str], nobs: int, rows: int) -> None:
    widths = [len(frame.designs[name].column_names) for name in names]
    if sum(widths) > nobs or max(widths) > rows:
        raise ValueError(f"The model has more coefficients ({sum(widths):,}) than rows ({rows:,}).")


def learn_predictors(
    frame: ModelFrame, names: list[str], nobs: int, choice: RowChoice
) -> tuple[dict[str, Predictor], dict[str, LinearPredictor]]:
    """Each estimated parameter's predictor and training columns. Equal formulas, and equal smooths, share the work."""
    check_size(frame, names, nobs, len(frame.index))
    matrices = frame.take_matrices()
    learned: dict[Any, tuple[Predictor, LinearPredictor]] = {}
    smooths: dict[str, Learned] = {}
    predictors, linear = {}, {}
    for name in names:
        design = frame.designs[name]
        if id(design) not in learned:
            with one_blas_thread(is_tall(len(frame.index), len(design.column_names))):
                values = DesignValues.of(matrices[name])
                terms, values = learn_terms(design.specials, values, frame, choice.expands, smooths)
                learned[id(design)] = Predictor.assemble(design, terms, values, frame.weights)
        predictors[name], linear[name] = learned[id(design)]
    if not any(part.is_free for part in linear.values()):
        raise ValueError("The formulas have no coefficients to estimate.")
    return predictors, linear


def likelihood_of(spec: Specification, observations: Observations, linear: Mapping[str, LinearPredictor]) -> Likelihood:
    """The likelihood with these predictors. That of a fixed parameter is a bare offset."""
    predictors = [
        linear[name] if name in linear else LinearPredictor(offset=float(link.link(np.float64(spec.fixed[name]))))
        for name, link in spec.family.links.items()
    ]
    return Likelihood(spec.family, observations, predictors)
