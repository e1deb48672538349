"""Ranking fits and families by GAIC."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from ..families import FAMILIES, Family, get_family
from ..families.derived.wrapper import wrapped_like
from ..inference.evidence import Basis, require_comparable
from ..inference.jobs import run
from ..inference.ratio import on_basis
from ..likelihood import Observations
from ..model import FittedModel, RowChoice, Specification, TrainingData
from ..model.response import count_atoms, impossible_rows
from .candidates import CandidateFitter, describe, failure, penalty, sample_size, tabulate

_REAL = (-np.inf, np.inf)
#: Families that R's gamlss lacks, and so its groups too. They are tried only by name.
_NOT_IN_R = ("GEV", "GPD", "GLO", "PE3", "TWEEDIE", "ORDBETA", "CMP", "OL")
#: R's names for groups of families.
GROUPS = {
    "realline": lambda f: f.kind == "continuous" and (f.support.low, f.support.high) == _REAL,
    "realplus": lambda f: f.kind != "discrete" and f.support.low >= 0 and f.support.high == np.inf,
    "realAll": lambda f: f.kind != "discrete" and f.support.high == np.inf,
    "real0to1": lambda f: f.kind != "discrete" and f.support.high == 1,
    "counts": lambda f: f.kind == "discrete" and not f.binomial and not f.categories,
    "binom": lambda f: f.binomial,
}


def ranked(rows: Sequence[dict[str, Any]], index: Any, k: Any, nobs: float) -> pd.DataFrame:
    """Rows as a table, best first. Those that may not be chosen come last."""
    table = tabulate(rows, index, gaic=penalty(k, nobs), aic=penalty("aic", nobs), sbc=penalty("sbc", nobs))
    table.insert(list(table.columns).index("aic"), "delta", table["gaic"] - table["gaic"].min())
    return table.sort_values(["eligible", "gaic"], ascending=[False, True], kind="stable").drop(columns="eligible")


def family_label(family: Family) -> str:
    return repr(family).removesuffix("()")


def compare(named: Mapping[Any, FittedModel], k: Any = 2) -> pd.DataFrame:
    """A GAIC table of fits to the same observations, best first."""
    first, basis = next(iter(named.values())), Basis.of(named.values())
    for fit in named.values():
        require_comparable(first, fit)
    rows = [
        {"family": fit.family.name, "formula": fit.spec.formula, **describe(on_basis(fit, basis), basis)}
        for fit in named.values()
    ]
    for row, fit in zip(rows, named.values()):
        row["formula"] += f", {fit.spec.correlation}" * bool(fit.correlation)
    return ranked(rows, list(named), k, basis.nobs(first))


def choose_family(
    fit: Any,
    families: str | Sequence[Any] | None = None,
    *,
    k: Any = 2,
    n_jobs: int | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Fit the same formulas and rows with each family, and rank them by GAIC, best first."""
    if not isinstance(fit, TrainingData | FittedModel):
        y = pd.Series(fit).dropna().to_numpy(float)
        kind = "PO" if ((y >= 0) & (y % 1 == 0)).all() else "NO"
        fit = TrainingData.build(Specification.checked({"mu": "y ~ 1"}, kind, None), {"y": y}, {}, RowChoice())
    penalty(k, 1)  # refuses a bad one before any fit
    spec, fitter = fit.spec, CandidateFitter.of(fit)
    observations = (fit.training if isinstance(fit, FittedModel) else fit).observations
    options = _options(families, spec.family, observations)
    # Likelihoods compare only between families that give a probability to the same rows.
    anchor = next((family for family in options if not impossible_rows(observations, family).any()), spec.family)
    tasks = [
        (fitter, spec, family, count_atoms(observations, family) == count_atoms(observations, anchor), anchor.name)
        for family in options
    ]
    rows = run(_attempt, tasks, n_jobs, progress, "families")
    labels = pd.Index(map(family_label, options), name="family")
    return ranked(rows, labels, k, sample_size(fit))


def _options(families: Any, like: Family, observations: Observations) -> list[Family]:
    if isinstance(families, Family | type) or (isinstance(families, str) and families in FAMILIES):
        families = [families]
    if isinstance(families, str) and families not in GROUPS:
        raise ValueError(f"families must be a list, or one of {', '.join(GROUPS)}; not {families!r}.")
    if families is not None and not isinstance(families, str):
        if not len(families):
            raise ValueError("families is empty.")
        listed = [get_family(family) for family in families]
        return _alike(like, listed) or [wrapped_like(like, listed[0])]
    every = [kind() for name, kind in FAMILIES.items() if name not in _NOT_IN_R]
    if families is not None:
        chosen = _alike(like, [family for family in every if GROUPS[families](family)])
    else:
        every = _alike(like, every)
        every += [like] if like.name not in [family.name for family in every] else []
        chosen = [
            f
            for f in every
            if (f.kind == "discrete", f.binomial, f.categories)
            == (like.kind == "discrete", like.binomial, like.categories)
        ]
        chosen = [
            f
            for f in chosen
            if not impossible_rows(observations, f).any()
            and count_atoms(observations, f) == count_atoms(observations, like)
        ]
    # With no rows on its atoms, a mixed family is only its continuous part with a parameter to spare.
    return [family for family in chosen if family.kind != "mixed" or count_atoms(observations, family)]


def _alike(like: Family, options: list[Family]) -> list[Family]:
    """The options truncated, clipped or inflated as `like` is, without those that cannot be."""
    found = []
    for option in options:
        with suppress(ValueError):
            found.append(wrapped_like(like, option))
    return found


def _attempt(
    fitter: CandidateFitter, spec: Specification, family: Family, comparable: bool, anchor: str
) -> dict[str, Any]:
    try:
        spec = spec.changed(family=family)
        if not comparable:
            fitter.training(spec)  # a response outside the support is the plainer reason
            raise ValueError(
                f"It does not compare with {anchor}: one gives a probability where the other gives a density."
            )
    except ValueError as error:
        return failure(error)
    return fitter.attempt(spec, None)
