"""The skew normal, skew exponential power and skew t types. Throughout, z = (y - mu) / sigma."""

import numpy as np
from scipy import special

from ...autodiff import is_traced
from ..core.base import Parameter
from ..kernels import Azzalini, Kernel, LogitBeta, Normal, SkewNormal, Spliced, Student, Subbotin, Symmetric
from ..kernels.warped import LocationScale, Parts, with_moments
from ..ranges import Interval
from ..special.smooth import LOG_2, abs_power, log1m_exp, log_rising
from ..special.tails import from_smaller, swap_where
from ..types import Array, Pair
from .common import CENTRE, LOCATION, SCALE, SD, positive, real
from .symmetric import HeavyTailed, SolvedByShape

_MODE = real("mu", "mode")
# The likelihood of Azzalini's types is flat to first order at nu = 0, and often peaks on both sides.
_SLANT = real("nu", "skewness", 0.5)
_OTHER_SLANTS = ({"nu": -0.5}, {"nu": 3.0}, {"nu": -3.0})
_STRETCH = positive("nu", "skewness: 1 is symmetric", 1.0)
_POWER = positive("tau", "power: 2 is normal", 2.0)
_DF = positive("tau", "degrees of freedom", 10.0)


def _two_piece(kernel: Symmetric, nu: Array) -> Spliced:
    return Spliced(kernel, kernel, 1.0 / nu, nu)


class SN1(SolvedByShape):
    """f(y) = 2 phi(z) Phi(nu z) / sigma.

    Mean: ``mu + sigma * nu * sqrt(2 / (pi * (1 + nu**2)))``
    SciPy: ``skewnorm(nu, mu, sigma)``
    """

    description = "Skew normal type 1"
    parameters = (LOCATION, SCALE, real("nu", "skewness", 1.0))
    restarts = ({"nu": -1.0},)

    def parts(self, mu: Array, sigma: Array, nu: Array) -> Parts:
        return mu, sigma, SkewNormal(nu)

    def log_tails(self, y: Array, **params: Array) -> Pair:
        return (self.traced_tails if is_traced(y, *params.values()) else super().log_tails)(y, **params)


class SN2(LocationScale):
    """f(y) is proportional to phi(nu z) below mu and to phi(z / nu) above it.

    Mean: ``mu + sigma * sqrt(2/pi) * (nu - 1/nu)``
    """

    description = "Skew normal type 2"
    parameters = (_MODE, SCALE, _STRETCH)

    def parts(self, mu: Array, sigma: Array, nu: Array) -> Parts:
        return mu, sigma, _two_piece(Normal(), nu)


class _AzzaliniType(SolvedByShape):
    """A symmetric density times a skewing function, which leaves the even moments as they were."""

    restarts = _OTHER_SLANTS

    def log_tails(self, y: Array, **params: Array) -> Pair:
        if is_traced(y, *params.values()):
            return self.traced_tails(y, **params)
        # The tails beyond z and -z sum to those of the symmetric density. So only the lighter is integrated, and
        # never across the kink at zero.
        mu, sigma, kernel = self.parts(**params)
        assert isinstance(kernel, Azzalini)
        z, nu = (y - mu) / sigma, params["nu"]
        unit = params | {"mu": np.zeros(z.shape), "sigma": np.ones(z.shape), "nu": -np.abs(nu)}
        light = self.integrator().log_above(np.abs(z), 1.0 / np.hypot(1.0, nu), unit)
        both = np.minimum(kernel.base.log_beyond(np.abs(z)) + LOG_2, 0.0)
        heavy = np.where(both == -np.inf, both, both + log1m_exp(np.minimum(light - both, -LOG_2)))
        beyond, opposite = swap_where((z > 0) == (nu > 0), (light, heavy))
        return from_smaller(*swap_where(z > 0, (beyond, np.logaddexp(log1m_exp(both), opposite))))

    def moments(self, **params: Array) -> Pair:
        mu, sigma, kernel = self.parts(**params)
        assert isinstance(kernel, Azzalini)
        shape = params | {"mu": np.zeros(mu.shape), "sigma": np.ones(mu.shape)}
        mean = self.integrator().moments(shape)[0] + kernel.base.moments()[0]
        return mu + sigma * mean, sigma**2 * (kernel.base.absolute_moment(2) - mean**2)


class SEP1(_AzzaliniType):
    """f(y) = 2 g(z) G(nu z) / sigma, where g is proportional to exp(-abs(z)^tau / tau) and G is its cdf."""

    description = "Skew exponential power type 1"
    parameters = (LOCATION, SCALE, _SLANT, _POWER)

    def parts(self, mu: Array, sigma: Array, nu: Array, tau: Array) -> Parts:
        base = Subbotin(tau, np.log(tau) / tau)
        return mu, sigma, Azzalini(base, lambda z: base.log_cdf(nu * z))

    def cusp_power(self, y: Array, mu: Array, sigma: Array, nu: Array, tau: Array) -> Array:
        return tau


class SEP2(SEP1):
    """f(y) = 2 g(z) Phi(nu sign(z) abs(z)^(tau/2) sqrt(2/tau)) / sigma, with g as in SEP1."""

    description = "Skew exponential power type 2"

    def parts(self, mu: Array, sigma: Array, nu: Array, tau: Array) -> Parts:
        def log_skew(z: Array) -> Array:
            signed_power = np.where(z == 0, z, np.sign(z) * abs_power(z, 0.5 * tau))
            return special.log_ndtr(nu * np.sqrt(2.0 / tau) * signed_power)

        return mu, sigma, Azzalini(Subbotin(tau, np.log(tau) / tau), log_skew)


class SEP(SEP2):
    """The same distribution as SEP2."""

    description = "Skew exponential power"


class SEP3(LocationScale):
    """f(y) is proportional to exp(-abs(nu z)^tau / 2) below mu and to exp(-abs(z / nu)^tau / 2) above it.

    Mean: ``mu + sigma * 2**(1/tau) * G(2/tau) / G(1/tau) * (nu - 1/nu)``
    """

    description = "Skew exponential power type 3"
    parameters = (_MODE, SCALE, _STRETCH, _POWER)

    def parts(self, mu: Array, sigma: Array, nu: Array, tau: Array) -> Parts:
        return mu, sigma, _two_piece(Subbotin(tau, LOG_2 / tau), nu)

    def cusp_power(self, y: Array, mu: Array, sigma: Array, nu: Array, tau: Array) -> Array:
        return tau


class SEP4(LocationScale):
    """f(y) is proportional to exp(-abs(z)^nu) below mu and to exp(-abs(z)^tau) above it.

    Mean: ``mu + sigma * (G(2/tau)/tau - G(2/nu)/nu) / (G(1 + 1/nu) + G(1 + 1/tau))``
    """

    description = "Skew exponential power type 4"
    parameters = (_MODE, SCALE, positive("nu", "power on the left", 2.0), positive("tau", "power on the right", 2.0))

    def parts(self, mu: Array, sigma: Array, nu: Array, tau: Array) -> Parts:
        return mu, sigma, Spliced(Subbotin(nu), Subbotin(tau))

    def cusp_power(self, y: Array, mu: Array, sigma: Array, nu: Array, tau: Array) -> Array:
        return np.where(y < mu, nu, tau)


class ST1(_AzzaliniType, HeavyTailed):
    """f(y) = 2 t(z; tau) T(nu z; tau) / sigma."""

    description = "Skew t type 1"
    parameters = (LOCATION, SCALE, _SLANT, _DF)
    limits = {("tau", "high"): "SN1"}

    def parts(self, mu: Array, sigma: Array, nu: Array, tau: Array) -> Parts:
        return mu, sigma, Azzalini(Student(tau), lambda z: Student(tau).log_cdf(nu * z))


class ST2(ST1):
    """f(y) = 2 t(z; tau) T(nu z sqrt((tau + 1) / (tau + z^2)); tau + 1) / sigma.

    Mean: ``mu + sigma * nu * sqrt(tau / (pi * (1 + nu**2))) * G((tau - 1)/2) / G(tau/2)`` if tau > 1
    """

    description = "Skew t type 2"

    def parts(self, mu: Array, sigma: Array, nu: Array, tau: Array) -> Parts:
        def log_skew(z: Array) -> Array:
            return Student(tau + 1.0).log_cdf(nu * z * np.sqrt((tau + 1.0) / (tau + z * z)))

        return mu, sigma, Azzalini(Student(tau), log_skew)

    def moments(self, **params: Array) -> Pair:
        mu, sigma, nu, base = params["mu"], params["sigma"], params["nu"], Student(params["tau"])
        mean = nu / np.hypot(1.0, nu) * base.absolute_moment(1) + base.moments()[0]
        return mu + sigma * mean, sigma**2 * (base.absolute_moment(2) - mean**2)


class ST3(HeavyTailed):
    """f(y) is proportional to t(nu z; tau) below mu and to t(z / nu; tau) above it.

    Mean: ``mu + sigma * (nu - 1/nu) * sqrt(tau/pi) * G((tau - 1)/2) / G(tau/2)`` if tau > 1
    """

    description = "Skew t type 3"
    parameters = (_MODE, SCALE, _STRETCH, _DF)
    limits = {("tau", "high"): "SN2"}

    def parts(self, mu: Array, sigma: Array, nu: Array, tau: Array) -> Parts:
        return mu, sigma, _two_piece(Student(tau), nu)


class ST3C(ST3):
    """The same distribution as ST3."""

    description = "Skew t type 3, under its second name"


class SST(HeavyTailed):
    """ST3, shifted and scaled to have mean mu and standard deviation sigma.

    Mean: ``mu``
    """

    description = "Standardised skew t"
    parameters = (CENTRE, SD, _STRETCH, Parameter("tau", "logshiftto2", Interval(2.0), "degrees of freedom", 10.0))
    limits = {("tau", "high"): "SN2"}

    def parts(self, mu: Array, sigma: Array, nu: Array, tau: Array) -> Parts:
        return with_moments(mu, sigma, _two_piece(Student(tau), nu))


class ST4(HeavyTailed):
    """f(y) is proportional to the shape of t(z; nu) below mu and to that of t(z; tau) above it."""

    description = "Skew t type 4"
    parameters = (
        _MODE,
        SCALE,
        positive("nu", "degrees of freedom on the left", 10.0),
        positive("tau", "degrees of freedom on the right", 10.0),
    )

    def parts(self, mu: Array, sigma: Array, nu: Array, tau: Array) -> Parts:
        return mu, sigma, Spliced(Student(nu), Student(tau))


class _JonesFaddy(Kernel):
    """sqrt(a + b) sinh(L / 2), where L is the log odds of a beta variable."""

    def __init__(self, a: Array, b: Array) -> None:
        self.beta, self.root = LogitBeta(a, b), np.sqrt(a + b)

    def log_density(self, x: Array) -> Array:
        return self.beta.log_density(2.0 * np.arcsinh(x / self.root)) + LOG_2 - np.log(np.hypot(x, self.root))

    def log_tails(self, x: Array) -> Pair:
        return self.beta.log_tails(2.0 * np.arcsinh(x / self.root))

    def quantile(self, below: Array, above: Array) -> Array:
        return self.root * np.sinh(0.5 * self.beta.quantile(below, above))

    def sample(self, rng: np.random.Generator, size: int) -> Array:
        return self.root * np.sinh(0.5 * self.beta.sample(rng, size))

    def moments(self) -> Pair:
        a, b = self.beta.a, self.beta.b
        ratio = np.exp(log_rising(-0.5, 1.0 / a) + log_rising(-0.5, 1.0 / b)) / np.sqrt(a * b)
        mean = 0.5 * self.root * (a - b) * ratio
        mean = np.where(a > 0.5, np.where(b > 0.5, mean, np.inf), np.where(b > 0.5, -np.inf, np.nan))
        square = 0.25 * (a + b) * ((a - b) ** 2 + a + b - 2.0) / ((a - 1.0) * (b - 1.0))
        return mean, np.where((a > 1.0) & (b > 1.0), square - mean * mean, np.inf)


class ST5(HeavyTailed):
    """Jones and Faddy's skew t, whose shapes a and b are (1 +- nu / sqrt(2 tau + nu^2)) / tau.

    SciPy: ``jf_skew_t((1 + nu/sqrt(2*tau + nu**2))/tau, (1 - nu/sqrt(2*tau + nu**2))/tau, mu, sigma)``
    """

    description = "Skew t type 5"
    parameters = (LOCATION, SCALE, real("nu", "skewness", 0.0), positive("tau", "heaviness of the tails", 0.2))

    def parts(self, mu: Array, sigma: Array, nu: Array, tau: Array) -> Parts:
        log_odds = 2.0 * np.arcsinh(nu / np.sqrt(2.0 * tau))
        return mu, sigma, _JonesFaddy(2.0 / tau * special.expit(log_odds), 2.0 / tau * special.expit(-log_odds))
