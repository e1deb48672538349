"""Counts with more or fewer zeros than another family gives."""

from collections.abc import Mapping

from ..core.atoms import ZeroAdjusted, ZeroInflated
from ..core.base import Parameter
from ..core.composition import Reparameterised
from ..ranges import Interval
from ..types import Array, Columns
from .binomial import BB, BI
from .common import MEAN
from .counts import NBF, NBI, PO
from .heavy_counts import BNB, LG, ZIPF
from .mixed_poisson import PIG, SICHEL


class ZIP(ZeroInflated):
    """An extra zero with probability sigma, and otherwise PO.

    Mean: ``(1 - sigma) * mu``
    """

    description = "Zero-inflated Poisson"
    base = PO()
    limits = {("sigma", "low"): "PO"}


class ZIP2(Reparameterised):
    """An extra zero with probability sigma, and otherwise Poisson with mean mu / (1 - sigma).

    Mean: ``mu``
    """

    description = "Zero-inflated Poisson, by its mean"
    parameters = (
        MEAN,
        Parameter("sigma", "logit", Interval(0.0, 1.0, True), "probability of an extra zero", role="probability"),
    )
    base = ZIP()
    limits = {("sigma", "low"): "PO"}

    def translate(self, mu: Array, sigma: Array) -> Columns:
        return {"mu": mu / (1.0 - sigma), "sigma": sigma}

    def estimate(self, y: Array, weights: Array) -> Mapping[str, float]:
        values = self.base.estimate(y, weights)
        return {"mu": values["mu"] * (1.0 - values["sigma"]), "sigma": values["sigma"]}


class ZINBI(ZeroInflated):
    """An extra zero with probability nu, and otherwise NBI.

    Mean: ``(1 - nu) * mu``
    """

    description = "Zero-inflated negative binomial type I"
    base = NBI()
    limits = {("sigma", "low"): "ZIP", ("nu", "low"): "NBI"}


class ZINBF(ZeroInflated):
    """An extra zero with probability tau, and otherwise NBF.

    Mean: ``(1 - tau) * mu``
    """

    description = "Zero-inflated NBF"
    base = NBF()
    limits = {("sigma", "low"): "ZIP", ("tau", "low"): "NBF"}


class ZIPIG(ZeroInflated):
    """An extra zero with probability nu, and otherwise PIG.

    Mean: ``(1 - nu) * mu``
    """

    description = "Zero-inflated Poisson-inverse Gaussian"
    base = PIG()
    limits = {("sigma", "low"): "ZIP", ("nu", "low"): "PIG"}


class ZISICHEL(ZeroInflated):
    """An extra zero with probability tau, and otherwise SICHEL.

    Mean: ``(1 - tau) * mu``
    """

    description = "Zero-inflated Sichel"
    base = SICHEL()

    limits = {("sigma", "low"): "ZIP", ("sigma", "high"): "ZINBI", ("tau", "low"): "SICHEL"}


class ZIBNB(ZeroInflated):
    """An extra zero with probability tau, and otherwise BNB.

    Mean: ``(1 - tau) * mu``
    """

    description = "Zero-inflated beta negative binomial"
    base = BNB()
    limits = {("sigma", "low"): "ZINBI", ("tau", "low"): "BNB"}


class ZIBI(ZeroInflated):
    """An extra zero with probability sigma, and otherwise BI.

    Mean: ``(1 - sigma) * bd * mu``
    """

    description = "Zero-inflated binomial"
    base = BI()
    limits = {("sigma", "low"): "BI"}


class ZIBB(ZeroInflated):
    """An extra zero with probability nu, and otherwise BB.

    Mean: ``(1 - nu) * bd * mu``
    """

    description = "Zero-inflated beta binomial"
    base = BB()
    limits = {("sigma", "low"): "ZIBI", ("nu", "low"): "BB"}


class ZAP(ZeroAdjusted):
    """Zero with probability sigma, and otherwise PO given that it is positive.

    Mean: that of PO times (1 - sigma) / (1 - its P(0))
    """

    description = "Zero-adjusted Poisson"
    base = PO()


class ZANBI(ZeroAdjusted):
    """Zero with probability nu, and otherwise NBI given that it is positive.

    Mean: that of NBI times (1 - nu) / (1 - its P(0))
    """

    description = "Zero-adjusted negative binomial type I"
    base = NBI()
    limits = {("sigma", "low"): "ZAP", ("sigma", "high"): "ZALG"}


class ZAPIG(ZeroAdjusted):
    """Zero with probability nu, and otherwise PIG given that it is positive.

    Mean: that of PIG times (1 - nu) / (1 - its P(0))
    """

    description = "Zero-adjusted Poisson-inverse Gaussian"
    base = PIG()
    limits = {("sigma", "low"): "ZAP"}


class ZASICHEL(ZeroAdjusted):
    """Zero with probability tau, and otherwise SICHEL given that it is positive.

    Mean: that of SICHEL times (1 - tau) / (1 - its P(0))
    """

    description = "Zero-adjusted Sichel"
    base = SICHEL()

    limits = {("sigma", "low"): "ZAP", ("sigma", "high"): "ZANBI"}


class ZABNB(ZeroAdjusted):
    """Zero with probability tau, and otherwise BNB given that it is positive.

    Mean: that of BNB times (1 - tau) / (1 - its P(0))
    """

    description = "Zero-adjusted beta negative binomial"
    base = BNB()
    limits = {("sigma", "low"): "ZANBI"}


class ZABI(ZeroAdjusted):
    """Zero with probability sigma, and otherwise BI given that it is positive.

    Mean: that of BI times (1 - sigma) / (1 - its P(0))
    """

    description = "Zero-adjusted binomial"
    base = BI()


class ZABB(ZeroAdjusted):
    """Zero with probability nu, and otherwise BB given that it is positive.

    Mean: that of BB times (1 - nu) / (1 - its P(0))
    """

    description = "Zero-adjusted beta binomial"
    base = BB()
    limits = {("sigma", "low"): "ZABI"}


class ZALG(ZeroAdjusted):
    """Zero with probability sigma, and otherwise LG.

    Mean: that of LG times 1 - sigma
    """

    description = "Zero-adjusted logarithmic"
    base = LG()
    limits = {("sigma", "low"): "LG"}


class ZAZIPF(ZeroAdjusted):
    """Zero with probability sigma, and otherwise ZIPF.

    Mean: that of ZIPF times 1 - sigma
    """

    description = "Zero-adjusted Zipf"
    base = ZIPF()
    limits = {("sigma", "low"): "ZIPF"}
