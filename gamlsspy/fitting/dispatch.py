"""Which search suits a likelihood: the ordinary one, that of a mixture, or one that starts from a sample of rows."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..design import Thetas
from ..families import Truncated
from ..families.mixtures import mixture_of
from ..likelihood import Likelihood
from . import joint, mixtures
from .control import Control, Optimum
from .smoothing import PenaltyTuner

#: A pilot fit takes one row in this many, and at least so many rows, in all and for each coefficient. Its error is
#: then small enough for two or three Newton steps to remove.
_PILOT_SHARE, _PILOT_ROWS, _PILOT_ROWS_EACH = 25, 1000, 40
#: It is worth making only if it leaves out most of the rows.
_LEAST_SAVING = 8


def search(likelihood: Likelihood, control: Control, start: Mapping[int, Any], thetas: Thetas) -> Optimum:
    """The maximum of the penalised likelihood. The arguments are those of `joint.search`."""
    if mixture_of(likelihood.family):
        return mixtures.search(likelihood, control, start, thetas)
    has_tails = likelihood.observations.censoring_inputs or isinstance(likelihood.family, Truncated)
    if has_tails and not start and (found := _from_pilot(likelihood, control)):
        return found
    return joint.search(likelihood, control, start, thetas)


def _from_pilot(likelihood: Likelihood, control: Control) -> Optimum | None:
    """A maximum reached from a fit to a sample of the rows; None if there are few rows, or anything is in doubt.

    Tail probabilities are dear, and the start values know nothing of censoring, so the first steps are best taken
    on few rows.
    """
    count = len(likelihood.observations)
    size = max(count // _PILOT_SHARE, _PILOT_ROWS, _PILOT_ROWS_EACH * likelihood.layout.size)
    plain = control.method == "auto" and not (control.report or likelihood.smoothed or likelihood.family.restarts)
    if not plain or count < _LEAST_SAVING * size:
        return None
    sample = mixtures.on_rows(likelihood, np.sort(np.random.default_rng(0).integers(count, size=size)))
    pilot = joint.search(sample, control, {}, {})
    if pilot.troubles:
        return None
    try:
        found = joint.climb_from(PenaltyTuner(likelihood), control, pilot.coefs)
    except ValueError:  # a row outside the sample has no density there
        return None
    return None if found.troubles else found
