"""Log-densities and their derivatives where the textbook formula cancels, against that formula at 90 digits."""

import mpmath as mp
import numpy as np
import pytest

from gamlsspy import families
from gamlsspy.autodiff import derivatives

lg = mp.loggamma


def log_beta(a, b):
    return lg(a) + lg(b) - lg(a + b)


def student(z, df):
    return -log_beta(0.5, df / 2) - mp.log(df) / 2 - (df + 1) / 2 * mp.log1p(z * z / df)


def nbi(y, mu, sigma):
    return -mp.log(y) - log_beta(y, 1 / sigma) + y * mp.log(sigma * mu) - (y + 1 / sigma) * mp.log1p(sigma * mu)


def bb(y, mu, sigma):
    return (
        mp.log(mp.binomial(12, y))
        + log_beta(y + mu / sigma, 12 - y + (1 - mu) / sigma)
        - log_beta(mu / sigma, (1 - mu) / sigma)
    )


def bnb(y, mu, sigma, nu):
    k, n, m = 1 / nu, mu * nu / sigma, 1 + 1 / sigma
    return lg(y + k) - lg(y + 1) - lg(k) + log_beta(y + n, m + k) - log_beta(n, m)


def si(y, mu, sigma, nu):
    alpha = mp.sqrt(1 / sigma**2 + 2 * mu / sigma)
    ratio = mp.besselk(y + nu, alpha) / mp.besselk(nu, 1 / sigma)
    return y * mp.log(mu) - lg(y + 1) - (y + nu) * mp.log(alpha * sigma) + mp.log(ratio)


def gg(y, mu, sigma, nu):
    shape, z = 1 / (sigma * nu) ** 2, (y / mu) ** nu
    return mp.log(abs(nu) / y) + shape * mp.log(shape * z) - shape * z - lg(shape)


def bccg(y, mu, sigma, nu):
    z = ((y / mu) ** nu - 1) / (nu * sigma)
    return mp.log(mp.npdf(z) * (y / mu) ** nu / (y * sigma * mp.ncdf(min(1 / (sigma * abs(nu)), 100))))


def ex_gaussian(y, mu, sigma, nu):
    return (mu - y) / nu + (sigma / nu) ** 2 / 2 + mp.log(mp.ncdf((y - mu) / sigma - sigma / nu) / nu)


def egb2(y, mu, sigma, nu, tau):
    z = (y - mu) / sigma
    return nu * z - (nu + tau) * mp.log1p(mp.exp(z)) - mp.log(sigma) - log_beta(nu, tau)


def tf(y, mu, sigma, nu):
    return student((y - mu) / sigma, nu) - mp.log(sigma)


def gt(y, mu, sigma, nu, tau):
    constant = mp.log(tau / (2 * sigma)) - mp.log(nu) / tau - log_beta(1 / tau, nu)
    return constant - (nu + 1 / tau) * mp.log1p(abs((y - mu) / sigma) ** tau / nu)


CASES = [
    ("NBI", nbi, 7, (3, 1e-10)),
    ("NBI", nbi, 7, (3, 1e8)),
    ("NBII", lambda y, mu, sigma: nbi(y, mu, sigma / mu), 7, (3, 1e-10)),
    ("BB", bb, 7, (0.3, 1e-10)),
    ("BNB", bnb, 7, (3, 1e-10, 0.4)),
    ("BNB", bnb, 1e9, (3, 0.7, 0.4)),
    ("PIG", lambda y, mu, sigma: si(y, mu, sigma, -0.5), 7, (3, 1e-10)),
    ("SI", si, 7, (3, 1e-10, 0.7)),
    ("SI", si, 250, (3, 2, -1.3)),
    ("TF", tf, 2.5, (0.2, 1.1, 1e10)),
    ("GT", gt, 2.5, (0.2, 1.1, 1e10, 1.7)),
    ("GG", gg, 2.5, (1.2, 0.4, 1e-20)),
    ("GG", gg, 2.5, (1.2, 0.4, -1e-5)),
    ("BCCG", bccg, 2.5, (1.2, 0.4, 1e-20)),
    ("BCCG", bccg, 2.5, (1.2, 0.4, 1e-5)),
    ("exGAUS", ex_gaussian, 2.5, (0.2, 1.1, 1e-10)),
    ("EGB2", egb2, -22, (0.2, 1.1, 2, 1e10)),
]


@pytest.mark.parametrize(("name", "textbook", "y", "values"), CASES, ids=[case[0] for case in CASES])
def test_value_score_and_hessian_on_the_predictor_scale(name, textbook, y, values):
    family = families.get_family(name)
    names, links = family.parameter_names, family.links
    etas = [float(links[name].link(value)) for name, value in zip(names, values)]
    inverses = [{"identity": mp.mpf, "log": mp.exp, "logit": mp.sigmoid}[links[name].name] for name in names]

    def ours(y, **etas):
        params = {name: links[name].inverse(eta) for name, eta in etas.items()}
        return family.log_density(y, **params, **({"bd": 12.0} if family.binomial else {}))

    def exact(shift):
        return textbook(
            mp.mpf(y), *(inverse(eta + mp.mpf(1e-12) * int(s)) for inverse, eta, s in zip(inverses, etas, shift))
        )

    value, gradient, hessian = derivatives(ours, wrt=names, y=y, **dict(zip(names, etas)))
    with mp.workdps(90):
        steps = np.eye(len(names), dtype=int)
        centre = exact(0 * steps[0])
        slopes = [float((exact(a) - exact(-a)) / 2e-12) for a in steps]
        bends = [float((exact(a) - 2 * centre + exact(-a)) / 1e-24) for a in steps]
    assert value == pytest.approx(float(centre), rel=1e-12)
    # The scores of a parameter at its limit are about 1e-9, and must still point the right way.
    np.testing.assert_allclose(gradient, slopes, rtol=1e-6, atol=1e-13)
    np.testing.assert_allclose(np.diagonal(hessian), bends, rtol=1e-4, atol=1e-13)


@pytest.mark.parametrize("name", ["BCCG", "BCT", "BCPE", "GG", "LNO"])
def test_derivatives_at_nu_zero_are_the_limits_from_either_side(name):
    family = families.get_family(name)
    params = dict(zip(family.parameter_names, (1.2, 0.3, np.array([0, -1e-9, 1e-9]), 5.0)))
    for array in derivatives(family.log_density, wrt=family.parameter_names, y=2.5, **params):
        np.testing.assert_allclose(array[..., 1:], np.repeat(array[..., :1], 2, axis=-1), rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("name", ["PE", "PE2", "GT", "BCPE", "SEP", "SEP1", "SEP2", "SEP3", "SEP4"])
@pytest.mark.parametrize("power", [0.7, 2.0, 3.0])
def test_derivatives_are_finite_at_a_cusp(name, power):
    family = families.get_family(name)
    params = dict(zip(family.parameter_names, (1.5, 0.3, power, power)))
    assert family.cusp_power(1.5, **params) == power
    found = derivatives(family.log_density, wrt=family.parameter_names, y=1.5, **params)
    assert all(np.isfinite(array).all() for array in found)
