"""The constants that decide which starts are tried, and which maxima count: ``python -m validation.starts``."""

import warnings
from unittest import mock

import numpy as np

from gamlsspy import families, gamlss
from gamlsspy.fitting import mixtures
from gamlsspy.fitting.starts import restarts

#: A true family, its parameters, and a larger family that holds it as a limit.
NESTED = [
    ("NBI", {"mu": 8, "sigma": 0.4}, "BNB"),
    ("ZINBI", {"mu": 8, "sigma": 0.3, "nu": 0.1}, "BNB"),
    ("NBI", {"mu": 4, "sigma": 0.5}, "SICHEL"),
    ("NO", {"mu": 0, "sigma": 1}, "ST3"),
    ("NO", {"mu": 0, "sigma": 1}, "JSU"),
    ("LOGNO", {"mu": 2, "sigma": 0.2}, "BCTo"),
]


def other_shapes(samples: int = 15) -> None:
    """How much deviance a restart misses, against the best of restarts at several distances."""
    print("| Rows | OTHER_SHAPE | Greatest deviance missed |\n|---:|---:|---:|")
    distances = (0.0, 1.0, restarts.OTHER_SHAPE, 4.0)
    for rows in (40, 150, restarts.SMALL_SAMPLE):
        rng, missed = np.random.default_rng(rows), []
        for true, values, fitted in NESTED * samples:
            x, found = rng.random(rows), []
            data = {"x": x, "y": getattr(families, true)().rvs(rng=rng, **values | {"mu": values["mu"] * np.exp(x)})}
            for distance in distances:
                with mock.patch.object(restarts, "OTHER_SHAPE", distance):
                    found.append(gamlss("y ~ x", family=fitted, data=data).global_deviance)
            missed.append(np.subtract(found, min(found)))
        for distance, worst in zip(distances, np.max(missed, axis=0)):
            print(f"| {rows} | {distance:g} | {worst:.2f} |")


def spurious_components(samples: int = 40) -> None:
    """The loss of log score on new rows: where a narrow component would be chance, and where a small one is real."""
    print("\n| Rows that a narrow component needs | One normal | With 8% in a narrow one |\n|---|---:|---:|")
    family = families.mixture("NO", "NO")

    def loss(share: float, rng: np.random.Generator) -> float:
        truth = {"mu1": 0, "sigma1": 1, "mu2": 3, "sigma2": 0.15, "share1": 1 - share}
        y, new = (family.rvs(rows, rng, **truth) for rows in (100, 1000))
        found = gamlss("y ~ 1", family=family, data={"y": y}).get_distribution({"y": new}).logpdf(new)
        return np.fmin(family.logpdf(new, **truth) - found, 10).mean()

    for factor in (0, 0.5, 1, 2, 4):
        with mock.patch.object(mixtures, "_SPURIOUS", [(width, factor * rows) for width, rows in mixtures._SPURIOUS]):
            losses = [
                np.mean([loss(share, np.random.default_rng(i)) for i in range(samples)]) for share in (1e-9, 0.08)
            ]
        print(f"| {factor:g} times the present | {losses[0]:.3f} | {losses[1]:.3f} |")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    other_shapes()
    spurious_components()
