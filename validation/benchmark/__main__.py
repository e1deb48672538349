"""Time gamlsspy beside other GAMLSS fitters and the specialist for each kind of model, then measure how it scales.

Each peer runs in its own environment, and one that is not there is reported as missing. The exit status is 1 if
a target is missed.
"""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path

from . import cases, scale
from .runner import Runner

PEERS = ("R gamlss", "mgcv", "ondil", "PyPI gamlss")
#: The least that R gamlss's time may be over ours: on average over the large cases; and, for its fit alone, on
#: average over the everyday cases and on each of them.
LARGE_MEAN, EVERYDAY_MEAN, EVERYDAY_LEAST = 100, 8, 2


def speed(runner: Runner, chosen: list[dict]) -> list[str]:
    """Print the table of ratios, and return the targets missed."""
    print("| Case | Rows | gamlsspy | R gamlss | R, fit alone | mgcv | ondil | PyPI gamlss | Our AIC minus R's |")
    print("|---" + "|---:" * 8 + "|")
    missed, large, alone = [], [], []
    for case in chosen:
        name, rows = case["name"], runner.rows(case)
        if not rows:
            print(f"| {name} | data missing |" + " |" * 7)
            continue
        ours = runner.time("gamlsspy", case)
        if isinstance(ours, str) or not ours["converged"]:
            missed.append(f"{name}: gamlsspy failed")
            continue
        found = {peer: runner.time(peer, case) for peer in PEERS}
        cells = {
            peer: f"{x['seconds'] / ours['seconds']:.1f}" if isinstance(x, dict) else x for peer, x in found.items()
        }
        for peer, theirs in found.items():
            if isinstance(theirs, str):
                continue
            least = 20 if case.get("many") else 5 if peer == "R gamlss" and rows > 1000 else 1
            if theirs["seconds"] < least * ours["seconds"]:
                missed.append(f"{name}: under {least} times {peer}")
            if not case.get("smooth") and ours["deviance"] > theirs["deviance"] + 0.01:
                missed.append(f"{name}: deviance {ours['deviance'] - theirs['deviance']:.3f} over that of {peer}")
        r, fit_alone, gap = found["R gamlss"], "-", "-"
        if isinstance(r, dict):
            fit_alone, gap = f"{r['fit_seconds'] / ours['seconds']:.1f}", f"{ours['aic'] - r['aic']:+.3f}"
            if ours["aic"] > r["aic"] + 1:
                missed.append(f"{name}: AIC {gap} from R's")
            if rows > 1000:
                large.append(r["seconds"] / ours["seconds"])
                alone.append(r["fit_seconds"] / ours["seconds"])
        ratios = [cells["R gamlss"], fit_alone, *(cells[peer] for peer in PEERS[1:])]
        print(f"| {name} | {rows:,} | {1000 * ours['seconds']:.1f} ms | {' | '.join(ratios)} | {gap} |", flush=True)
    if large:
        mean, mean_alone = statistics.geometric_mean(large), statistics.geometric_mean(alone)
        print(
            f"\nGeometric mean against R gamlss, over 1,000 rows: {mean:.1f} ({mean_alone:.1f} against its fit alone)."
        )
        missed += [f"the geometric mean is under {LARGE_MEAN}"] * (mean < LARGE_MEAN)
    return missed


def _pair(runner: Runner, case: dict, peer: str, missed: list[str]) -> tuple[dict, dict] | None:
    """Our figures and a peer's, if both have some. A worse or failed fit of ours is added to `missed`."""
    theirs = runner.time(peer, case)
    if isinstance(theirs, str):
        print(f"| {case['name']} | {peer}: {'missing' if theirs == 'missing' else 'failed'} |", flush=True)
        return None
    ours = runner.time("gamlsspy", case)
    if isinstance(ours, str) or not ours["converged"]:
        missed.append(f"{case['name']}: gamlsspy failed")
        return None
    if not case["smooth"] and ours["deviance"] > theirs["deviance"] + 0.01:
        missed.append(f"{case['name']}: deviance {ours['deviance'] - theirs['deviance']:.3f} over that of {peer}")
    return ours, theirs


def specialists(runner: Runner, chosen: list[dict]) -> list[str]:
    print("\n| Case | Rows | Specialist | Its time | gamlsspy | Ratio | Target |\n|---|---:|---" + "|---:" * 4 + "|")
    missed: list[str] = []
    for case in chosen:
        if pair := _pair(runner, case, case["peer"], missed):
            ours, theirs = (1000 * found["seconds"] for found in pair)
            cells = f"{runner.rows(case):,} | {case['peer']} | {theirs:,.0f} ms | {ours:,.0f} ms | {theirs / ours:.1f}"
            print(f"| {case['name']} | {cells} | {case['target']} |", flush=True)
            if "held_out" in case:
                mine, other = (found["deviance"] / 2 / case["held_out"] for found in pair)
                print(f"| {case['name']}: held-out log score | | {case['peer']} | {other:.3f} | {mine:.3f} | | |")
            missed += [f"{case['name']}: under {case['target']} times {case['peer']}"] * (
                theirs < case["target"] * ours
            )
    return missed


def everyday(runner: Runner, chosen: list[dict]) -> list[str]:
    print("\n| Case | Rows | R gamlss, fit alone | gamlsspy, with standard errors | Ratio |\n|---" + "|---:" * 4 + "|")
    missed: list[str] = []
    ratios = []
    for case in chosen:
        if pair := _pair(runner, case, "R gamlss", missed):
            ours, theirs = 1000 * pair[0]["seconds"], 1000 * pair[1]["fit_seconds"]
            ratios.append(theirs / ours)
            cells = f"{runner.rows(case):,} | {theirs:.1f} ms | {ours:.1f} ms | {ratios[-1]:.1f}"
            print(f"| {case['name']} | {cells} |", flush=True)
            missed += [f"{case['name']}: under {EVERYDAY_LEAST} times R gamlss"] * (ratios[-1] < EVERYDAY_LEAST)
    if ratios:
        mean = statistics.geometric_mean(ratios)
        print(f"\nGeometric mean over the everyday fits: {mean:.1f}. The least is {min(ratios):.1f}.")
        missed += [f"the everyday mean is under {EVERYDAY_MEAN}"] * (mean < EVERYDAY_MEAN)
    return missed


def scaling(runner: Runner) -> list[str]:
    print("\n| Measurement | Figure | Limit |\n|---|---:|---:|")
    missed = []
    for name in scale.MEASUREMENTS:
        line = runner.run([sys.executable, "-m", scale.__name__, name])
        for title, figure, limit in json.loads(line) if line else [(f"{name} failed", float("inf"), 0)]:
            print(f"| {title} | {figure:.2f} | {'-' if limit is None else limit} |", flush=True)
            missed += [title] * (limit is not None and figure > limit)
    return missed


def main() -> int:
    tables = {
        "gamlss": (speed, [*cases.CASES, cases.MANY]),
        "specialists": (specialists, cases.SPECIALISTS),
        "everyday": (everyday, cases.EVERYDAY),
    }
    known = [*tables, "scale", *(case["name"] for _, listed in tables.values() for case in listed)]
    parser = argparse.ArgumentParser("python -m validation.benchmark", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"tables or cases to run (default: all): {', '.join(known)}")
    parser.add_argument("--rscript", default="Rscript", help="an Rscript that has jsonlite and the R peers")
    parser.add_argument("--ondil", metavar="PYTHON", help="a Python that has ondil and pandas")
    parser.add_argument("--pypi-gamlss", metavar="PYTHON", help="a Python that has PyPI's gamlss")
    parser.add_argument("--glum", metavar="PYTHON", default=sys.executable, help="a Python that has glum")
    parser.add_argument("--data", type=Path, metavar="FOLDER", help="the folder that holds ratings.csv")
    parser.add_argument("--threads", type=int, default=1, help="for every fitter (default: 1)")
    options = parser.parse_args()
    names = options.names or known
    if unknown := set(names) - set(known):
        parser.error(f"there is no case {unknown.pop()}")
    missed = []
    with tempfile.TemporaryDirectory() as folder:
        runner = Runner(options, Path(folder))
        print("A ratio is a peer's time over ours; '-' where it cannot fit the model.\n")
        for title, (table, listed) in tables.items():
            if chosen := [case for case in listed if title in names or case["name"] in names]:
                missed += table(runner, chosen)
        if "scale" in names:
            missed += scaling(runner)
    print("", *(f"MISSED: {target}" for target in missed), sep="\n")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
