"""The tolerances that several parts of the fitter share. One that a single file needs is at the top of that file.

A *gain* is a fall in the penalised deviance. One of 1 moves an estimate by a standard error, so these are free of the
data's units. A *length* is the root mean square change of a predictor, where 1 is one sd, or 1 on a log scale.
"""

#: The rounding error of a deviance, relative to its size: about fifty times the precision of a float.
ROUNDING = 1e-14
#: The gain at which Newton steps stop. The estimates are then within 1e-4 standard errors of the maximum.
TIGHT = 1e-8
#: The same where more cannot be had, as on the way to a limit or above the noise of an inner search: 0.003 of them.
LOOSE = 1e-5
#: The same over a cusp, or while the smoothing is being chosen: 0.01 of them.
COARSE = 1e-4
#: Two deviances this close are those of one maximum, and a point with this left to gain is 0.1 standard errors off.
SAME_MAXIMUM = 0.01
#: With under this left to gain for each observation, the quadratic model is near enough to be trusted.
NEAR = 0.05
#: Curvature under which a direction counts as flat: a unit move along it changes the deviance by less than this.
FLAT = 1e-7
#: The longest step on a log or logit scale. A factor of e^5 at once rarely overflows.
LONGEST_STEP = 5.0
#: The most halvings of a step, after which it is under 1e-12 of what it was, and the most steps of an inner search.
MAX_TRIES = 40
#: Smoothing has settled when no term's df moves by more than this, relative to the root of its df.
SETTLED = 2e-3
#: The range of lambda, relative to a term's greatest information: from no penalty, to a straight line.
LAMBDA_RANGE = (1e-13, 1e5)
#: Over this variance of the predictors that have no units, summed over rows, a maximum may really be a limit.
UNCERTAIN = 300
