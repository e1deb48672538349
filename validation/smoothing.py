"""Smooth terms against simulated truth: their tests, AIC, bands, growing bases, selection and curves by subject.

python -m validation.smoothing [tests criteria growth selection subjects] [--scale 0.25]
"""

import argparse
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from gamlsspy import GAMLSSResults, gamlss, lr_test

#: A figure, and the range in which its expectation must lie. The figures are means over the samples.
Figure = tuple[str, list[float], float, float]


def _respond(rng: np.random.Generator, family: str, signal: np.ndarray) -> np.ndarray:
    """A response for which each row has an information of about 1 on the `signal`."""
    draws: dict[str, Callable[[], np.ndarray]] = {
        "NO": lambda: rng.normal(signal),
        "PO": lambda: rng.poisson(4 * np.exp(signal / 2)),
        "GA": lambda: rng.gamma(4, np.exp(signal / 2)),
        "BI": lambda: rng.binomial(1, 1 / (1 + np.exp(-2 * signal))),
    }
    return draws[family]()


def _covariates(rng: np.random.Generator, rows: int) -> dict[str, Any]:
    return dict(zip("xzuv", rng.random((4, rows))), g=np.resize(list("abc"), rows))


def _covered(fit: GAMLSSResults, points: Any, truth: np.ndarray, which: str = "mu") -> float:
    low, high = fit.get_prediction(points, which=which, type="link").conf_int().T
    return float(np.mean((low < truth) & (truth < high)))


def tests(rng: np.random.Generator, scale: float) -> Iterator[Figure]:
    """Tests of mu's last term at 5%, on noise and on a bump whose signal has a noncentrality of 12."""
    for family, rows, others, term, sigma in (
        ("NO", 40, "1", "pb(x)", None),
        ("NO", 300, "1", "s(x)", None),
        ("NO", 60, "1", "pb(x)", "~ pb(x)"),
        ("GA", 100, "s(z)", "s(x)", None),
        ("PO", 100, "1", "te(x, z)", None),
        ("BI", 200, "1", "pb(x)", None),
        ("NO", 150, "1", "t2(x, z)", None),
        ("NO", 150, "1", "s(x, bs='ad', k=20, m=3)", None),
        ("NO", 150, "s(x)", "s(g, x, bs='sz', k=5)", None),
    ):
        for size, count, name, limits in ((0, 600, "level", (0.01, 0.06)), (12, 150, "power", (0.3, 1))):
            wald, ratio = [], []
            for _ in range(int(count * scale)):
                data = _covariates(rng, rows)
                bump = np.sin(np.pi * data["x"]) * (np.resize([1, 0, -1], rows) if "sz" in term else 1)
                data["y"] = _respond(rng, family, (bump - bump.mean()) / bump.std() * np.sqrt(size / rows))
                small, large = (
                    gamlss(f"y ~ {others}{more}", sigma, data=data, family=family) for more in ("", f"+{term}")
                )
                wald.append(large.smooth_table().query("parameter == 'mu'")["p_value"].iloc[-1] < 0.05)
                ratio.append(lr_test(small, large).pvalue < 0.05)
            label = f"{family}, {rows} rows, {term}{' and sigma ' + sigma if sigma else ''}: {name}"
            yield f"{label} of the table's test", wald, *limits
            yield f"{label} of lr_test", ratio, *limits


def criteria(rng: np.random.Generator, scale: float) -> Iterator[Figure]:
    """How often AIC prefers a curve to a line, and how often its band covers, by the noncentrality of the bend."""
    grid = np.linspace(0.02, 0.98, 49)
    for family, term, unit, origin in (("NO", "s(x)", 1, 0), ("PO", "pb(x)", 0.5, np.log(4))):
        for size, limits in ((0, (0, 0.2)), (8, (0.3, 1)), (50, (0.95, 1))):

            def truth(x: np.ndarray, size: float = size) -> np.ndarray:
                return x - 0.5 + np.sqrt(2 * size / 200) * np.cos(3 * np.pi * x)

            preferred, covered = [], []
            for _ in range(int(300 * scale)):
                data = {"x": (x := rng.random(200)), "y": _respond(rng, family, truth(x))}
                line, curve = (gamlss(f"y ~ {own}", data=data, family=family) for own in ("x", term))
                preferred.append(curve.aic < line.aic - 0.01)
                covered.append(_covered(curve, {"x": grid}, origin + unit * truth(grid)))
            yield f"{family}, {term}, bend {size}: AIC prefers the curve", preferred, *limits
            yield f"{family}, {term}, bend {size}: the band covers", covered, 0.8 if size == 8 else 0.92, 0.99


def growth(rng: np.random.Generator, scale: float) -> Iterator[Figure]:
    """Curves that the default basis cannot follow, against that basis held; then curves that it can."""
    for name, family, term, held, truth in (
        ("a narrow peak", "NO", "s(x)", "s(x, k=10)", lambda x, z: 5 * np.exp(-(((x - 0.4) / 0.015) ** 2))),
        ("a chirp", "PO", "pb(x)", "pb(x, inter=20)", lambda x, z: 1.5 * np.sin(70 * x**2)),
        ("a fast decay", "GA", "s(x)", "s(x, k=10)", lambda x, z: 8 * np.exp(-40 * x)),
        ("ripples", "NO", "te(x, z)", "te(x, z, k=5)", lambda x, z: np.sin(14 * x) * np.cos(11 * z)),
    ):
        grown, covered = [], {term: [], held: []}
        for _ in range(int(30 * scale)):
            data = _covariates(rng, 1500)
            data["y"] = _respond(rng, family, signal := truth(data["x"], data["z"]))
            fits = {own: gamlss(f"y ~ {own}", data=data, family=family) for own in covered}
            grown.append(fits[term].smooth_table()["grown"].any())
            for own, fit in fits.items():
                covered[own].append(_covered(fit, data, signal if family == "NO" else np.log(4) + signal / 2))
        yield f"{name}, {term}: it grows", grown, 0.8, 1
        yield f"{name}, {term}: the band covers", covered[term], 0.88, 1
        yield f"{name}, {held}: the band covers", covered[held], 0, 1
    for name, family, draw in (
        ("normal errors", "NO", lambda x: rng.normal(np.sin(5 * x))),
        ("t errors on 2 df", "NO", lambda x: np.sin(5 * x) + rng.standard_t(2, len(x))),
        ("a spread that varies tenfold", "NO", lambda x: rng.normal(np.sin(5 * x), 10**x / 3)),
        ("overdispersed counts", "PO", lambda x: rng.poisson(np.exp(np.sin(5 * x)) * rng.gamma(1, 5, len(x)))),
    ):
        samples = ({"x": (x := rng.random(500)), "y": draw(x)} for _ in range(int(200 * scale)))
        fits = (gamlss("y ~ s(x)", data=data, family=family) for data in samples)
        yield f"a gentle curve with {name}: it grows", [fit.smooth_table()["grown"].any() for fit in fits], 0, 0.02


def selection(rng: np.random.Generator, scale: float) -> Iterator[Figure]:
    """Under select=True, the share of terms left with under 0.1 df. x matters to both parameters, and z to neither."""
    gone: dict[str, list[float]] = {}
    for _ in range(int(100 * scale)):
        data = _covariates(rng, 400)
        data["y"] = rng.normal(0.4 * np.sin(5 * data["x"]), np.exp(0.6 * data["x"] - 0.3))
        table = gamlss("y ~ s(x) + s(z)", "~ s(x) + s(z)", data=data, select=True).smooth_table()
        for label, edf in table["edf"].items():
            gone.setdefault(label, []).append(edf < 0.1)
    for label, own in gone.items():
        yield f"{label} is removed", own, *((0.4, 1) if "z" in label else (0, 0.02))


def subjects(rng: np.random.Generator, scale: float) -> Iterator[Figure]:
    """A factor smooth: its bands for the subjects' curves, its 90% range for new subjects' rows, and its test."""

    def sample(family: str, count: int, visits: int, first: int = 0) -> tuple[dict[str, Any], np.ndarray]:
        who, x = np.arange(count).repeat(visits), rng.random(count * visits)
        waves = np.cos(np.pi * np.outer(x, np.arange(4))) * rng.normal(0, [0.8, 0.8, 0.5, 0.2], (count, 4))[who]
        signal = np.sin(5 * x) + waves.sum(axis=1)
        return {"x": x, "id": (who + first).astype(str), "y": _respond(rng, family, signal)}, signal

    for family, count, visits in (("NO", 20, 30), ("NO", 200, 4), ("GA", 50, 12)):
        covered, inside = [], []
        for _ in range(int(40 * scale)):
            (data, signal), (new, _) = sample(family, count, visits), sample(family, 300, 1, count)
            fit = gamlss("y ~ s(x) + s(x, id, bs='fs', k=6)", data=data, family=family)
            covered.append(_covered(fit, data, signal if family == "NO" else np.log(4) + signal / 2))
            inside.append(np.mean(np.abs(fit.zscores(new)) < 1.645))
        yield f"{family}, {count} subjects of {visits} rows: the bands cover", covered, 0.92, 0.98
        yield f"{family}, {count} subjects of {visits} rows: the range holds", inside, 0.88, 0.92
    for size, count, name, limits in ((0, 400, "level", (0.01, 0.06)), (0.45, 100, "power", (0.3, 1))):
        rejected = []
        for _ in range(int(count * scale)):
            who, x = np.arange(20).repeat(12), rng.random(240)
            own = rng.normal(0, [0.5, size], (20, 2))[who]
            data = {"x": x, "id": who.astype(str), "y": rng.normal(own[:, 0] + own[:, 1] * np.cos(5 * x))}
            fits = (gamlss(f"y ~ x + {term}", data=data) for term in ("(1 | id)", "s(x, id, bs='fs', k=5)"))
            rejected.append(lr_test(*fits).pvalue < 0.05)
        yield f"curves against intercepts, 20 subjects of 12 rows: {name} of lr_test", rejected, *limits


def main() -> int:
    studies = {study.__name__: study for study in (tests, criteria, growth, selection, subjects)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(studies))
    parser.add_argument("--scale", type=float, default=1.0, help="a multiple of the usual numbers of samples")
    arguments, passed = parser.parse_args(), True
    warnings.simplefilter("ignore")
    for name in arguments.names:
        for label, values, low, high in studies[name](
            np.random.default_rng(list(studies).index(name)), arguments.scale
        ):
            mean, margin = np.mean(values), 2 * np.std(values) / np.sqrt(len(values))
            passed &= (holds := bool(low - margin <= mean <= high + margin))
            print(f"{'ok  ' if holds else 'MISS'} {label}: {100 * mean:.1f} ± {100 * margin:.1f}%", flush=True)
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
