"""Every tolerance and limit of the fitter, with the reason for its value.

A *gain* is a fall in the penalised deviance. One of 1 moves an estimate by a standard error, so these are free of the
data's units. A *length* is the root mean square change of a predictor, where 1 is one sd, or 1 on a log scale.
"""

# RS.

#: R's rule for leaving one parameter, and its most steps there. With them a simple fit stops where R's does.
INNER_TOLERANCE, INNER_STEPS = 0.001, 50
#: A step that would gain less than this moves no estimate by a millionth of its standard error, so it is not taken.
NOTHING = 1e-12
#: A tall GLM takes its last step without a visit to the rows if that gains less than this: 0.003 standard errors.
UNCHECKED = 1e-5
#: RS is crawling when a cycle gains more than this share of what the one before gained. Newton steps are then quicker.
CRAWL = 0.3
#: A warm-up only has to reach the region where Newton steps work: it leaves a parameter at this gain an observation.
ROUGH = 0.05
#: It ends when a whole cycle gains under this an observation, or after this many cycles of this many steps each.
ROUGH_CYCLE, WARM_UP_CYCLES, WARM_UP_STEPS = 0.5, 8, 16
#: Where RS is cheap and converges fast it goes on to this gain, after which a Newton step has next to nothing to add.
FINE_CYCLE = 1e-3
#: The longest scoring step on a log or logit scale. A factor of e^5 at once rarely overflows.
LONGEST_SCORING_STEP = 5.0
#: A step is lengthened while it gains over this share of what a straight line would, by this factor each time.
NEARLY_LINEAR, LENGTHEN = 0.8, 4.0

# The line search.

#: After this many halvings a step is under 1e-12 of what it was.
HALVINGS = 40
#: A step that would gain less than this is not worth another pass over the rows.
NEGLIGIBLE_GAIN = 1e-7
#: The rounding error of a deviance, relative to its size: about fifty times the precision of a float.
ROUNDING = 1e-14

# Newton steps.

#: The gain at which they stop. The estimates are then within 1e-4 standard errors of the maximum.
TIGHT = 1e-8
#: The same while smoothing is being chosen, or a parameter creeps towards a limit: 1e-3 standard errors.
LOOSE = 1e-6
#: Over a cusp, steps that use squared scores stop here, as they cannot settle into it.
NEAR_CUSP = 1e-4
#: A fit has stopped making progress if this many steps together gain less than this.
STALL_STEPS, STALL_GAIN = 12, 1e-5
#: A point with less than this left to gain is kept in reserve, in case later steps only stir up rounding noise.
CALM = 1e-4
#: Two points count as equally good if their deviances agree to the three decimals that are printed.
SAME_DEVIANCE = 1e-3
#: Far more steps than any fit that converges has needed.
MAX_STEPS = 400
#: The same while smoothing is being chosen. A fit that needs more is on a ridge, and is better restrained.
MAX_TUNED_STEPS = 100
#: The longest step in the predictors that have no units, however far the trust region has grown.
LONGEST_NEWTON_STEP = 10.0
#: The same for a step that has no trust region, as when many outcomes are fitted at once.
LONGEST_UNTRUSTED_STEP = 1.5
#: The trust region shrinks if a step gains under the first share of its forecast, and grows if over the second.
POOR_FORECAST, GOOD_FORECAST = 0.25, 0.7
#: A forecast gain under this is rounding in the quadratic model itself.
NO_FORECAST = 1e-11
#: A step is not tried if its forecast gain is under this share of the gain at which the climb would stop.
WORTH_TRYING = 0.01
#: Curvature under which a direction counts as flat: a unit move along it changes the deviance by less than this.
FLAT = 1e-7
#: Far along the way to a limit, rounding in the derivatives can make a flat direction seem to curve up by this much.
NOISY_FLAT = 3e-6
#: A constraint is touching if its slack is under this length.
TOUCHING = 1e-8

# Smoothing.

#: Smoothing has settled when no term's df moves by more than this, relative to the root of its df.
SETTLED = 2e-3
#: A fit that ends for another reason counts as settled within this, which does not show in a printed df.
NEARLY_SETTLED = 2e-2
#: A step is taken on the quadratic model alone if it gains under this an observation, and no row's predictor has then
#: moved further than this length since the last pass. The deviance is then right to ten digits, and the curvature to
#: three, which is as well as the smoothing is settled.
EXTRAPOLATED_GAIN, GREATEST_DRIFT = 1e-7, 3e-3
#: After RS alone, one more update may move the df this far: R's own rule stops that early.
SETTLED_AS_IN_R = 0.5
#: By role, how smooth terms start. Shape is hard to estimate, and can run wild before the rest settles.
STIFFNESS = {"location": 0.3, "scale": 1.0, "shape": 10.0, "probability": 10.0}
#: By role, the most that log lambda may fall in one update, for the same reason.
GREATEST_FALL = {"location": 6.0, "scale": 4.0, "shape": 1.5, "probability": 1.5}
#: A curve with fewer df than this does nothing yet. In a location or scale the fall of lambda to there is not counted.
NO_CURVE = 0.2
#: A climb has strayed if its deviance is this far above that of its best point, beyond the price of the df given up.
STRAYED = 20.0
#: That price. Marginal likelihood gives up a df for about 4 in deviance, and seldom for more than this.
DEAREST_DF = 10.0
#: The most that log lambda may rise in one update after the first return to the best point, the second, and the last.
REACHES = (0.7, 0.2, 0.0)
#: After this many updates a lambda may only rise, so that it must settle.
PATIENCE = 40
#: The range of lambda, relative to a term's greatest information: from no penalty, to a straight line.
LAMBDA_RANGE = (1e-13, 1e5)
#: The least dispersion that smoothing allows for, so that a few rows fitted exactly cannot ask for ever less of it.
LEAST_DISPERSION = 0.25
#: The least share of the observations that counts as left over by a term, which keeps corrections for df finite.
LEAST_RESIDUAL_SHARE = 0.05

# Telling a maximum from a limit.

#: Over this variance of the predictors, summed over rows, a maximum may really be a limit.
UNCERTAIN = 300
#: At an ordinary maximum the last step vanishes with the gain. On the way to a limit it stays near 1, so over this.
STILL_RUNNING = 0.05
#: Under this no coefficient's last step leaves any doubt, so the batch fitter need not look at the rows.
VANISHED = 1e-3
#: A predictor on a log or logit scale has gone far if it has moved this much from its start: a factor of 3,000.
FAR = 8
#: A scale has collapsed if its log has moved this much, and the log-density there has risen by the second figure.
COLLAPSED, SPIKE = 10, 4
#: Before a limit is accepted, each shape is started again this much lower. In simulations of ten families, a grid of
#: other starts found no maximum that this one missed.
OTHER_SHAPE = 2.0
#: For a continuous response that is done on at most this many rows. The gains seen were under 0.5 at 150.
SMALL_SAMPLE = 500
#: A coefficient is undetermined if its variance, as a squared length, is over this.
UNDETERMINED = 1e5

# The marginal likelihood.

#: Nodes for each effect, by the effects a level: (up to this many rows a level, nodes). With more rows Laplace's
#: approximation is good. With these, a binary response's slope is within 1% of that from a hundred nodes.
NODES = {1: ((3, 15), (10, 9), (40, 5)), 2: ((3, 9), (10, 7), (30, 4)), 3: ((10, 5), (20, 3)), 4: ((20, 3),)}
#: The most nodes times rows, which one pass visits in a few seconds. Beyond it Laplace's approximation is used.
NODE_BUDGET = 3e7
#: From this many rows a level, log|H + S| bends too little to change a standard error by 1%.
LARGE_LEVEL = 40
#: The most Newton steps to the most likely effects. Two or three are usual.
MODE_STEPS = 40
#: The least variance of an effect, as a share of its sampling variance. It keeps the precision finite, moves the
#: deviance by under 1e-6 a level, and leaves ten digits in the gradient.
LEAST_VARIANCE = 1e-6
#: The least sd that an effect starts with, as a share of its sampling error: far enough from the saddle at zero.
LEAST_START = 0.5
#: The gain at which the steps stop: 0.003 standard errors, above the noise of finding the effects first.
MARGINAL_GAIN = 1e-5
#: Where levels' modes can jump, or stick to cusps, the marginal likelihood is rough on a fine scale. A point counts as
#: its maximum with up to this left to gain, which is 0.1 standard errors.
ROUGH_SURFACE = 0.01
#: Gradients are differenced over this many standard errors, but no further than this on a log scale. Over cusps both
#: are this many times longer.
PROBE, LONGEST_PROBE, CUSP_PROBE = 0.01, 0.003, 10.0
#: The most fixed coefficients that are each given a difference; beyond it only the intercepts are.
MOST_PROBES = 20
#: The information is measured afresh when it misses a step's change of gradient by more than this share.
POOR_SECANT = 0.3
#: A measured information stands over this distance on a log scale, in which a standard error changes by about 1%.
SAME_CURVATURE = 0.01
#: How often a fit may go on after the measured information shows more to gain, or after matching a term's given df.
REMEASUREMENTS, DF_ROUNDS = 4, 8
#: Under this information, a direction of the variance parameters is flat: its standard error is a factor of e^30.
FLAT_VARIANCE = 1e-3
#: The correction for few levels may take away this share of the information at most, so five times the variance.
GREATEST_CORRECTION = 0.8
#: It is not made for counts with up to this many rows a level, which are far from the normal model it rests on.
FEW_COUNTS = 10
#: A variance is undetermined if the fixed terms leave under this share of its columns, which is rounding.
CONFOUNDED = 1e-7
