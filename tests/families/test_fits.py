"""A family's own start values lead to the maximum."""

import warnings

import numpy as np
import pandas as pd

from gamlsspy import GAMLSS
from tests.families.cases import PARAMS, every_family


@every_family
def test_the_default_start_does_as_well_as_the_true_values(family):
    params, link, x = dict(PARAMS[family.name][0]), family.links["mu"], np.linspace(-1, 1, 200)
    if family.name in ("BCT", "BCTo"):
        params["sigma"] = 0.15  # with much truncation there is a second maximum, which a fit does not seek
    fixed = {p.name: params[p.name] for p in family.parameters if p.fixed is not None}
    terms = "1" if "mu" in fixed else "x"
    if "mu" not in fixed:
        params["mu"] = link.inverse(link.link(params["mu"]) + 0.6 * x)
    data = pd.DataFrame({"x": x, "y": family.rvs(200, rng=4, **params)})
    response = f"cbind(y, {params['bd']} - y)" if family.binomial else "y"
    model = GAMLSS(f"{response} ~ {terms}", data, family=family, fixed=fixed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # 200 rows can leave a shape at its limit
        default = model.fit()
        informed = model.fit(start_from={name: params[name] for name in family.parameter_names if name not in fixed})
    assert default.global_deviance < informed.global_deviance + 0.01
    assert default.global_deviance < -2 * family.logpdf(data["y"], **params).sum()
    assert np.isfinite(default.resid).all()
