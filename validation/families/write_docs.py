"""Writes docs/families.md from the families' declarations and docstrings.

python -m validation.families.write_docs
"""

import inspect
from pathlib import Path

from gamlsspy import families
from validation.families.typeset import typeset

PAGE = Path(__file__).parents[2] / "docs" / "families.md"

INTRODUCTION = """\
# Families

<!-- Written by validation/families/write_docs.py: edit that script or the families' docstrings. -->

A family is the distribution of the response. These are common first choices, and
[`choose_family`](choosing.md) compares any of them on your data.

| The response is | Start with | For more flexibility |
|---|---|---|
| Any real number | NO | TF for heavy tails; SHASHo or JSU for skewness too |
| Positive | GA, LOGNO, WEI | BCCGo, BCPEo and BCTo, as in growth charts; GG |
| Positive or exactly zero | ZAGA | TWEEDIE |
| A proportion | BE | BEINF or ORDBETA, if it can be exactly 0 or 1 |
| A count | PO | NBI for overdispersion; ZIP or ZINBI for extra zeros; CMP for underdispersion |
| Successes out of trials | BI | BB for overdispersion |
| An ordered category | OL | |
| A yearly maximum | GEV | GLO, PE3 |

There are {count} families. GEV, GPD, GLO, PE3, TWEEDIE, ORDBETA, CMP and OL are not in R's gamlss.dist 6.1-1; the
others have its names, parameterisations and default links. Give a model a name, `family="BCT"`, or an instance with
other links, `family=families.BCT(mu_link="log")`. Families can be
[censored, truncated, clipped, inflated or mixed](responses.md). `LMS` is [Cole's formula](charts.md#lms-tables).
[Custom families](custom-families.md) covers your own families and links, and log and logit versions of these.

## Distribution functions

Parameters go by keyword, and all arguments broadcast. The binomial types also take `bd`, the number of trials.

```python
from gamlsspy import families

bct = families.BCT()
bct.cdf([18, 20, 25], mu=20, sigma=0.1, nu=-1, tau=8)

counts = families.Distribution("NBI", {{"mu": [2, 20], "sigma": 0.5}})
counts.interval(0.9)
counts.rvs(size=(1000, 2), rng=1)
```

| Method | Returns |
|---|---|
| `pdf`, `logpdf` | The density; for a count or an atom, its probability. 0 and `-inf` outside the support. |
| `cdf`, `logcdf`, `sf`, `logsf` | P(Y ≤ y) and P(Y > y). The log forms stay finite after the others underflow. |
| `ppf`, `isf` | The least y in the support with `cdf(y) >= q`, or with `sf(y) <= q`. |
| `log_between(start, end)` | log P(start < Y ≤ end), accurate also for an interval that is narrow or far out. |
| `hazard` | The density over P(Y > y); for a count or an atom, P(Y = y) over P(Y ≥ y). |
| `expected_shortfall(level, tail)` | The mean above the quantile at `level`; with `tail="lower"`, below it. |
| `rvs(size, rng)` | Draws, as floats. `rng` is a seed or a NumPy generator. |
| `mean`, `var` | Infinite if a tail is too heavy; NaN if both tails leave the mean undefined. |
| `zscore(y, u)` | The normalised quantile residual. `u`, from 0 to 1, places it within the probability of an atom. |

A `Distribution` is a family with values for its parameters. It has the same methods, and adds `std`, `median` and
`interval`. NaN in an argument gives NaN in that row.
A parameter outside its domain, or a probability outside [0, 1], is a `ValueError`.

The cdfs of GIG, SEP, SEP1, SEP2, ST1 and ST2 are integrated numerically, and those of several count families are
summed. They cost 10 to 100 times as much as a closed form, and a quantile as much as one to four cdfs. On many
rows, small counts are summed by a recurrence, which is quicker than a closed form. A row's result can therefore depend
on the other rows in its last few digits, about the twelfth. The log-probability of a count y has a rounding error of
up to about 1e-14 y, so a quantile in the tens of millions can be off by one, and larger ones by more.

## Likelihoods with several maxima

A fit finds a local maximum of the likelihood. In these families there may be others, or none at all.

| Family | What a fit does |
|---|---|
| SN1, SEP, SEP1, SEP2, ST1, ST2, NOF | Climbs from several values of nu and keeps the best. |
| BCT, BCTo | Finds the maximum with little truncation. `start_from` can reach another, at `sigma * abs(nu) > 1`. |
| BCCG, BCPE, BCT | With `sigma * abs(nu)` over about 0.6, a fit can follow a ridge to infinite sigma, and warns. |
| PE, PE2, BCPE, GT, SEP types | With a power under 1, each row is a local maximum in mu: the start matters a little. |
| GEV, GPD | With a shape under -0.5 the standard errors do not hold, and under -1 the likelihood is unbounded. |
| PE3 | With `abs(nu)` over 1.41 the standard errors do not hold, and over 2 the likelihood is unbounded. |
| GLO | With `abs(nu)` over 0.5 the standard errors do not hold, and over 1 the likelihood is unbounded. |
| RGE | With nu over 1 the likelihood is unbounded at the lower end of the support. |

## Links

A link turns a parameter into the linear predictor that its formula describes. Any parameter can take any link.
A fit keeps each parameter inside its domain, whatever the link's range.

| Link | Range of the parameter |
|---|---|
{links}

## Differences from R

| Case | Here |
|---|---|
| `logpdf` outside the support | `-inf`, where R often gives 0. |
| A limit, such as NBI with a tiny sigma or TF with a huge nu | The exact density; R switches to the simpler family. |
| A moment that does not exist | Infinite or NaN. BCCG and BCPE have an infinite mean for -1 ≤ nu < 0: use the median. |
| sigma of EGB2 and GB2 | Positive. A negative sigma is the same as exchanging nu and tau. |
| A response of 0 in EXP or a Pareto family | Outside the support, as for the other continuous positive families. |

## Reading the tables

In the definitions, $f$ is the density, $F$ the cdf and $P(y)$ the probability of a count. Unless stated,
$z = (y - \\mu) / \\sigma$. $\\phi$ and $\\Phi$ are the standard normal density and cdf, and $t$ and $T$ are those of
Student's t. $\\Gamma$ is the gamma function, and $B$ the beta function.

The mean is written as Python, with `G` for the gamma function and `kv` for the modified Bessel function K. Where no
formula is given, `mean()` computes it all the same. The SciPy line is the same distribution as a call of `scipy.stats`.
Each parameter's default link is in brackets.
"""

SECTIONS = {
    "The real line": lambda family: family.support == families.REAL,
    "Positive values": lambda family: family.kind == "continuous" and family.support.high > 1,
    "Proportions": lambda family: family.kind == "continuous",
    "Continuous, with atoms at 0 or 1": lambda family: family.kind == "mixed",
    "Successes out of bd trials": lambda family: family.binomial,
    "Categories": lambda family: family.categories > 0,
    "Counts": lambda family: True,
}


def fields(family):
    """The parts of a family's docstring: its definition, and the lines that start with Mean or SciPy."""
    definition, _, rest = inspect.cleandoc(type(family).__doc__).partition("\n\n")
    return {"Definition": definition} | dict(line.split(": ", 1) for line in rest.splitlines())


def table_row(family):
    text = {key: value.replace("``", "`") for key, value in fields(family).items()}
    parameters = "<br>".join(
        f"{p.name}: {p.meaning} ({p.link if p.fixed is None else 'held fixed'})" for p in family.parameters
    )
    support = "whole numbers from 0 to bd" if family.binomial else family.support
    facts = [f"*{key}:* {text[key]}" for key in ("Mean", "SciPy") if key in text]
    definition = "<br>".join([typeset(text["Definition"]), f"*Support:* {support}", *facts])
    return f"| **{family.name}**<br>{family.description} | {definition} | {parameters} |"


def page():
    links = "\n".join(f"| `{name}` | {link.range} |" for name, link in families.LINKS.items())
    lines = [INTRODUCTION.format(count=len(families.FAMILIES), links=links)]
    remaining = [cls() for cls in families.FAMILIES.values()]
    for title, belongs in SECTIONS.items():
        lines += [f"## {title}", "", "| Family | Definition | Parameters |", "|---|---|---|"]
        lines += [*(table_row(family) for family in remaining if belongs(family)), ""]
        remaining = [family for family in remaining if not belongs(family)]
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
