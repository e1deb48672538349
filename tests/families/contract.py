"""What every family must satisfy, judged by SciPy's quadrature, plain sums and extrapolated differences."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from scipy.integrate import tanhsinh

from gamlsspy.autodiff import derivatives

LEVELS = np.array([1e-4, 0.03, 0.2, 0.45, 0.7, 0.93, 0.999])


def atoms(family):
    return np.array(family.atoms)


def knots(dist):
    """Points across the support, among them its ends and every kink of the density."""
    params = dist.params
    kinks = [*dist.family.atoms, *(value for name, value in params.items() if name.startswith("mu"))]
    if dist.family.name == "NET":
        kinks += [params["mu"] + sign * params["sigma"] * params[name] for sign in (-1, 1) for name in ("nu", "tau")]
    if dist.family.name == "SST":  # its halves join where the density peaks
        kinks = [dist.ppf(1 / (1 + params["nu"] ** 2))]
    points = np.unique(np.concatenate([dist.ppf([0, *LEVELS, 1]), kinks]))
    points = points[(points >= dist.ppf(0)) & (points <= dist.ppf(1))]
    return points[~np.isclose(points, np.roll(points, 1), rtol=1e-15, atol=0)]


def integrals(dist, weight, points):
    """The integral of weight(y) pdf(y) between successive points."""

    def integrand(y):
        density = np.where(np.isin(y, atoms(dist.family)), 0.0, dist.pdf(y))
        with np.errstate(all="ignore"):
            return np.where(density > 0, weight(y) * density, 0.0)

    return tanhsinh(integrand, points[:-1], points[1:], rtol=1e-11, minlevel=4, maxlevel=7).integral


def expectation(dist, weight):
    if dist.family.kind == "discrete":
        y = np.arange(dist.family.support.low, dist.isf(1e-18) + 1)
        return np.sum(weight(y) * dist.pdf(y))
    y = atoms(dist.family)
    return integrals(dist, weight, knots(dist)).sum() + np.sum(weight(y) * dist.pdf(y))


def density_accumulates_to_cdf(dist):
    if dist.family.kind == "discrete":
        y = np.arange(dist.family.support.low, min(dist.ppf(0.9999), 1500) + 1)
        some = np.unique(np.linspace(0, len(y) - 1, 25).astype(int))
        assert_allclose(dist.cdf(y[some]), np.cumsum(dist.pdf(y))[some], rtol=1e-9, atol=1e-300)
        return
    y = knots(dist)
    jumps = np.where(np.isin(y[1:], atoms(dist.family)), dist.pdf(y[1:]), 0.0)
    assert_allclose(np.diff(dist.cdf(y)) - jumps, integrals(dist, np.ones_like, y), rtol=1e-7, atol=1e-9)
    assert dist.cdf(y[-1]) == 1


def tails_are_complementary(dist):
    y = dist.ppf(LEVELS)
    assert_allclose(dist.cdf(y) + dist.sf(y), 1, rtol=1e-14)
    assert_allclose(np.exp([dist.logcdf(y), dist.logsf(y), dist.logpdf(y)]), [dist.cdf(y), dist.sf(y), dist.pdf(y)])


def quantiles_invert_the_tails(dist):
    q = np.array([1e-30, 1e-9, *LEVELS[:4]])
    for inverse, tail, outward in ((dist.ppf, dist.cdf, -1), (dist.isf, dist.sf, 1)):
        y = inverse(q)
        # q lies between the tail probabilities at the neighbours of y, which are a few roundings away.
        gap = np.maximum(1e-12 * np.abs(y), dist.family.kind == "discrete") + 1e-300
        assert np.all(tail(y + outward * gap) <= q * (1 + 1e-8))
        assert np.all(tail(y - outward * gap) >= q * (1 - 1e-8))
    if dist.family.kind == "discrete":
        y = dist.ppf(LEVELS)
        assert_array_equal(dist.ppf(dist.cdf(y)), y)
        assert_array_equal(dist.isf(dist.sf(y)), y)


def far_tails_follow_the_density(dist):
    """Far out on each side, and past underflow, the tail changes by the integral of the density."""
    centre = dist.median()
    if dist.family.kind == "discrete":
        y = np.minimum(dist.isf(1e-4) * np.array([2.0, 40.0]) + 2, dist.ppf(1))
        y = np.minimum(y, 1e5)
        assert np.all(np.isfinite(dist.logsf(y - 1)))
        assert_allclose(dist.logsf(y - 1), np.logaddexp(dist.logsf(y), dist.logpdf(y)), rtol=1e-9)
        return
    for inverse, log_tail, end in ((dist.ppf, dist.logcdf, dist.ppf(0)), (dist.isf, dist.logsf, dist.ppf(1))):
        if end in atoms(dist.family) or (np.isfinite(end) and end != 0):
            continue
        y = inverse(np.array([1e-8, 1e-40]))
        y = np.append(y, y[-1] ** 2 / y[0] if end == 0 else y[-1] + 3 * (y[-1] - centre))
        tail = log_tail(y)
        assert np.all(np.isfinite(tail))
        inward = y + 0.5 * np.sign(centre - y) * np.minimum(np.exp(tail - dist.logpdf(y)), np.abs(y))
        nodes, weights = special.roots_legendre(20)
        points = y[:, None] + np.outer(inward - y, (nodes + 1) / 2)
        piece = special.logsumexp(dist.logpdf(points), b=weights / 2, axis=1) + np.log(np.abs(inward - y) + 1e-320)
        assert_allclose(log_tail(inward), np.logaddexp(tail, piece), rtol=1e-9)


def samples_follow_the_cdf(dist):
    size = 400 if dist.family.name in ("GIG", "SI", "SICHEL", "ZISICHEL", "ZASICHEL") else 2000
    draws = dist.rvs(size, rng=1)
    assert dist.family.support.contains(draws).all()
    y = dist.ppf(LEVELS)
    # By the Dvoretzky-Kiefer-Wolfowitz inequality, a correct sampler fails with probability under 1e-5.
    assert np.max(np.abs(np.mean(draws[:, None] <= y, axis=0) - dist.cdf(y))) < 2.5 / np.sqrt(size)


def moments_match_the_density(dist):
    mean, variance = dist.mean(), dist.var()
    assert_allclose(expectation(dist, lambda y: y), mean, rtol=1e-8, atol=1e-8 * np.sqrt(variance))
    assert_allclose(expectation(dist, lambda y: (y - mean) ** 2), variance, rtol=1e-7)


def extrapolated_slope(function, x, step):
    """Richardson's extrapolation of central differences, with error of order step^6."""
    slopes = [(function(x + h) - function(x - h)) / (2 * h) for h in (step, step / 2, step / 4)]
    return (slopes[0] - 20 * slopes[1] + 64 * slopes[2]) / 45


def derivatives_match_differences(dist):
    family, params = dist.family, dist.params
    names, y = family.parameter_names, dist.ppf([0.07, 0.31, 0.66, 0.95])

    def mechanical(**changes):
        return derivatives(family.log_density, wrt=names, y=y, **(params | changes))

    value, gradient, hessian = mechanical()
    assert_allclose(value, dist.logpdf(y), rtol=1e-11, atol=1e-11)
    unit = 1 / np.sqrt(np.max(gradient**2, axis=1) + np.max(np.abs(np.diagonal(hessian)), axis=0))
    for k, parameter in enumerate(family.parameters):
        name, x = parameter.name, params[parameter.name]
        step = 2e-3 * min(unit[k], x - parameter.domain.low, parameter.domain.high - x)
        # The parameter's values run along a first axis, so that one trace serves every difference.
        offsets = np.array([-1, -0.5, -0.25, 0.25, 0.5, 1]) * step
        values, gradients, _ = mechanical(**{name: (x + offsets)[:, None]})
        at = dict(zip(offsets, np.concatenate([values[:, None], gradients.swapaxes(0, 1)], axis=1)))
        slopes = extrapolated_slope(at.get, 0.0, step)
        assert_allclose(gradient[k] * unit[k], slopes[0] * unit[k], atol=1e-6)
        assert_allclose(hessian[k] * unit[k] * unit[:, None], slopes[1:] * unit[k] * unit[:, None], atol=2e-5)
