"""The benchmark's models and simulated data. A case names the peers that can fit it, in their own terms."""

import numpy as np
import pandas as pd

from gamlsspy import families

from .. import published

TEN = " + ".join(f"x{i}" for i in range(10))
RENT = "Fl + A + factor(H) + factor(loc)"
LMS = "~ pb(age^0.4)"


def spline(x: str) -> str:
    return f"s({x}, bs='ps', k=23)"


def case(name: str, data: str, family: str, *formulas: str, **peers: object) -> dict:
    smooth = any(term in " ".join(formulas) for term in ("pb(", "cs(", "te(", "random(", "|", "bs="))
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

LASSO = f"ri({', '.join(f'x{i}' for i in range(120))}, Lp=1, method='GAIC', k={np.log(1000):.2f})"
SERIES = "y ~ x + ar1(factor(t) + 0 | g)"
THREE = " + ".join(spline(f"x{i}") for i in range(3))

#: Each with the tool that a user would otherwise pick, and the least that its time may be over ours. If the last rows
#: are `held_out`, the deviance is taken on those.
SPECIALISTS = [
    case("three-factors", "tariff", "GA", "y ~ a + b + c", peer="glum", glum="gamma", target=2),
    case("400-levels", "regions", "PO", "y ~ x + g", peer="glum", glum="poisson", target=2),
    case(
        "crossed", "crossed", "NO", "y ~ x + (1 | a) + (1 | b)",
        peer="lme4", lme4="lmer(y ~ x + (1 | a) + (1 | b), d)", target=2,
    ),
    case(
        "three-smooths", "additive", "GA", "y ~ pb(x0) + pb(x1) + pb(x2)",
        peer="mgcv", mgcv=f"bam(y ~ {THREE}, Gamma('log'), d, discrete=TRUE)", target=2,
    ),
    case(
        "2000-random-levels", "clusters", "PO", "y ~ x + (1 | g)",
        peer="glmmTMB", glmmTMB="glmmTMB(y ~ x + (1 | g), d, poisson)", target=2,
    ),
    case(
        "censored", "lifetimes", "WEI", f"Surv(y, event) ~ {TEN}",
        peer="survival", survival=f"survreg(Surv(y, event) ~ {TEN}, d)", target=2,
    ),
    case(
        "tensor", "surface", "GA", "y ~ te(x0, x1)",
        peer="mgcv", mgcv="gam(y ~ te(x0, x1), Gamma('log'), d, method='REML')", target=2,
    ),
    case("lasso", "prices", "JSU", f"y ~ {LASSO}", f"~ {LASSO}", peer="ondil", ondil="JSU", held_out=1000, target=2),
    case(
        "2900-fixed-levels", "panel", "PO", "y ~ x + a + b",
        peer="fixest", fixest="fepois(y ~ x | a + b, d)", target=2,
    ),
    case("factors-and-numbers", "claims", "PO", "y ~ x + u + v + a + b + c", peer="glum", glum="poisson", target=2),
    case(
        "ar1-errors", "visits", "NO", "y ~ x + (1 | g)", keywords={"correlation": "corAR1(form = ~t | g)"},
        peer="nlme", nlme="lme(y ~ x, d, ~1 | g, corAR1(form = ~t | g))", target=2,
    ),
    case("ar1-effects", "series", "PO", SERIES, peer="glmmTMB", glmmTMB=f"glmmTMB({SERIES}, d, poisson)", target=2),
    case(
        "factor-smooth", "curves", "NO", "y ~ s(x, g, bs='fs')",
        peer="mgcv", mgcv="bam(y ~ s(x, g, bs='fs'), data=d, discrete=TRUE)", target=2,
    ),
]  # fmt: skip

#: Models of the size that the GAMLSS books fit, on the data sets of gamlss.data.
EVERYDAY = [
    case(f"{data}-{family.lower()}", data, family, *formulas, fit_alone=True)
    for data, family, *formulas in [
        ("abdom", "NO", "y ~ poly(x, 3)", "~ x"),
        ("abdom", "LO", "y ~ pb(x)", "~ pb(x)"),
        ("abdom", "BCT", "y ~ pb(x)", "~ pb(x)"),
        ("abdom", "TF", "y ~ cs(x, df=3)", "~ x"),
        ("aep", "BB", "cbind(noinap, los - noinap) ~ factor(ward) + loglos + factor(year)", "~ factor(year)"),
        ("aids", "PO", "y ~ x + factor(qrt)"),
        ("aids", "NBI", "y ~ pb(x) + factor(qrt)"),
        ("CD4", "NO", "cd4 ~ pb(age)", "~ pb(age)"),
        ("fabric", "PIG", "y ~ x"),
        ("film90", "NO", "lborev1 ~ pb(lboopen)"),
        ("LGAclaims", "NBI", "Claims ~ factor(SD) + L_Popdensity + L_KI + L_Accidents + L_Population"),
        ("mvi", "ZAGA", "claimcst0 ~ factor(agecat) + area", "~ 1", "~ factor(agecat)"),
        ("parzen", "WEI3", "snowfall ~ 1"),
        ("plasma", "LOGNO", "retplasma ~ age + factor(sex) + bmi + alcohol", "~ age"),
        ("rent", "GA", f"R ~ {RENT}"),
        ("rent", "IG", f"R ~ {RENT}", "~ Fl + A"),
        ("rent", "BCCGo", "R ~ pb(Fl) + pb(A) + factor(H) + factor(loc)", "~ pb(Fl) + pb(A)"),
        ("species", "NBI", "fish ~ log(lake) + I(log(lake)^2)", "~ log(lake)"),
        ("usair", "GA", "y ~ x1 + x2 + x3 + x4 + x5 + x6"),
        ("tse", "JSU", "ret ~ 1"),
    ]
]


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


def grouped(rows: int, family: str, slope: float = 0.2, **levels: int) -> pd.DataFrame:
    """A response with normal effects of each factor, and a covariate unless `slope` is 0."""
    rng = np.random.default_rng(5)
    data = pd.DataFrame({"x": rng.normal(size=rows)})
    eta = 1 + slope * data["x"].to_numpy()
    for name, count in levels.items():
        codes = rng.integers(count, size=rows)
        eta += rng.normal(0, 0.3, count)[codes]
        data[name] = pd.Categorical.from_codes(codes, [f"{name}{i}" for i in range(count)])
    draw = {"NO": rng.normal, "PO": lambda e: rng.poisson(np.exp(e)), "GA": lambda e: rng.gamma(3, np.exp(e) / 3)}
    return data.drop(columns=[] if slope else "x").assign(y=draw[family](eta))


def additive(rows: int, twist: float = 0.0) -> pd.DataFrame:
    """A gamma response with three curves. `twist` adds an interaction of the first two covariates."""
    rng = np.random.default_rng(6)
    x = rng.random((3, rows))
    eta = np.sin(6 * x[0]) / 2 + (x[1] - 0.5) ** 2 + np.exp(-5 * x[2]) / 2 + twist * x[0] * np.cos(4 * x[1])
    return pd.DataFrame(x.T).add_prefix("x").assign(y=rng.gamma(4, np.exp(eta) / 4))


def lifetimes(rows: int = 100_000) -> pd.DataFrame:
    """Weibull times, of which about a third are censored."""
    data = covariates(rows, rng := np.random.default_rng(7))
    time, end = np.exp(data @ np.linspace(-0.2, 0.2, 10)) * rng.weibull(1.5, rows), rng.exponential(2, rows)
    return data.assign(y=np.minimum(time, end), event=1 * (time <= end))


def autoregressive(rng: np.random.Generator, count: int, length: int, phi: float) -> np.ndarray:
    """Some AR(1) series of variance 1, one a row."""
    found = rng.normal(size=(count, length))
    for j in range(1, length):
        found[:, j] = phi * found[:, j - 1] + np.sqrt(1 - phi**2) * found[:, j]
    return found


def prices(rows: int = 2000) -> pd.DataFrame:
    """120 correlated columns, of which ten act on the location and three on the scale."""
    x = autoregressive(rng := np.random.default_rng(8), rows, 120, 0.8)
    mu, sigma = x[:, :100:10] @ np.linspace(-1.5, 1.5, 10), np.exp(0.5 + x[:, 5:80:25] @ [0.3, -0.2, 0.15])
    return pd.DataFrame(x).add_prefix("x").assign(y=families.JSU().rvs(rng=rng, mu=mu, sigma=sigma, nu=0.5, tau=1.5))


def claims(rows: int = 50_000) -> pd.DataFrame:
    u, v = np.random.default_rng(9).normal(size=(2, rows))
    return grouped(rows, "PO", a=8, b=22, c=400).assign(u=u, v=v)


def repeated(count: int, length: int, kind: str) -> pd.DataFrame:
    """Groups seen at equal times, with an intercept and AR(1) "errors", AR(1) "effects" on counts, or own "curves"."""
    rng, shape = np.random.default_rng(10), (count, length)
    x, series, own = rng.random(shape), autoregressive(rng, *shape, 0.6), rng.normal(size=(3, count, 1))
    y = {
        "errors": x + own[0] + series,
        "effects": rng.poisson(np.exp(1 + x / 2 + series / 2)),
        "curves": own[0] + (1 + own[1] / 2) * np.sin(6 * x + own[2] / 2) + rng.normal(0, 0.5, shape),
    }[kind]
    g, t = np.indices(shape).reshape(2, -1)
    return pd.DataFrame({"g": [f"g{i}" for i in g], "t": t + 1, "x": x.ravel(), "y": y.ravel()})


SIMULATED = {
    "simulation": published.simulated,
    "counts": counts,
    "sites": sites,
    "outcomes": outcomes,
    "tariff": lambda: grouped(200_000, "GA", 0, a=10, b=20, c=40),
    "regions": lambda: grouped(50_000, "PO", g=400),
    "crossed": lambda: grouped(50_000, "NO", a=2500, b=800),
    "clusters": lambda: grouped(20_000, "PO", g=2000),
    "additive": lambda: additive(200_000),
    "surface": lambda: additive(20_000, twist=1),
    "lifetimes": lifetimes,
    "prices": prices,
    "panel": lambda: grouped(400_000, "PO", a=2500, b=400),
    "claims": claims,
    "visits": lambda: repeated(2000, 15, "errors"),
    "series": lambda: repeated(200, 50, "effects"),
    "curves": lambda: repeated(150, 40, "curves"),
}
