"""How often 95% intervals hold the truth, in seeded simulations.

python -m validation.coverage
"""

import sys

import numpy as np
import pandas as pd

from gamlsspy import GAMLSS, families


def coefficients(family: str, replicates: int, seed: int = 1) -> pd.Series:
    """Wald intervals with the calendar year, uncentred, in both mu and sigma; 400 rows."""
    rng, year = np.random.default_rng(seed), np.linspace(1950, 2020, 400)
    truth = np.array([12.0, -0.005, -14.0, 0.0065])
    distribution = families.get_family(family)
    mu, sigma = (
        distribution.links[name].inverse(a + b * year) for name, (a, b) in zip(("mu", "sigma"), truth.reshape(2, 2))
    )
    hits = []
    for _ in range(replicates):
        data = {"year": year, "y": distribution.rvs(rng=rng, mu=mu, sigma=sigma)}
        interval = GAMLSS("y ~ year", data, sigma_formula="~ year", family=family).fit().conf_int()
        hits.append((interval[0] <= truth) & (truth <= interval[1]))
    return 100 * pd.concat(hits, axis=1).mean(axis=1)


def bands(family: str, replicates: int, seed: int = 2) -> pd.Series:
    """Pointwise bands of pb curves for mu, sigma and the 90th centile, averaged along the curve; 500 rows."""
    rng, distribution = np.random.default_rng(seed), families.get_family(family)
    x, points = np.linspace(0, 1, 500), {"x": np.linspace(0, 1, 50)}

    def truth(x: np.ndarray) -> dict[str, np.ndarray]:
        return {"mu": 3 + np.sin(2 * np.pi * x) + x, "sigma": np.exp(-1.2 + 0.5 * np.cos(2 * np.pi * x))}

    target = truth(points["x"])
    target["centile 90"] = distribution.ppf(0.9, **target)
    hits = []
    for _ in range(replicates):
        data = {"x": x, "y": distribution.rvs(rng=rng, **truth(x))}
        results = GAMLSS("y ~ pb(x)", data, sigma_formula="~ pb(x)", family=family).fit()
        limits = {name: results.get_prediction(points, name).conf_int() for name in ("mu", "sigma")}
        limits["centile 90"] = results.centile_bands(points, [90])[["lower", "upper"]].to_numpy()
        hits.append(
            {name: np.mean((a[:, 0] <= target[name]) & (target[name] <= a[:, 1])) for name, a in limits.items()}
        )
    return 100 * pd.DataFrame(hits).mean()


def tensor_bands(family: str, replicates: int, seed: int = 4) -> pd.Series:
    """Pointwise bands of te(x, z) for mu, averaged over the surface; 400 rows."""
    rng, distribution = np.random.default_rng(seed), families.get_family(family)
    points = dict(zip("xz", np.mgrid[0.05:0.95:10j, 0.05:0.95:10j].reshape(2, -1)))

    def truth(x: np.ndarray, z: np.ndarray) -> np.ndarray:
        return 3 + np.sin(4 * x + 2 * z) + 2 * x * z**2

    hits = []
    for _ in range(replicates):
        data = dict(zip("xz", rng.random((2, 400))))
        data["y"] = distribution.rvs(rng=rng, mu=truth(**data), **({} if family == "PO" else {"sigma": 0.4}))
        low, high = GAMLSS("y ~ te(x, z)", data, family=family).fit().get_prediction(points).conf_int().T
        hits.append(np.mean((low <= truth(**points)) & (truth(**points) <= high)))
    return pd.Series({"mu": 100 * np.mean(hits)})


def main() -> int:
    passed = True
    for family in ("NO", "GA"):
        for title, found, low, high in (
            ("intervals", coefficients(family, 2000), 93, 97),
            ("bands", bands(family, 500), 92, 98),
            ("tensor bands", tensor_bands(family, 200), 92, 98),
        ):
            print(f"{family} {title} (must be {low} to {high}%):", found.round(1).to_dict())
            passed &= bool(found.between(low, high).all())
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
