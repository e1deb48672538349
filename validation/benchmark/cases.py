"""The benchmark's models and simulated data. A case names the peers that can fit it, in their own terms."""

import numpy as np
import pandas as pd

from gamlsspy import families

TEN = " + ".join(f"x{i}" for i in range(10))
RENT = "Fl + A + factor(H) + factor(loc)"
LMS = "~ pb(age^0.4)"


def spline(x: str) -> str:
    return f"s({x}, bs='ps', k=23)"


def case(name: str, data: str, family: str, *formulas: str, **peers: object) -> dict:
    smooth = any(term in formulas[0] for term in ("pb(", "random("))
    return {"name": name, "data": data, "family": family, "formulas": formulas, "smooth": smooth, **peers}


CASES = [
    case(
        "ratings", "ratings", "NO", "rating ~ year", "~ year",
        mgcv="gam(list(rating ~ year, ~ year), gaulss(b=0), d)", ondil=["Normal", "rating", ["year"], []],
    ),
    case(
        "article-simulation", "simulation", "NO", "y ~ x + z", "~ x + z",
        mgcv="gam(list(y ~ x + z, ~ x + z), gaulss(b=0), d)", ondil=["Normal", "y", ["x", "z"], []],
    ),
    case("counts-nbi", "counts", "NBI", f"y ~ {TEN}", mgcv=f"bam(y ~ {TEN}, nb(), d, discrete=FALSE)"),
    case(
        "rent-gamma-year", "rent", "GA", f"R ~ {RENT}", f"~ {RENT}",
        mgcv=f"gam(list(R ~ {RENT}, ~ {RENT}), gammals(), d)", ondil=["Gamma", "R", ["Fl", "A"], ["H", "loc"]],
    ),
    case("bmi-bct", "dbbmi", "BCTo", "bmi ~ poly(age^0.4, 5)", "~ poly(age, 2)", "~ age", "~ 1"),
    case(
        "film-shash", "film90", "SHASHo", "lborev1 ~ poly(lboopen, 3) + dist", "~ lboopen", "~ lboopen", "~ 1",
        mgcv="gam(list(lborev1 ~ poly(lboopen, 3) + dist, ~ lboopen, ~ lboopen, ~ 1), shash(b=0, phiPen=0), d)",
    ),
    case("species-sichel", "species", "SICHEL", "fish ~ log(lake) + I(log(lake)^2)", "~ 1", "~ log(lake)"),
    case(
        "rent-additive", "rent", "GA", "R ~ pb(Fl) + pb(A) + factor(H) + factor(loc)", "~ pb(Fl) + pb(A)",
        mgcv=f"gam(list(R ~ {spline('Fl')} + {spline('A')} + factor(H) + factor(loc), "
        f"~ {spline('Fl')} + {spline('A')}), gammals(), d)",
    ),
    case("bmi-bct-smooth", "dbbmi", "BCTo", f"bmi {LMS}", LMS, LMS, LMS),
    case(
        "rent99-district", "rent99", "GA", "rent ~ pb(area) + random(factor(district))", "~ area",
        mgcv=f"gam(list(rent ~ {spline('area')} + s(district, bs='re'), ~ area), gammals(), "
        "transform(d, district=factor(district)))",
    ),
    case("sites-gg", "sites", "GG", "y ~ pb(age) + sex + random(site)", "~ pb(age) + sex"),
]  # fmt: skip

MANY = {"name": "many-outcomes", "data": "outcomes", "family": "NO", "formulas": ["~ age + sex", "~ age"], "many": True}


def covariates(rows: int, rng: np.random.Generator) -> pd.DataFrame:
    return pd.DataFrame({f"x{i}": rng.normal(size=rows) for i in range(10)}, copy=False)


def counts(rows: int = 100_000) -> pd.DataFrame:
    data = covariates(rows, rng := np.random.default_rng(1))
    return data.assign(y=families.NBI().rvs(rng=rng, mu=np.exp(1 + data @ np.linspace(-0.2, 0.2, 10)), sigma=0.5))


def normal(rows: int) -> pd.DataFrame:
    data = covariates(rows, rng := np.random.default_rng(2))
    total = sum(data[f"x{i}"].to_numpy() * (i - 4) / 40 for i in range(10))
    data["y"] = 1 + 3 * total + np.exp(total) * rng.normal(size=rows)
    return data


def sites(rows: int = 50_000, count: int = 100, nu: float = 0.5) -> pd.DataFrame:
    """Generalised gamma, which is the gamma at nu = 1."""
    rng = np.random.default_rng(3)
    age, male, site = rng.uniform(1, 90, rows), rng.integers(2, size=rows), rng.integers(count, size=rows)
    mu = np.exp(5 + 0.4 * np.log(age) - 0.015 * age + 0.08 * male + rng.normal(0, 0.1, count)[site])
    y = families.GG().rvs(rng=rng, mu=mu, sigma=np.exp(-2.2 + 0.2 * np.sin(age / 15)), nu=nu)
    names = np.array([f"site{i}" for i in range(count)], dtype=object)
    return pd.DataFrame({"age": age, "sex": np.where(male, "m", "f"), "site": names[site], "y": y})


def outcomes(rows: int = 500, count: int = 2000) -> pd.DataFrame:
    rng = np.random.default_rng(4)
    age, male = rng.uniform(20, 80, (rows, 1)), rng.integers(2, size=(rows, 1))
    mean = age * rng.normal(0, 0.02, count) + male * rng.normal(0, 0.3, count)
    y = mean + np.exp(age * rng.normal(0, 0.005, count)) * rng.normal(size=(rows, count))
    first = pd.DataFrame({"age": age[:, 0], "sex": np.where(male[:, 0], "m", "f")})
    return pd.concat([first, pd.DataFrame(y).add_prefix("y")], axis=1)
