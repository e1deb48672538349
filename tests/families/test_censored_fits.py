"""Every family can be censored and truncated: the deviance is the sum of its own functions, at a maximum."""

import warnings

import numpy as np
import pytest

from gamlsspy import GAMLSS, families
from tests.families.cases import PARAMS, every_family

ROWS = 150


def sample(family):
    """Evenly spaced quantiles, which keep a fit near the true values and away from the family's limits."""
    params = dict(PARAMS[family.name][0])
    if family.name.startswith("BC"):
        params["sigma"] = 0.15
    return params, family.ppf((np.arange(ROWS) + 0.5) / ROWS, **params)


def assert_at_maximum(model, deviance):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # a part of a distribution can leave a shape at its limit
        result = model.fit()
    family, best = result.family, result.predict_all().iloc[0].to_dict()
    assert result.global_deviance == pytest.approx(deviance(best), rel=1e-9)
    # No parameter can be moved for a gain. All the moves go in one call, along a first axis.
    free = [name for name in best if f"{name}.Intercept" in result.params]
    moved = {name: np.full((2 * len(free), 1), value) for name, value in best.items()}
    for k, name in enumerate(free):
        link = family.links[name]
        moved[name][2 * k : 2 * k + 2, 0] = link.inverse(link.link(best[name]) + np.array([-1e-3, 1e-3]))
    assert np.min(deviance(moved)) > result.global_deviance - 1e-4
    assert np.isfinite(result.resid).all()
    return result


@every_family
def test_censored_and_truncated(family):
    """A third of the rows are censored on the left, a third on the right, and a third are truncated."""
    params, y = sample(family)
    values, third = np.unique(y), np.arange(ROWS) % 3
    least = np.where(third == 2, values[len(values) // 5 :][:2].mean(), -np.inf)  # between two values that occur
    y, third, least = (x[y >= least] for x in (y, third, least))
    floor, ceiling = family.ppf([0.3, 0.75], **params)
    ceiling = min(ceiling, family.just_below(y[-1]))
    left, right = (y <= floor) & (third == 0), (y > ceiling) & (third == 1)
    response = "Surv(a, b, type='interval2')"
    if family.binomial:  # its left side holds the trials, so it can only be truncated
        response, left, right = f"cbind(y, {params['bd']} - y)", y < 0, y < 0
    a, b = np.where(left, np.nan, np.where(right, ceiling, y)), np.where(right, np.nan, np.where(left, floor, y))

    def deviance(p):
        p = params | p
        exact = family.logpdf(y[~left & ~right], **p).sum(axis=-1, keepdims=True)
        censored = left.sum() * family.logcdf(floor, **p) + right.sum() * family.logsf(ceiling, **p)
        return -2 * np.squeeze(exact + censored - (third == 2).sum() * family.logsf(least.max(), **p))

    fixed = {p.name: params[p.name] for p in family.parameters if p.fixed is not None}
    data = {"y": y, "a": a, "b": b, "least": least}
    model = GAMLSS(f"{response} ~ 1", data, family=families.truncated(family, "least"), fixed=fixed)
    assert assert_at_maximum(model, deviance).global_deviance <= deviance(params)
