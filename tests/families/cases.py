"""Two sets of parameters for every family, with R's values at them. The first set is the milder."""

import json
from pathlib import Path

import numpy as np
import pytest

from gamlsspy import families

ROOT = Path(__file__).parents[2]
R_CASES = json.loads((ROOT / "validation" / "families" / "r_values.json").read_text())["cases"]
PARAMS = {name: [case["params"] for case in R_CASES if case["family"] == name] for name in families.FAMILIES}
PARAMS |= {  # those that gamlss.dist lacks
    "GEV": [{"mu": 1, "sigma": 2, "nu": 0.1}, {"mu": -3, "sigma": 0.4, "nu": -0.02}],
    "GPD": [{"mu": 2.5, "sigma": 0.1}, {"mu": 30, "sigma": 1.3}],
    "TWEEDIE": [{"mu": 2.5, "sigma": 1.5, "nu": 1.4}, {"mu": 300, "sigma": 0.2, "nu": 1.15}],
    "GLO": [{"mu": 1, "sigma": 2, "nu": 0.1}, {"mu": -3, "sigma": 0.4, "nu": -0.02}],
    "PE3": [{"mu": 1, "sigma": 2, "nu": 0.3}, {"mu": -3, "sigma": 0.4, "nu": -0.002}],
    "CMP": [{"mu": 3.5, "sigma": 0.6}, {"mu": 60, "sigma": 7}],
    "ORDBETA": [{"mu": 0.4, "sigma": 6, "nu": -2, "tau": 3.5}, {"mu": 0.7, "sigma": 30, "nu": 0.2, "tau": 2.5}],
    "OL": [{"mu": 0.7, "gap2": 1.5}, {"mu": -2, "gap2": 0.3}],
}

every_family = pytest.mark.parametrize("family", [cls() for cls in families.FAMILIES.values()], ids=families.FAMILIES)
every_case = pytest.mark.parametrize(
    ("family", "params"),
    [
        pytest.param(families.get_family(name), params, id=f"{name}-{index}")
        for name, sets in PARAMS.items()
        for index, params in enumerate(sets)
    ],
)


def stacked(family):
    """The family's sets of parameters as arrays, one row a set."""
    sets = PARAMS[family.name]
    return {name: np.array([params[name] for params in sets], dtype=float) for name in sets[0]}
