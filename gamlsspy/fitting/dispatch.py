"""Which search suits a likelihood: the ordinary one, that of a mixture, or one that starts from a sample of rows."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..design import Thetas
from ..families import Truncated
from ..families.derived.mixtures import mixture_of
from ..likelihood import Likelihood
from . import joint, mixtures, rules
from .control import Control, Optimum
from .smoothing import PenaltyTuner

#: A pilot fit takes one row in this many, and at least so many rows, in all and for each coefficient. Its error is
#: then small enough for two or three Newton steps to remove.
_PILOT_SHARE, _PILOT_ROWS, _PILOT_ROWS_EACH = 25, 1000, 40
#: It is worth making only if it leaves out most of the rows.
_LEAST_SAVING = 8
#: Without tail probabilities, the fixed cost of one more fit is repaid from this many rows.
_MANY_ROWS = 50_000


def search(likelihood: Likelihood, control: Control, start: Mapping[int, Any], thetas: Thetas) -> Optimum:
    """The maximum of the penalised likelihood. The arguments are those of `joint.search`."""
    if mixture_of(likelihood.family):
        return mixtures.search(likelihood, control, start, thetas)
    if not start and _suits_pilot(likelihood, control) and (found := _from_pilot(likelihood, control)):
        return found
    return joint.search(likelihood, control, start, thetas)


def _pilot_size(likelihood: Likelihood) -> int:
    return max(len(likelihood.observations) // _PILOT_SHARE, _PILOT_ROWS, _PILOT_ROWS_EACH * likelihood.layout.size)


def _suits_pilot(likelihood: Likelihood, control: Control) -> bool:
    """Whether the first steps are best taken on a sample of the rows.

    That is so sooner with tail probabilities, which are dear, and of which the start values know nothing. Where RS runs
    to the end it is quick, and is left to stop where R does.
    """
    count, family = len(likelihood.observations), likelihood.family
    has_tails = likelihood.observations.censoring_inputs or isinstance(family, Truncated)
    if count < (0 if has_tails else _MANY_ROWS) or count < _LEAST_SAVING * _pilot_size(likelihood):
        return False
    follows_r = rules.runs_rs_to_the_end(likelihood) and not has_tails
    return control.method == "auto" and not (control.report or likelihood.smoothed or family.restarts or follows_r)


def _from_pilot(likelihood: Likelihood, control: Control) -> Optimum | None:
    """A maximum reached from a fit to a sample of the rows; None if anything is in doubt."""
    count, size = len(likelihood.observations), _pilot_size(likelihood)
    sample = mixtures.on_rows(likelihood, np.sort(np.random.default_rng(0).integers(count, size=size)))
    pilot = joint.search(sample, control, {}, {})
    if pilot.troubles:
        return None
    try:
        found = joint.climb_from(PenaltyTuner(likelihood), control, pilot.coefs)
    except ValueError:  # a row outside the sample has no density there
        return None
    return None if found.troubles else found
