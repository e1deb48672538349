"""Ranking fits and families by GAIC."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from .candidates import Arena, describe, failure, penalty
from .families import FAMILIES, Family, get_family
from .fitting import Control
from .inference import require_comparable
from .jobs import run
from .model import GAMLSS
from .outcome import Outcome
from .results import GAMLSSResults
from .specification import Specification

_REAL = (-np.inf, np.inf)
#: R's names for groups of families.
GROUPS = {
    "realline": lambda f: f.kind == "continuous" and (f.support.low, f.support.high) == _REAL,
    "realplus": lambda f: f.kind != "discrete" and f.support.low >= 0 and f.support.high == np.inf,
    "realAll": lambda f: f.kind != "discrete" and f.support.high == np.inf,
    "real0to1": lambda f: f.kind != "discrete" and f.support.high == 1,
    "counts": lambda f: f.kind == "discrete" and not f.binomial and not f.categories,
    "binom": lambda f: f.binomial,
}


def _ranked(table: pd.DataFrame, k: Any, nobs: float) -> pd.DataFrame:
    def gaic(k: Any) -> pd.Series:
        return table["deviance"] + penalty(k, nobs) * table["df"]

    table = table.assign(gaic=gaic(k), delta=gaic(k) - gaic(k).min(), aic=gaic("aic"), sbc=gaic("sbc"))
    order = [name for name in table.columns if name not in ("converged", "status")] + ["converged", "status"]
    return table[order].sort_values("gaic", kind="stable")


def compare(*fits: Any, k: Any = 2) -> pd.DataFrame:
    """A GAIC table of fits to the same observations, best first. Give the fits, a list of them, or a dict by name."""
    given = fits[0] if len(fits) == 1 and not isinstance(fits[0], GAMLSSResults) else fits
    named = dict(given) if isinstance(given, Mapping) else dict(enumerate(given))
    if not named or not all(isinstance(fit, GAMLSSResults) for fit in named.values()):
        raise ValueError("compare needs fitted models, as returned by fit().")
    first = next(iter(named.values()))
    for fit in named.values():
        require_comparable(first, fit)
    rows = [{"family": fit.family.name, "formula": fit.model.formula, **describe(fit)} for fit in named.values()]
    return _ranked(pd.DataFrame(rows, list(named)), k, first.nobs)


def choose_family(
    fit: Any,
    families: str | Sequence[Any] | None = None,
    *,
    k: Any = 2,
    n_jobs: int | None = None,
    progress: bool = True,
    rng: Any = None,
) -> pd.DataFrame:
    """Fit the same formulas and rows with each family, and rank them by GAIC, best first.

    Parameters
    ----------
    fit : GAMLSSResults, GAMLSS or array
        A model, as for R's ``chooseDist``, or a bare sample, as for ``fitDist``.
    families : list, or one of "realline", "realplus", "realAll", "real0to1", "counts" and "binom"
        By default, every family of the model's kind that accepts the response. A sample of whole numbers
        from 0 up is taken as counts.
    k : float, "aic" or "sbc"
        The penalty for each degree of freedom.
    rng
        Unused, since the search is deterministic; all long jobs accept it.

    Returns
    -------
    DataFrame
        One row a family. One that fails comes last, with its reason under ``status``.
    """
    if not isinstance(fit, GAMLSS | GAMLSSResults):
        y = pd.Series(fit).dropna().to_numpy(float)
        kind = "PO" if ((y >= 0) & (y % 1 == 0)).all() else "NO"
        fit = GAMLSS("y ~ 1", {"y": y}, family=kind)
    model, arena = (fit, Arena.of_model(fit, Control())) if isinstance(fit, GAMLSS) else (fit.model, Arena.of(fit))
    spec, outcome = model._spec, model.sample.outcome
    options = _options(families, model.family, outcome)
    # Likelihoods compare only between families that give a probability to the same rows.
    anchor = next((family for family in options if not outcome.invalid(family).any()), model.family)
    tasks = [
        (arena, spec, family, outcome.count_atoms(family) == outcome.count_atoms(anchor), anchor.name)
        for family in options
    ]
    rows = run(_attempt, tasks, n_jobs, progress, "families")
    labels = pd.Index([repr(family).removesuffix("()") for family in options], name="family")
    return _ranked(pd.DataFrame(rows, labels), k, model.sample.nobs)


def _options(families: Any, like: Family, outcome: Outcome) -> list[Family]:
    if isinstance(families, str) and families not in GROUPS:
        raise ValueError(f"families must be a list, or one of {', '.join(GROUPS)}; not {families!r}.")
    if families is not None and not isinstance(families, str):
        if not len(families):
            raise ValueError("families is empty.")
        return [get_family(family) for family in families]
    every = [kind() for kind in FAMILIES.values()]
    if families is not None:
        chosen = [family for family in every if GROUPS[families](family)]
    else:
        chosen = [
            f
            for f in every
            if (f.kind == "discrete", f.binomial, f.categories)
            == (like.kind == "discrete", like.binomial, like.categories)
        ]
        chosen = [
            f for f in chosen if not outcome.invalid(f).any() and outcome.count_atoms(f) == outcome.count_atoms(like)
        ]
    # With no rows on its atoms, a mixed family is only its continuous part with a parameter to spare.
    return [family for family in chosen if family.kind != "mixed" or outcome.count_atoms(family)]


def _attempt(arena: Arena, spec: Specification, family: Family, comparable: bool, anchor: str) -> dict[str, Any]:
    try:
        spec = spec.changed(family=family)
        if not comparable:
            arena.model(spec)  # a response outside the support is the plainer reason
            raise ValueError(
                f"It does not compare with {anchor}: one gives a probability where the other gives a density."
            )
    except ValueError as error:
        return failure(error)
    return arena.attempt(spec, None)
