"""Dropping and adding terms."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..formula import addable, droppable, term_labels, update_formula, warn
from ..inference.jobs import run
from ..inference.ratio import chi_square_p
from ..model import FittedModel, Specification
from .candidates import CandidateFitter, describe, penalty
from .refit import refit


def _edit(spec: Specification, name: str, sign: str, term: str) -> Specification:
    return spec.changed({name: update_formula(spec.formulas[name], f"~ . {sign} {term}")})


def _parameters(fitted: FittedModel, which: str) -> list[str]:
    if which == "all":
        return fitted.spec.estimated
    fitted.predictor(which)  # refuses one that is unknown or fixed
    return [which]


def drop1(
    fitted: FittedModel, which: str = "all", k: Any = 2, *, n_jobs: int | None = None, progress: bool = False
) -> pd.DataFrame:
    """Refit without each term in turn, on the same rows: the df lost, the GAIC, and a likelihood-ratio test."""
    spec, fitter, reference = fitted.spec, CandidateFitter.of(fitted), fitted.without_rows()
    terms = [(name, term) for name in _parameters(fitted, which) for term in droppable(spec.formulas[name])]
    tasks = [(_edit(spec, name, "-", term), reference) for name, term in terms]
    rows = [describe(fitted), *run(fitter.attempt, tasks, n_jobs, progress, "terms")]
    table = pd.DataFrame(rows, ["<none>", *(f"{name}.{term}" for name, term in terms)])
    gaic = table["deviance"] + penalty(k, fitted.nobs) * table["df"]
    df, statistic = fitted.facts.df_fit - table["df"], table["deviance"] - fitted.facts.global_deviance
    df.iloc[0] = statistic.iloc[0] = np.nan
    p = chi_square_p(statistic, df.where(df != 0))
    return table.assign(df=df, gaic=gaic, lrt=statistic, p_value=p)[
        ["df", "deviance", "gaic", "lrt", "p_value", "status"]
    ]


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
    rng: Any = None,
) -> tuple[FittedModel, pd.DataFrame]:
    """Choose terms by adding or dropping one at a time while the GAIC falls."""
    if direction not in ("both", "forward", "backward"):
        raise ValueError(f"direction must be 'both', 'forward' or 'backward', not {direction!r}.")
    names, spec = _parameters(fitted, which), fitted.spec
    uppers, lowers = (_by_parameter(fitted, names, given) for given in (scope, lower))
    fitter = CandidateFitter.of(fitted, [scope] if isinstance(scope, str) else (scope or {}).values())
    if lost := len(fitted.training.index) - len(fitter.data):
        warn(f"The search leaves out {lost:,} rows that lack a variable of its scope.")
    start = fitter.fit(spec)
    reference, k = start.without_rows(), penalty(k, start.nobs)

    seen = {_key(spec): describe(start)}
    log = [{"step": 0, "parameter": "", "change": "start", **describe(start), "chosen": True}]
    stages = [(name, direction) for name in names]
    stages += [(name, "backward") for name in names[-2::-1] if direction != "forward"]
    for name, way in stages:
        while True:
            formula = spec.formulas[name]
            kept = term_labels(lowers.get(name, "~ 1"))
            moves = [("-", term) for term in droppable(formula) if way != "forward" and term not in kept]
            upper = uppers.get(name, fitted.spec.formulas[name])
            moves += [("+", term) for term in addable(formula, upper) if way != "backward"]
            rivals = [_edit(spec, name, sign, term) for sign, term in moves]
            fresh = [rival for rival in rivals if _key(rival) not in seen]
            rows = run(fitter.attempt, [(rival, reference) for rival in fresh], n_jobs, progress, f"{name} terms")
            seen.update(zip(map(_key, fresh), rows))
            merits = [_merit(seen[_key(option)], k) for option in (spec, *rivals)]
            best = int(np.argmin(merits)) if min(merits) < merits[0] - 1e-3 else 0
            step = log[-1]["step"] + 1
            for i, (move, rival) in enumerate(zip(moves, rivals), 1):
                log.append(
                    {
                        "step": step,
                        "parameter": name,
                        "change": " ".join(move),
                        **seen[_key(rival)],
                        "chosen": i == best,
                    }
                )
            if not best:
                break
            spec = rivals[best - 1]

    training, choice = fitted.training, fitted.training.choice
    if lost or fitted.data_facts.n_dropped:  # without a term, rows that lack its variable would come back
        choice = replace(choice, subset=np.isin(np.arange(len(training.source)), fitter.positions))
    final = refit(fitted, training.respecified(spec, fitter.scope, choice), {}, same_source=True)
    steps = pd.DataFrame(log)
    steps.insert(5, "gaic", steps["deviance"] + k * steps["df"])
    return final, steps


def _by_parameter(fitted: FittedModel, names: list[str], given: str | Mapping[str, str] | None) -> dict[str, str]:
    """Formulas by parameter, in which ``.`` stands for the present terms."""
    formulas = dict.fromkeys(names, given) if isinstance(given, str) else dict(given or {})
    if stray := set(formulas) - set(names):
        raise ValueError(f"{stray.pop()!r} is not among the parameters searched ({', '.join(names)}); see which=.")
    return {name: update_formula(fitted.spec.formulas[name], text) for name, text in formulas.items()}


def _key(spec: Specification) -> tuple[frozenset[str], ...]:
    return tuple(frozenset(term_labels(formula)) for formula in spec.formulas.values())


def _merit(row: dict[str, Any], k: float) -> float:
    return float(np.nan_to_num(row["deviance"] + k * row["df"], nan=np.inf, posinf=np.inf))
