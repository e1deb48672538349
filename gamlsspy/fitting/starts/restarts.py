"""Further starts, for a family with several maxima or a fit in trouble; and the choice between the fits."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ...likelihood import Likelihood
from ..control import Optimum
from .default import from_the_response, project

#: Before a limit is accepted, each shape is started again this much lower, for counts and on up to so many rows.
#: ``python -m validation.starts`` shows what other values would find.
OTHER_SHAPE, SMALL_SAMPLE = 2.0, 500


def best_of(best: Optimum, rival: Optimum, margin: float) -> Optimum:
    """The best fit so far, unless a rival beats it by the margin, or is as good and has the certificate."""
    lead = (best.score + best.prior_cost) - (rival.score + rival.prior_cost)
    if not lead > (-margin if rival.certified and not best.certified else margin):
        return best
    best.path.add("Newton", rival.deviance)
    return replace(rival, path=best.path)


def other_starts(likelihood: Likelihood, origin: np.ndarray, best: Optimum, was_given: bool) -> list[np.ndarray]:
    """The starts worth trying after one has led to `best`. An ordinary fit of an ordinary family has none."""
    family = likelihood.family
    starts = [origin] if was_given and (best.troubles or family.restarts) else []
    # A flexible fit that stalls among cusps is near the top already, and would do the same again.
    among_cusps = likelihood.derivatives.has_cusp and likelihood.smoothed
    lost = any(not among_cusps if t.kind == "stalled" else t.parameter == 0 for t in best.troubles)
    if 0 in likelihood.free and lost:
        starts.append(from_the_response(likelihood, origin))
    for values in family.restarts:
        etas = {
            k: family.links[name].link(np.float64(values[name]))
            for k, name in enumerate(family.parameter_names)
            if name in values and k in likelihood.free
        }
        if etas:
            starts.append(project(likelihood, origin, etas))
    if best.certified and any(t.kind == "limit" and likelihood.roles[t.parameter] != "location" for t in best.troubles):
        starts += _away_from_a_limit(likelihood, origin)
    return [coefs for coefs in starts if np.isfinite(likelihood.deviance(coefs))]


def _away_from_a_limit(likelihood: Likelihood, origin: np.ndarray) -> list[np.ndarray]:
    """Starts with one shape much lower, which is a heavier tail in most families. A higher maximum may lie there.

    Count families can have two maxima on any number of rows. Others have them by chance, in small samples.
    """
    counts = likelihood.family.kind == "discrete"
    if not counts and (likelihood.smoothed or likelihood.observations.total_weight > SMALL_SAMPLE):
        return []
    shapes = [k for k in likelihood.free if likelihood.roles[k] == "shape" and (counts or likelihood.unitless[k])]
    return [project(likelihood, origin, {k: np.mean(likelihood.eta(k, origin)) - OTHER_SHAPE}) for k in shapes]
