import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="package")
def plane():
    rng = np.random.default_rng(8)
    data = pd.DataFrame(rng.random((240, 3)), columns=["x", "z", "w"])
    data = data.assign(g=rng.choice(["a", "b"], 240), region=rng.choice([0, 1, 2, 4, 5], 240))
    return data.assign(y=np.sin(4 * data.x + 2 * data.z) + data.region / 4 + 0.3 * rng.normal(size=240))


@pytest.fixture(scope="package")
def strip():
    """Six square regions in a row, as neighbours and as polygons."""
    square = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
    nb = {i: [j for j in (i - 1, i + 1) if 0 <= j < 6] for i in range(6)}
    return {"nb": nb, "polys": {i: square + np.array([i, 0]) for i in range(6)}}
