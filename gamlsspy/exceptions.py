"""Warning classes."""

from statsmodels.tools.sm_exceptions import CollinearityWarning, ConvergenceWarning


class LimitWarning(ConvergenceWarning):
    """A parameter has run to the end of its range. The fit is the limiting one, and usable."""


class NoMaximumWarning(ConvergenceWarning):
    """The data are separated, or the likelihood is unbounded, so that some estimates mean nothing."""


class UnboundedWarning(NoMaximumWarning):
    """The likelihood grows without end, so the deviance means nothing either."""


class WeakDataWarning(ConvergenceWarning):
    """The weak priors have materially moved a scale or shape, about which the data say little. The fit is usable."""


class TiesWarning(ConvergenceWarning):
    """Many responses share one value, as at a detection limit, and the family is continuous."""


class AliasedWarning(ConvergenceWarning, CollinearityWarning):
    """A column is a combination of earlier ones, and its coefficient is NaN."""


class StandardErrorWarning(ConvergenceWarning):
    """The standard errors asked for are far from the exact ones, or the fit is one for which none are valid."""


class LevelsLeftOutWarning(UserWarning):
    """The model was saved without its random levels, so it treats every level as new."""


_RECORDED = (LimitWarning, NoMaximumWarning, UnboundedWarning, WeakDataWarning, TiesWarning, AliasedWarning)
#: The classes that a fit can record, by name.
FIT_WARNINGS = {kind.__name__: kind for kind in (*_RECORDED, StandardErrorWarning)}
