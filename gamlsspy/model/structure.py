"""Choosing the form of the terms that have one to choose, such as fp's powers or pcat's groups."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import joblib
import numpy as np

from .. import fitting
from ..design import Key, LinearPredictor, Thetas
from ..families.means import glm_dispersion
from ..fitting import Control, Optimum
from ..likelihood import Likelihood
from ..priors import renumbered
from ..terms import Term
from .predictor import Predictor
from .random_terms import RandomTerm
from .screening import least_squares
from .smooth_terms import SmoothTerm
from .smoothing_options import needs_dispersion, predictors_for
from .training import TrainingData

#: A form must lower the score by more than the fitter's own error to replace another.
_BETTER = 1e-6
#: Lambdas that are off by this share give the same curves, to the eye. Two or three rounds reach that.
_SAME_DISPERSION, _MOST_ROUNDS = 1e-3, 20


@dataclass
class Trial:
    """One form of the model's terms, and the fitter's answer for it."""

    predictors: dict[str, Predictor]
    likelihood: Likelihood
    optimum: Optimum

    @cached_property
    def all_etas(self) -> list[Any]:
        return [self.likelihood.whole_eta(k, self.optimum.coefs) for k in range(len(self.likelihood.roles))]

    def etas(self) -> dict[int, Any]:
        """The predictor of each parameter that has a formula, even one that is only an offset."""
        return {k: self.all_etas[k] for k in map(self.likelihood.family.parameter_names.index, self.predictors)}

    def likelihood_with(self, name: str, columns: LinearPredictor) -> Likelihood:
        """The likelihood with other columns for one parameter."""
        old = self.likelihood
        linear = [columns if own == name else other for own, other in zip(old.family.parameter_names, old.predictors)]
        return Likelihood(old.family, old.observations, linear)

    def start(self) -> dict[int, Any]:
        """The `etas` from which the fit of another form can start."""
        return {k: eta for k, eta in self.etas().items() if k in self.likelihood.free}

    def thetas_for(self, name: str, other: Predictor) -> Thetas:
        """The penalties, renumbered for another form of one parameter, which may have more blocks or fewer."""
        k, labels = self.likelihood.family.parameter_names.index(name), self.predictors[name].penalised_blocks
        keys = {label: (k, j) for j, label in other.penalised_blocks.items()}
        return renumbered(self.optimum.thetas, lambda m, j: keys.get(labels[j]) if m == k else (m, j))

    def random_term(self, key: Key) -> RandomTerm:
        """The term behind one of the fitter's random blocks."""
        predictor = self.predictors[self.likelihood.family.parameter_names[key[0]]]
        return next(term for term in predictor.randoms if predictor.block_of(term) == key[1])


def best_structure(training: TrainingData, control: Control, start: Mapping[int, Any] | None = None) -> Trial:
    """Fit. Terms that choose their own form take turns to improve it, until none can."""
    return _with_dispersion(training, control, _best_form(training, control, predictors_for(training, control), start))


def _best_form(
    training: TrainingData, control: Control, predictors: dict[str, Predictor], start: Mapping[int, Any] | None
) -> Trial:
    likelihood = training.likelihood(predictors)
    places = [
        (name, j)
        for name, predictor in predictors.items()
        for j, smooth in enumerate(predictor.terms)
        if isinstance(smooth, SmoothTerm) and smooth.term.search_space() is not None
    ]
    if places:
        search = _Search(training, replace(control, report=None), places)
        best = search.run(Trial(predictors, likelihood, fitting.fit(likelihood, search.control, start)))
        predictors, likelihood, start = best.predictors, best.likelihood, best.start()
    return Trial(predictors, likelihood, fitting.fit(likelihood, control, start))


def _with_dispersion(training: TrainingData, control: Control, trial: Trial) -> Trial:
    """Fit again until the dispersion that turns each ``sp`` into a lambda is the fit's own."""
    used, family = 1.0, training.spec.family
    for _ in range(_MOST_ROUNDS if needs_dispersion(trial.predictors) and "sigma" in family.parameter_names else 0):
        found = glm_dispersion(family, trial.all_etas[family.parameter_names.index("sigma")])
        if not _SAME_DISPERSION < abs(np.log(found / used)) < np.inf:
            break
        used, predictors = found, predictors_for(training, control, found)
        trial = _best_form(training, control, predictors, trial.start())
    return trial


@dataclass
class _Search:
    """`places` are those of the terms with a choice to make: a parameter, and a position among its terms."""

    training: TrainingData
    control: Control
    places: list[tuple[str, int]]
    tried: set[str] = field(default_factory=set)

    def run(self, best: Trial) -> Trial:
        self._is_new(best.predictors)
        before = None
        while best is not before:
            before = best
            for name, j in self.places:
                best = self._improved(best, name, j)
        return best

    def _terms(self, predictors: Mapping[str, Any]) -> list[Term]:
        return [predictors[name].terms[j].term for name, j in self.places]

    def _is_new(self, predictors: Mapping[str, Predictor]) -> bool:
        """Whether these forms are met for the first time."""
        count = len(self.tried)
        self.tried.add(joblib.hash([term.state() for term in self._terms(predictors)]))
        return len(self.tried) > count

    def _score(self, trial: Trial, place: tuple[str, int]) -> float:
        """What the term at `place` tries to lower."""
        cost = self._terms(trial.predictors)[self.places.index(place)].search_cost()
        return trial.optimum.score / trial.likelihood.observations.weight_unit + cost

    def _improved(self, incumbent: Trial, name: str, j: int) -> Trial:
        """Ask one term for its most promising forms, and fit each."""
        predictor, likelihood = incumbent.predictors[name], incumbent.likelihood
        k, weights = likelihood.family.parameter_names.index(name), likelihood.observations.weights
        smooth, values = predictor.terms[j], predictor.evaluate(self.training.data, caution=False)
        assert isinstance(smooth, SmoothTerm)
        widest = smooth.term.search_space() or smooth.term

        def with_smooth(other: Any) -> tuple[Predictor, LinearPredictor]:
            terms = [*predictor.terms[:j], other, *predictor.terms[j + 1 :]]
            return Predictor.assemble(predictor.design, terms, values, weights)

        candidates = np.concatenate(
            [
                np.concatenate([basis.T * (1.0 if by is None else by) for by in multipliers])
                for _, basis, multipliers in replace(smooth, term=widest).blocks(values.specials[j])
            ],
            axis=1,
        )
        with np.errstate(all="ignore"):
            without, rest = with_smooth(replace(smooth, curves=[]))
            at = replace(incumbent.optimum, thetas=incumbent.thetas_for(name, without))
            design, target = least_squares(likelihood, at, k, rest, candidates)
        best, unit = incumbent, np.sqrt(likelihood.observations.weight_unit)
        for term in smooth.term.proposals(design / unit, target / unit):
            other, columns = with_smooth(smooth.with_term(term, values.specials[j], weights))
            if self._is_new(predictors := incumbent.predictors | {name: other}):
                rival = incumbent.likelihood_with(name, columns)
                trial = Trial(
                    predictors,
                    rival,
                    fitting.fit(rival, self.control, incumbent.start(), incumbent.thetas_for(name, other)),
                )
                if self._score(trial, (name, j)) < self._score(best, (name, j)) - _BETTER:
                    best = trial
        return best
