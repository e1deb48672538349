"""Time gamlsspy beside R's gamlss, mgcv, ondil and PyPI's gamlss, then measure how it scales.

Each peer runs in its own environment, and one that is not there is reported as missing. The exit status is 1 if
a target is missed.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

from .. import published
from . import cases, scale

HERE = Path(__file__).parent
PEERS = ("R gamlss", "mgcv", "ondil", "PyPI gamlss")


class Runner:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.folder = folder
        threads = dict.fromkeys(
            ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"], str(options.threads)
        )
        self.environment = os.environ | threads
        r, python = str(HERE / "worker.R"), str(HERE / "worker.py")
        self.commands = {"gamlsspy": [sys.executable, python, "gamlsspy"]}
        for peer, command, probe in (
            ("R gamlss", [options.rscript, r, "gamlss"], ["-e", "library(gamlss); library(jsonlite)"]),
            ("mgcv", [options.rscript, r, "mgcv"], ["-e", "library(mgcv); library(jsonlite)"]),
            ("ondil", [options.ondil, python, "ondil"], ["-c", "import ondil, pandas"]),
            ("PyPI gamlss", [options.pypi_gamlss, python, "gamlss"], ["-c", "import gamlss"]),
        ):
            if command[0] and self.run([command[0], *probe]) is not None:
                self.commands[peer] = command

    def run(self, command: list[str]) -> str | None:
        """A command's last line of output, or None if it fails."""
        try:
            done = subprocess.run(command, env=self.environment, capture_output=True, text=True, check=True)
        except (OSError, subprocess.CalledProcessError):
            return None
        return done.stdout.strip().rpartition("\n")[2]

    def time(self, fitter: str, case: dict) -> dict | str:
        """A fitter's figures on a case, or a word for why there are none."""
        if (fitter in ("mgcv", "ondil") and fitter not in case) or (fitter == "PyPI gamlss" and case.get("many")):
            return "-"
        if fitter not in self.commands:
            return "missing"
        (description := self.folder / "case.json").write_text(json.dumps(case))
        line = self.run([*self.commands[fitter], str(description), str(self.folder / f"{case['data']}.csv")])
        return "-" if line is None else json.loads(line)


def write_data(runner: Runner, options: argparse.Namespace) -> None:
    made = {
        "simulation": published.simulated(),
        "counts": cases.counts(),
        "sites": cases.sites(),
        "outcomes": cases.outcomes(),
    }
    try:
        made["ratings"] = published.read_ratings(options.data)[["rating", "year"]]
    except OSError as error:
        print(f"The ratings are missing ({type(error).__name__}); use --data.\n")
    for name, data in made.items():
        data.to_csv(runner.folder / f"{name}.csv", index=False)
    runner.run([options.rscript, str(HERE / "worker.R"), "export", str(runner.folder)])


def speed(runner: Runner, chosen: list[dict]) -> list[str]:
    """Print the table of ratios, and return the targets missed."""
    print("| Case | Rows | gamlsspy | R gamlss | R, fit alone | mgcv | ondil | PyPI gamlss | Our AIC minus R's |")
    print("|---" + "|---:" * 8 + "|")
    missed, large, alone = [], [], []
    for case in chosen:
        name, file = case["name"], runner.folder / f"{case['data']}.csv"
        if not file.exists():
            print(f"| {name} | data missing |" + " |" * 7)
            continue
        rows, ours = len(pd.read_csv(file, usecols=[0])), runner.time("gamlsspy", case)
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
        missed += ["the geometric mean is under 20"] * (mean < 20)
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
    every = {case["name"]: case for case in [*cases.CASES, cases.MANY]}
    parser = argparse.ArgumentParser("python -m validation.benchmark", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"what to run (default: all): {', '.join(every)}, scale")
    parser.add_argument("--rscript", default="Rscript", help="an Rscript that has gamlss, mgcv and jsonlite")
    parser.add_argument("--ondil", metavar="PYTHON", help="a Python that has ondil and pandas")
    parser.add_argument("--pypi-gamlss", metavar="PYTHON", help="a Python that has PyPI's gamlss")
    parser.add_argument("--data", type=Path, metavar="FOLDER", help="the folder that holds ratings.csv")
    parser.add_argument("--threads", type=int, default=1, help="for every fitter (default: 1)")
    options = parser.parse_args()
    names = options.names or [*every, "scale"]
    if unknown := set(names) - {*every, "scale"}:
        parser.error(f"there is no case {unknown.pop()}")
    missed = []
    with tempfile.TemporaryDirectory() as folder:
        runner = Runner(options, Path(folder))
        if chosen := [every[name] for name in names if name in every]:
            write_data(runner, options)
            print("A peer's column is its time over ours; '-' where it cannot fit the model.\n")
            missed += speed(runner, chosen)
        if "scale" in names:
            missed += scaling(runner)
    print("", *(f"MISSED: {target}" for target in missed), sep="\n")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
