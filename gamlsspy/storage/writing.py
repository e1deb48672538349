"""A fitted model as the plain data of the `schema`, without what the saver chose to leave out."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import terms
from ..model import FittedModel, GroupEffects, LinkedEffects, RandomCurves, RandomTerm, SmoothTerm
from ..model.correlation import CorrelationFit
from . import schema
from .frames import pack_frame
from .schema import record


def write_model(fitted: FittedModel, remove_data: bool, levels: Any) -> dict[str, Any]:
    """The arguments are those of `save`."""
    kept = [keep or not remove_data for keep in _chosen_groups(fitted, levels)]
    hidden = {term for group, keep in zip(fitted.groups, kept) if not keep for term in group.terms}
    facts, rows = fitted.facts, fitted.data_facts.rows
    summaries: dict[str, Any] = {"span": vars(fitted.span), "asymmetry": fitted.asymmetry and vars(fitted.asymmetry)}
    summaries["posterior"] = fitted.posterior and vars(fitted.posterior)
    summaries["few_rows"] = fitted.few_rows and vars(fitted.few_rows)
    return {
        "family": fitted.family.to_dict(),
        "fixed": fitted.spec.fixed,
        "defaulted": sorted(fitted.spec.defaulted),
        "response": fitted.response.to_dict(),
        "parameters": {name: _parameter(fitted, name, hidden) for name in fitted.predictors},
        "coefficients": fitted.coefs,
        "covariance": record(
            fitted.covariance_choice,
            schema.COVARIANCE,
            matrix=fitted.covariance,
            widening=fitted.widening,
            use_t=fitted.use_t,
        ),
        "groups": [_group(fitted, group, keep, not remove_data) for group, keep in zip(fitted.groups, kept)],
        "marginal": fitted.marginal and record(fitted.marginal, schema.MARGINAL),
        "correlation": fitted.correlation and _correlation(fitted.correlation),
        "rows": record(fitted.data_facts, schema.ROWS, fingerprint=fitted.fingerprint, **summaries, **vars(rows)),
        "fit": record(facts, schema.FIT, **vars(facts.control)),
        "data": None if remove_data else _data(fitted),
    }


def _chosen_groups(fitted: FittedModel, levels: Any) -> list[bool]:
    """Whether `levels` asks for each group. One such as ``a:b`` needs its own name, or all its columns."""
    if isinstance(levels, bool | np.bool_):
        return [bool(levels)] * len(fitted.groups)
    if not isinstance(levels, str | list | tuple | set):
        raise ValueError(f"levels must be True, False or a list of grouping columns, not {levels!r}.")
    wanted = {levels} if isinstance(levels, str) else set(levels)
    ways: list[list[set[str]]] = []
    for group in fitted.groups:
        ways.append([])
        for name in {name for name, _ in group.terms}:
            for j, term, own_group, _ in fitted.random_terms(name):
                if own_group is group:
                    ways[-1] += [{term.group}, set(fitted.predictors[name].design.specials[j].grouping) or {term.group}]
    known = {name for options in ways for way in options for name in way}
    if unknown := wanted - known:
        raise ValueError(
            f"levels names {unknown.pop()!r}, but the grouping columns are {', '.join(sorted(known)) or 'none'}."
        )
    return [any(way <= wanted for way in options) for options in ways]


def _parameter(fitted: FittedModel, name: str, hidden: set[tuple[str, str]]) -> dict[str, Any]:
    predictor = fitted.predictors[name]
    return {
        "design": predictor.design.without_levels([label for own, label in hidden if own == name]).to_dict(),
        "smooths": {smooth.label: _smooth(smooth) for smooth in predictor.smooths},
        "randoms": {term.label: _random(term) for term in predictor.randoms},
        "centre": predictor.whitening.centre,
        "whitening": predictor.whitening.matrix,
        "means": predictor.means,
        "penalties": {label: {"theta": p.theta, "edf": p.edf} for label, p in fitted.facts.penalties[name].items()},
        "dispersion": fitted.facts.dispersions[name],
    }


def _correlation(fit: CorrelationFit) -> dict[str, Any]:
    return record(fit, schema.CORRELATION, structure=str(fit.correlation), levels=fit.correlation.levels)


def _smooth(smooth: SmoothTerm) -> dict[str, Any]:
    built_in = type(smooth.term).__module__.startswith(f"{terms.__name__}.")
    curves = [record(curve, schema.CURVE) for curve in smooth.curves]
    return record(smooth, schema.SMOOTH_TERM, built_in=built_in, state=smooth.term.state(), curves=curves)


def _random(term: RandomTerm) -> dict[str, Any]:
    curve = term.curve() if isinstance(term, RandomCurves) else None
    return record(term, schema.RANDOM_TERM, lam=term.rule.lam, df=term.rule.df, curve=curve)


def _group(fitted: FittedModel, group: GroupEffects, with_levels: bool, with_data: bool) -> dict[str, Any]:
    """A level's `loadings` are its mean covariates, and its `common` says which other levels it met: both are data."""
    levels = kernels = cells = None
    if isinstance(group, LinkedEffects):
        kernels = {"shapes": group.shapes, "shape_slopes": group.shape_slopes}
        cells = {"series": group.series, "places": group.places, "information": group.information}
    if with_levels:
        name = next(iter(group.terms))[0]
        levels = {
            "labels": group.levels,
            "trained": next(len(term.levels) for _, term, own, _ in fitted.random_terms(name) if own is group),
            "values": group.values,
            "noise": group.noise if with_data else group.variances,
            "conditional": group.conditional,
            "loadings": group.loadings if with_data else group.average_loadings(),
            "common": group.common if with_data else None,
            "cells": cells,
        }
    left_out = group.left_out or (bool(group.levels) and not with_levels)
    return record(group, schema.GROUP, terms=list(group.terms), left_out=left_out, levels=levels, kernels=kernels)


def _data(fitted: FittedModel) -> dict[str, Any]:
    training = fitted.training
    return {
        "frame": pack_frame(training.data),
        "y": training.frame.y,
        "weights": training.observations.weights,
        "clusters": fitted.covariance_choice.clusters,
    }
