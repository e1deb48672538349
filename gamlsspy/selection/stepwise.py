"""Dropping and adding terms."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..exceptions import NoMaximumWarning, UnboundedWarning
from ..formula import addable, droppable, term_labels, update_formula, warn
from ..inference.evidence import Basis, require_comparable
from ..inference.jobs import run
from ..inference.ratio import ratio_test
from ..model import FittedModel, Specification
from .candidates import CandidateFitter, criterion, describe, failure, penalty, sample_size, search_basis, tabulate
from .refit import refit

#: A move must lower the GAIC by more than the error of a converged deviance.
_LEAST_GAIN = 1e-3


def _edit(spec: Specification, name: str, sign: str, term: str) -> Specification:
    return spec.changed({name: update_formula(spec.formulas[name], f"~ . {sign} {term}")})


def _parameters(fitted: FittedModel, which: str) -> list[str]:
    if which == "all":
        return fitted.spec.estimated
    if served := [name for name in fitted.family.formula_targets.get(which, ()) if name in fitted.predictors]:
        return served  # a mixture's mu1 and mu2, for "mu"
    fitted.predictor(which)  # refuses one that is unknown or fixed
    return [which]


def drop1(
    fitted: FittedModel, which: str = "all", k: Any = 2, *, n_jobs: int | None = None, progress: bool = False
) -> pd.DataFrame:
    """Refit without each term in turn, on the same rows: the df lost, the GAIC, and a likelihood-ratio test."""
    k, spec = penalty(k, sample_size(fitted)), fitted.spec
    fitter, basis = CandidateFitter.of(fitted).near(fitted), Basis.of([fitted])
    terms = [(name, term) for name in _parameters(fitted, which) for term in droppable(spec.formulas[name])]
    tasks = [(fitter, _edit(spec, name, "-", term), fitted, basis) for name, term in terms]
    rows = [describe(fitted), *run(_without, tasks, n_jobs, progress, "terms")]
    table = tabulate(rows, ["<none>", *(f"{name}.{term}" for name, term in terms)], gaic=k)
    columns = ["lost", "deviance", "gaic", "lrt", "p_value", "likelihood", "status"]
    return table.reindex(columns=columns).rename(columns={"lost": "df"})


def _without(fitter: CandidateFitter, spec: Specification, large: FittedModel, basis: Basis) -> dict[str, Any]:
    """The row of `drop1` for one smaller model."""
    try:
        small = fitter.fit(spec)
        require_comparable(large, small)
    except Exception as error:
        return failure(error)
    row, test = describe(small, basis), ratio_test(small, large, basis)
    # A fit that stopped short overstates the loss. With separated data the deviance has levelled off, and does not.
    reached = row["eligible"] or any(isinstance(warning, NoMaximumWarning) for warning in small.warnings)
    bounded = not any(isinstance(warning, UnboundedWarning) for warning in (*small.warnings, *large.warnings))
    is_test = reached and bounded and test.df != 0  # a collinear term costs nothing
    return row | {"lost": test.df} | ({"lrt": test.statistic, "p_value": test.pvalue} if is_test else {})


def step_gaic(
    fitted: FittedModel,
    scope: str | Mapping[str, str] | None = None,
    which: str = "mu",
    *,
    k: Any = 2,
    direction: str = "both",
    lower: str | Mapping[str, str] | None = None,
    n_jobs: int | None = None,
    progress: bool = True,
) -> tuple[FittedModel, pd.DataFrame]:
    """Choose terms by adding or dropping one at a time while the GAIC falls."""
    if direction not in ("both", "forward", "backward"):
        raise ValueError(f"direction must be 'both', 'forward' or 'backward', not {direction!r}.")
    names, spec = _parameters(fitted, which), fitted.spec
    uppers, lowers = (_by_parameter(fitted, names, given) for given in (scope, lower))
    uppers, kept = spec.formulas | uppers, {name: term_labels(lowers.get(name, "~ 1")) for name in names}
    fitter = CandidateFitter.of(fitted, [scope] if isinstance(scope, str) else (scope or {}).values())
    if lost := len(fitted.training.index) - len(fitter.data):
        warn(f"The search leaves out {lost:,} rows that lack a variable of its scope.")
    start = (fitter if lost else fitter.near(fitted)).fit(spec)
    search = _Search(fitter, start, penalty(k, sample_size(start)), n_jobs, progress)

    if direction != "forward" and search.restart(kept):
        # The terms that were dropped together may each come back.
        for name in names:
            upper = "~ 1" if direction == "backward" else uppers[name]
            uppers[name] = update_formula(upper, " + ".join(["~ .", *term_labels(spec.formulas[name])]))
        direction = "both"
    stages = [(name, direction) for name in names]
    stages += [(name, "backward") for name in names[-2::-1] if direction != "forward"]
    for name, way in stages:
        while True:
            formula = search.current.spec.formulas[name]
            moves = [("-", term) for term in droppable(formula) if way != "forward" and term not in kept[name]]
            moves += [("+", term) for term in addable(formula, uppers[name]) if way != "backward"]
            if not search.step(name, moves):
                break

    training, choice, best = fitted.training, fitted.training.choice, search.current
    if lost or fitted.data_facts.n_dropped:  # without a term, rows that lack its variable would come back
        choice = replace(choice, subset=np.isin(np.arange(len(training.source)), fitter.positions))
    training = training.respecified(best.spec, fitter.scope, choice)
    # From the default start, the answer is the one that these formulas give in any other call.
    final = refit(fitted, training, {}, same_source=True)
    if best.facts.converged and not final.facts.converged:
        final = refit(fitted, training, {"start_from": best}, same_source=True)
    return final, tabulate(search.log, None, gaic=search.k).drop(columns="eligible")


class _Search:
    """The `current` fit of a stepwise search, and the `log` of all that was tried."""

    def __init__(self, fitter: CandidateFitter, start: FittedModel, k: float, n_jobs: int | None, progress: bool):
        self.fitter, self.k, self.n_jobs, self.progress = fitter.near(start), k, n_jobs, progress
        self.current, self.reference = start, start.without_rows()
        self.seen = {_key(start.spec): describe(start, search_basis(start))}
        self.log = [{"step": 0, "parameter": "", "change": "start", **self.seen[_key(start.spec)], "chosen": True}]

    def restart(self, kept: Mapping[str, list[str]]) -> bool:
        """If the start did not converge, move to the model with only the `kept` terms, provided that one does.

        One step at a time would go nowhere, since the start's neighbours seldom converge either.
        """
        spec = self.current.spec
        if self.seen[_key(spec)]["eligible"]:
            return False
        for name, labels in kept.items():
            while spare := [term for term in droppable(spec.formulas[name]) if term not in labels]:
                spec = _edit(spec, name, "-", spare[0])
        return self._choose("", {"restart from the least model": spec})

    def step(self, name: str, moves: list[tuple[str, str]]) -> bool:
        """Take the best of these moves in one parameter's formula, if any is better than none."""
        return self._choose(name, {" ".join(move): _edit(self.current.spec, name, *move) for move in moves})

    def _choose(self, name: str, rivals: dict[str, Specification]) -> bool:
        fresh = [rival for rival in rivals.values() if _key(rival) not in self.seen]
        tasks = [(rival, self.reference) for rival in fresh]
        self.seen.update(zip(map(_key, fresh), run(self.fitter.attempt, tasks, self.n_jobs, self.progress, "terms")))
        rows = {change: self.seen[_key(rival)] for change, rival in rivals.items()}
        to_beat = criterion(self.seen[_key(self.current.spec)], self.k) - _LEAST_GAIN
        better = [change for change, row in rows.items() if criterion(row, self.k) < to_beat]
        best = min(better, key=lambda change: criterion(rows[change], self.k), default=None)
        about = {"step": self.log[-1]["step"] + 1, "parameter": name}
        self.log += [about | {"change": change, **row, "chosen": change == best} for change, row in rows.items()]
        if best is not None:
            self.current = self.fitter.fit(rivals[best])
            self.fitter = self.fitter.near(self.current)
        return best is not None


def _by_parameter(fitted: FittedModel, names: list[str], given: str | Mapping[str, str] | None) -> dict[str, str]:
    """Formulas by parameter, in which ``.`` stands for the present terms."""
    formulas = dict.fromkeys(names, given) if isinstance(given, str) else dict(given or {})
    if stray := set(formulas) - set(names):
        raise ValueError(f"{stray.pop()!r} is not among the parameters searched ({', '.join(names)}); see which=.")
    return {name: update_formula(fitted.spec.formulas[name], text) for name, text in formulas.items()}


def _key(spec: Specification) -> tuple[frozenset[str], ...]:
    return tuple(frozenset(term_labels(formula)) for formula in spec.formulas.values())
