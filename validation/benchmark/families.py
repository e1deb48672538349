"""The time that each family takes for a fit, z-scores, three centiles and scores, against the time of BCT.

python -m validation.benchmark.families [NAME ...]

Exits with 1 if a family takes over ten times as long as BCT at any size of counts, or if its time grows with them.
"""

import sys
import time
import warnings

import numpy as np
import pandas as pd

from gamlsspy import GAMLSS, families
from tests.families import cases

ROWS = 5000
#: The most that a family may take, as a multiple of BCT's time.
LIMIT = 10.0
#: Counts are also timed with mu this many times larger. Small counts have short cuts, so growth is judged between
#: the two large sizes, and must stay under the limit that follows.
LARGER, GROWTH = (300.0, 300_000.0), 3.0
STEPS = ("fit", "z-scores", "centiles", "evaluate")

#: The first, and milder, set of parameters at which each family is tested.
PARAMS = {name: sets[0] for name, sets in cases.PARAMS.items()}


def simulate(name: str, factor: float = 1.0, varied: int = 2) -> pd.DataFrame:
    """Rows whose first ``varied`` parameters change with x, so that no two rows have the same distribution."""
    family, rng = families.get_family(name), np.random.default_rng(0)
    x, params = rng.uniform(-1, 1, ROWS), PARAMS[name] | {"mu": factor * PARAMS[name]["mu"]}
    for parameter in [p.name for p in family.parameters if p.fixed is None][:varied]:
        link = family.links[parameter]
        params[parameter] = link.inverse(link.link(params[parameter]) + 0.2 * x)
    return pd.DataFrame({"x": x, "y": family.rvs(rng=rng, **params), "bd": params.get("bd", 1)})


def seconds(name: str, factor: float = 1.0, varied: int = 2) -> np.ndarray:
    """Processor time for each of the steps: the lesser of two runs, unless the first is long."""
    family, data = families.get_family(name), simulate(name, factor, varied)
    free = [p.name for p in family.parameters if p.fixed is None]
    formulas = {parameter: "~ x" for parameter in free[:varied] if parameter != "mu"}
    terms = "x" if "mu" in free else "1"
    response = "cbind(y, bd - y)" if family.binomial else "y"
    runs: list[np.ndarray] = []
    while len(runs) < 2 and np.sum(runs) < 2.0:
        times = [time.process_time()]
        results = GAMLSS(f"{response} ~ {terms}", data, family=family, formulas=formulas).fit()
        times.append(time.process_time())
        results.zscores(data)
        times.append(time.process_time())
        results.centiles(data, [3, 50, 97])
        times.append(time.process_time())
        results.evaluate(data)
        runs.append(np.diff([*times, time.process_time()]))
    return np.min(runs, axis=0)


def has_large_counts(name: str) -> bool:
    """Whether mu sets the size of the family's counts, and is not a shape or a probability."""
    family = families.get_family(name)
    if family.kind != "discrete" or family.links["mu"].name != "log" or family.categories:
        return False
    return bool(family.isf(0.1, **PARAMS[name] | {"mu": LARGER[0] * PARAMS[name]["mu"]}) > LARGER[0])


def main(names: list[str]) -> int:
    warnings.simplefilter("ignore")
    unit, misses = min(seconds("BCT").sum() for _ in range(3)), []
    print(f"BCT takes {unit:.3f} s on {ROWS} rows.\n")
    print(f"{'family':20}", *(f"{step:>9}" for step in (*STEPS, "over BCT")))

    def report(name: str, factor: float) -> float:
        times, label = seconds(name, factor), name if factor == 1 else f"{name}, mu x {factor:g}"
        print(f"{label:20}", *(f"{value:9.3f}" for value in times), f"{times.sum() / unit:9.1f}", flush=True)
        return times.sum() / unit

    for name in names or PARAMS:
        ratios = [report(name, factor) for factor in (1.0, *(LARGER if has_large_counts(name) else ()))]
        if max(ratios) > LIMIT:
            misses.append(f"{name} takes over {LIMIT:g} times as long as BCT.")
        if len(ratios) > 1 and ratios[2] > GROWTH * ratios[1]:
            misses.append(f"The time of {name} grows with the size of the counts.")
    print("", *misses or ["Every family is within its limits."], sep="\n")
    return int(bool(misses))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
