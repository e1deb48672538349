"""Every family can be censored and truncated: the deviance is the sum of its own functions, at a maximum."""

import warnings

import numpy as np
import pandas as pd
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
def test_censored(family):
    if family.binomial:
        with pytest.raises(ValueError, match="cannot take a Surv response"):
            GAMLSS("Surv(y, y > 0) ~ 1", {"y": [0, 1, 1, 0]}, family=family)
        return
    params, y = sample(family)
    floor, ceiling = family.ppf([0.3, 0.75], **params)
    ceiling = min(ceiling, family.just_below(y[-1]))
    left, right = (y <= floor) & (np.arange(ROWS) % 2 == 0), (y > ceiling) & (np.arange(ROWS) % 2 == 1)
    data = pd.DataFrame({"low": np.where(right, ceiling, y), "high": np.where(left, floor, y)})
    data = data.assign(low=data["low"].mask(left), high=data["high"].mask(right))

    def deviance(p):
        exact = family.logpdf(y[~left & ~right], **p).sum(axis=-1, keepdims=True)
        return -2 * np.squeeze(
            exact + left.sum() * family.logcdf(floor, **p) + right.sum() * family.logsf(ceiling, **p)
        )

    fixed = {p.name: params[p.name] for p in family.parameters if p.fixed is not None}
    model = GAMLSS("Surv(low, high, type='interval2') ~ 1", data, family=family, fixed=fixed)
    assert assert_at_maximum(model, deviance).global_deviance <= deviance(params)


@every_family
def test_truncated(family):
    params, y = sample(family)
    known = {"bd": params["bd"]} if family.binomial else {}
    values = np.unique(y)  # every other row is seen only above a bound, which lies between two of them
    low = np.where(np.arange(ROWS) % 2, values[len(values) // 5 :][:2].mean(), -np.inf)
    y, low = y[y >= low], low[y >= low]

    def deviance(p):
        p = p | known
        return -2 * (family.logpdf(y, **p) - family.logsf(family.just_below(low), **p)).sum(axis=-1)

    fixed = {p.name: params[p.name] for p in family.parameters if p.fixed is not None}
    response = f"cbind(y, {params['bd']} - y)" if family.binomial else "y"
    model = GAMLSS(f"{response} ~ 1", {"y": y, "least": low}, family=families.truncated(family, "least"), fixed=fixed)
    assert assert_at_maximum(model, deviance).global_deviance <= deviance(params)
