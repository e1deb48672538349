"""When RS suits a model, and when it stops.

Each takes a number for one fit, or an array for many, so the ordinary fitter and the batch fitter cannot disagree.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ...likelihood import Likelihood
from .. import tolerances as tol
from ..control import Control

#: A scale is near its level when its mean score is under this. Plain scoring then misses the level by under 0.3%,
#: and takes the steps that R takes, so that R's printed digits survive.
_NEAR_LEVEL = 0.1
#: R's rule for leaving one parameter, and its most steps there. With them a simple fit stops where R's does.
INNER_TOLERANCE, INNER_STEPS = 0.001, 50
#: A step that would gain less than this moves no estimate by a millionth of its standard error, so it is not taken.
NOTHING = 1e-12
#: RS is crawling when a cycle gains more than this share of what the one before gained. Newton steps are then quicker.
CRAWL = 0.3
#: A warm-up only has to reach the region where Newton steps work, which takes at most this many cycles.
WARM_UP_CYCLES = 8


def suits_rs(likelihood: Likelihood) -> bool:
    """RS needs few cycles given true information for at most two parameters."""
    stated = likelihood.derivatives.stated
    return len(stated) <= 2 and all(stated[k] for k in likelihood.free)


def runs_rs_to_the_end(likelihood: Likelihood) -> bool:
    """Without a penalty it then stops where R's does."""
    return suits_rs(likelihood) and not likelihood.layout.precisions


def is_tall_glm(likelihood: Likelihood, control: Control) -> bool:
    """Whether a pass is dear, and one cycle of RS can reach the top because a constant scale does not move the mean."""
    is_glm = likelihood.derivatives.is_glm and all(likelihood.scalar[1:]) and runs_rs_to_the_end(likelihood)
    return is_glm and likelihood.is_tall and control.method == "auto"


def warmed_parameters(likelihood: Likelihood) -> tuple[int, ...]:
    """The parameters that a warm-up visits: location and scale."""
    return tuple(k for k in likelihood.free if not likelihood.is_shape(k)) or likelihood.free[:1]


def is_least_squares(likelihood: Likelihood, k: int) -> bool:
    """Whether one scoring step finds the best coefficients of parameter k, as it does for a normal mean."""
    derivatives = likelihood.derivatives
    return k not in likelihood.smoothed and k not in likelihood.bounds and derivatives.is_least_squares[k]


def is_log_scale(likelihood: Likelihood, k: int) -> bool:
    """Whether parameter k is a continuous response's spread, with a log link, an intercept and known information."""
    family = likelihood.family
    return (
        likelihood.roles[k] == "scale"
        and family.kind == "continuous"
        and likelihood.derivatives.stated[k]
        and likelihood.predictors[k].intercept
        and not likelihood.layout.constraints
        and family.links[family.parameter_names[k]].name == "log"
    )


def rescaled(step: np.ndarray, mean: Any) -> np.ndarray:
    """A scoring step for a log scale, corrected for how far off its level is. Many fits have a column each.

    A normal row's score is z^2 - 1, so the mean score m is over -1, and scoring lowers log sigma by at most a half
    however large sigma is. The best level is log(1 + m) / m times as far, and the true curvature is 1 + m times the
    expected. Other families are near enough to that, and the line search guards the rest.
    """
    mean = mean * ((mean + 1 > 1e4 * tol.ROUNDING) & (abs(mean) >= _NEAR_LEVEL)) + np.finfo(float).tiny
    found = step / (1 + mean)
    found[0] = step[0] * (np.log1p(mean) / mean)
    return found


def rs_goes_on(fall: Any, last_fall: Any, control: Control) -> Any:
    """Whether another RS cycle follows one that lowered the deviance by `fall`."""
    crawling = (abs(fall) > CRAWL * last_fall) & (control.method == "auto")
    return (abs(fall) >= control.c_crit) & (crawling ^ True)


def needs_newton(gain: Any, uncertainty: Any, control: Control) -> Any:
    """Whether the point where RS stopped must be climbed from: it is short of the top, or may be on a slope to a limit.

    `uncertainty` is the variance of the predictors that have no units, summed over rows.
    """
    return (gain >= control.c_crit) | (uncertainty > tol.UNCERTAIN)
