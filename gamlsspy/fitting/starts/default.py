"""Coefficients to start from."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import special

from ...families import Family
from ...likelihood import Likelihood, Observations, eta_bounds
from ...linalg import Penalty, factorise
from ...linalg.constrained import maximise


def default_etas(family: Family, free: tuple[int, ...], observations: Observations) -> dict[int, float]:
    """The family's start values on the predictor scale, moved inside the range of a link that cannot reach them."""
    y, values = observations.y, observations.start_values(family)
    etas = {}
    for k, (name, (low, high)) in enumerate(zip(family.parameter_names, eta_bounds(family))):
        if k in free:
            link, value = family.links[name], np.float64(values[name])
            if not low < (eta := link.link(value)) < high:
                others = link.link(link.range.low + (abs(value) or y.std())), 0.0, 0.5
                eta = next((eta for eta in others if low < eta < high), 1.0)
            etas[k] = float(eta)
    return etas


def mean_offset(likelihood: Likelihood, k: int) -> float:
    """What an offset adds to a typical predictor. Under a log link it is the mean exposure that counts."""
    offset, family = likelihood.predictors[k].offset, likelihood.family
    if not isinstance(offset, np.ndarray):
        return offset
    if likelihood.roles[k] == "location" and family.links[family.parameter_names[k]].name == "log":
        return float(special.logsumexp(offset) - np.log(np.size(offset)))
    return float(np.mean(offset))


def from_the_response(likelihood: Likelihood, origin: np.ndarray) -> np.ndarray:
    """A start in which mu is a regression of the response on the link scale: slower, but safe under a huge trend."""
    family, trials = likelihood.family, likelihood.observations.row_data.get("bd")
    y = likelihood.observations.y + 0.5 * (family.kind == "discrete")
    eta = family.links[family.parameter_names[0]].link(y if trials is None else y / (trials + 1))
    usable = np.isfinite(eta)
    return project(likelihood, origin, {0: np.where(usable, eta, np.median(eta[usable]))}) if usable.any() else origin


def project(likelihood: Likelihood, coefs: np.ndarray, etas: Mapping[int, Any]) -> np.ndarray:
    """A copy of `coefs` in which each parameter of `etas` comes as near to that predictor as its columns allow."""
    coefs, layout = coefs.copy(), likelihood.layout
    for k, eta in etas.items():
        predictor, own = likelihood.predictors[k], layout.owned[k]
        coefs[own] = 0.0
        if predictor.intercept and (isinstance(eta, float) or np.ndim(eta) == 0):
            coefs[layout.columns[k].start] = eta - mean_offset(likelihood, k)
            continue
        point = likelihood.regression(k, np.broadcast_to(eta - predictor.offset, len(likelihood.observations)))
        # A trace of a penalty settles what the penalised columns share with the others.
        diagonal = point.hessian.diagonal()
        shift = 1e-12 * diagonal
        for _, where in point.layout.precisions.values():
            shift[where] = 1e-6 * diagonal[where].mean() + 1e-300
        factor = factorise(point.hessian, Penalty(shift))
        if factor is not None and point.layout.constraints:
            rows = np.concatenate(list(point.layout.constraints.values()))
            coefs[own] = maximise(factor, point.gradient, rows, np.zeros(len(rows)))[0]
        elif factor is not None:
            coefs[own] = factor.solve(point.gradient)
    return coefs


def starting_point(
    likelihood: Likelihood, given: Mapping[int, Any], first: tuple[int, ...] = ()
) -> tuple[np.ndarray, np.ndarray]:
    """The default start, and the start that takes `given` predictors as far as the likelihood stays finite.

    The pass that checks it also prepares a scoring step in the parameter that will be moved `first`.
    """
    etas = default_etas(likelihood.family, likelihood.free, likelihood.observations)
    default = project(likelihood, np.zeros(likelihood.layout.size), etas)
    wanted = project(likelihood, default, given) if given else default
    if first and math.isfinite(likelihood.evaluate(wanted, first, "scoring").deviance):
        return default, wanted
    for share in (1.0, 0.5, 0.1, 0.0) if given else (1.0,):
        if math.isfinite(likelihood.deviance(coefs := default + share * (wanted - default))):
            return default, coefs
    # An offset can push some rows out of the parameter space: lift the predictor until its lowest row is inside.
    lifted = {k: eta + mean_offset(likelihood, k) - np.min(likelihood.predictors[k].offset) for k, eta in etas.items()}
    if np.isfinite(likelihood.deviance(coefs := project(likelihood, default, lifted))):
        return coefs, coefs
    row = int(np.argmin(np.isfinite(likelihood.by_row(wanted)[0])))
    raise ValueError(
        f"{likelihood.family.name} gives the response {likelihood.observations.y[row]:g} no density at the start "
        "values. Check the fixed parameters, links and offsets, or pass start_from."
    )
