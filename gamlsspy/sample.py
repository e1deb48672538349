"""A specification joined to data: the rows in use, and their columns for the fitter."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from .fitting import Likelihood, LinearPredictor
from .formula import ModelFrame, as_frame, build_frame
from .formula.rows import subset_positions
from .outcome import Outcome, fingerprint
from .predictors import Predictor, Rows, term_class
from .specification import Specification, names_used
from .terms import TERMS


class Sample:
    """`frame.data` is a private copy of the columns and rows in use. `source` and `options` give it again."""

    #: A subset that was given as a condition, with the caller's names in it, for a refit on new data.
    condition: tuple[str, dict[str, Any]] | None = None

    def __init__(
        self,
        spec: Specification,
        frame: ModelFrame,
        given: pd.DataFrame,
        options: dict[str, Any],
        predictors: dict[str, Predictor],
    ) -> None:
        assert frame.response is not None and frame.y is not None
        self.spec, self.frame, self._given, self.options, self.predictors = spec, frame, given, options, predictors
        self._guarded: dict[str, Any] = {}
        self.response, self.weights = frame.response, frame.weights
        self.nobs, self.frequencies = count_observations(self.weights, len(frame.index))
        self.outcome = Outcome.read(frame.y, self.response.levels, spec.family, self.response.label)
        self.outcome.check(spec.family, self.response.label, frame.index)
        if spec.defaulted:
            y, bd = self.outcome.y, [] if self.outcome.bd is None else [self.outcome.bd]
            chosen = spec.family.start(y, np.ones(len(y)) if self.weights is None else self.weights, *bd)
            self.spec = replace(spec, fixed=spec.fixed | {name: chosen[name] for name in spec.defaulted})

    @classmethod
    def build(cls, spec: Specification, data: Any, scope: Mapping[str, Any], **options: Any) -> Sample:
        """`options` are `weights`, `subset` and `missing`."""
        given, subset = as_frame(data).copy(deep=False), options["subset"]
        if subset is not None:
            options["subset"] = np.zeros(len(given), dtype=bool)
            options["subset"][subset_positions(subset, given, scope)] = True
        frame = frame_for(
            spec, given, scope, **options | {"subset": options["subset"] if isinstance(subset, str) else subset}
        )
        sample = cls(
            replace(spec, formulas=frame.formulas),
            frame,
            given,
            options | {"weights": copy.deepcopy(options["weights"])},
            {},
        )
        if isinstance(subset, str):
            sample.condition = subset, names_used([subset], scope, given.columns)
        if not sample.is_whole:
            sample._guarded = {name: given[name].array.copy() for name in frame.data.columns if name in given}
        sample.predictors, sample.linear = learn_predictors(frame, spec.estimated)
        return sample

    @property
    def is_whole(self) -> bool:
        """Whether every row of the source is in use, in its order."""
        return len(self.index) == len(self._given) and self.options["subset"] is None

    @cached_property
    def source(self) -> pd.DataFrame:
        """The data as given, with the model's own columns as they were then, whatever the caller did to them since."""
        source = self._given.copy(deep=False)
        for name, values in (
            {name: c.array for name, c in self.data.items()} if self.is_whole else self._guarded
        ).items():
            source[name] = values
        return source

    @property
    def index(self) -> pd.Index:
        return self.frame.index

    @property
    def data(self) -> pd.DataFrame:
        return self.frame.data

    @cached_property
    def linear(self) -> dict[str, LinearPredictor]:
        return {name: predictor.linear(self.rows(predictor)) for name, predictor in self.predictors.items()}

    @cached_property
    def fingerprint(self) -> list[Any]:
        """Two checksums of the observations, and whether they are all the rows that were given."""
        return [*fingerprint(self.outcome, self.weights, self.index), len(self.index) == self.frame.n_input]

    def rows(self, predictor: Predictor) -> Rows:
        return predictor.rows(self.data, caution=False)

    def linear_for(self, predictors: Mapping[str, Predictor]) -> dict[str, LinearPredictor]:
        """Training columns under a fit's own predictors, which differ from these where it chose powers."""
        return {
            name: self.linear[name] if own is self.predictors[name] else own.linear(self.rows(own))
            for name, own in predictors.items()
        }

    def likelihood(self, linear: Mapping[str, LinearPredictor] | None = None) -> Likelihood:
        return likelihood_of(self.spec, self.outcome, self.linear if linear is None else linear, self.weights)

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

    @cached_property
    def positions(self) -> np.ndarray:
        """Where the rows in use are in `source`."""
        return self.frame.positions

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds only the rows and columns that the model uses."""
        state = {key: value for key, value in vars(self).items() if key not in ("linear", "source")}
        options = own_rows(self.options, self.weights, self.data)
        return state | {
            "_given": self.data,
            "_guarded": {},
            "options": options,
            "positions": np.arange(len(self.index)),
        }


def own_rows(options: Mapping[str, Any], weights: np.ndarray | None, data: pd.DataFrame) -> dict[str, Any]:
    """`options` for a source cut down to the rows in use. A subset stays one, so that new data must restate it."""
    return {
        "weights": options["weights"]
        if isinstance(options["weights"], str) and options["weights"] in data
        else weights,
        "subset": None if options["subset"] is None else np.ones(len(data), dtype=bool),
        "missing": options["missing"],
    }


def count_observations(weights: np.ndarray | None, rows: int) -> tuple[int, bool]:
    """The number of observations, and whether the weights are frequencies."""
    if weights is not None and (weights == np.floor(weights)).all():
        return int(weights.sum()), True
    return rows, weights is None


def frame_for(spec: Specification, data: pd.DataFrame, scope: Mapping[str, Any], **options: Any) -> ModelFrame:
    """The model frame, whose `scope` then also holds the caller's own term classes."""
    frame = build_frame(
        spec.formulas,
        data,
        scope=scope,
        is_special=lambda name: term_class(name, scope) is not None,
        categorical_response=spec.family.binomial or spec.family.categories > 0,
        **options,
    )
    for name in {special.function for design in frame.designs.values() for special in design.specials}:
        if term_class(name, scope) is not TERMS.get(name):
            frame.scope[name] = scope[name]
    return frame


def check_size(frame: ModelFrame, names: list[str], nobs: int, rows: int) -> None:
    widths = [len(frame.designs[name].column_names) for name in names]
    if sum(widths) > nobs or max(widths) > rows:
        raise ValueError(f"The model has more coefficients ({sum(widths):,}) than rows ({rows:,}).")


def learn_predictors(frame: ModelFrame, names: list[str]) -> tuple[dict[str, Predictor], dict[str, LinearPredictor]]:
    """Each estimated parameter's predictor and training columns. Equal formulas share theirs."""
    check_size(frame, names, count_observations(frame.weights, len(frame.index))[0], len(frame.index))
    matrices = frame.take_matrices()
    learned: dict[Any, tuple[Predictor, LinearPredictor]] = {}
    predictors, linear = {}, {}
    for name in names:
        design = frame.designs[name]
        if id(design) not in learned:
            learned[id(design)] = Predictor.learn(design, Rows.of(matrices[name]), frame.weights, frame.scope)
        predictors[name], linear[name] = learned[id(design)]
    if not any(part.is_free for part in linear.values()):
        raise ValueError("The formulas have no coefficients to estimate.")
    return predictors, linear


def likelihood_of(
    spec: Specification, outcome: Outcome, linear: Mapping[str, LinearPredictor], weights: np.ndarray | None
) -> Likelihood:
    return Likelihood(spec.family, outcome.y, all_parameters(spec, linear, len(outcome.y)), weights, outcome.bd)


def all_parameters(spec: Specification, linear: Mapping[str, LinearPredictor], rows: int) -> list[LinearPredictor]:
    """A linear predictor for every parameter of the family; that of a fixed one is a bare offset."""
    return [
        linear[name]
        if name in linear
        else LinearPredictor(np.empty((0, rows)), offset=float(link.link(np.float64(spec.fixed[name]))))
        for name, link in spec.family.links.items()
    ]
