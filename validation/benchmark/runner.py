"""Runs each fitter in a process of its own, on data sets written to one folder."""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

from .. import published
from . import cases

HERE = Path(__file__).parent
#: The Python fitters, each with the option that names its interpreter, and the module that it needs.
PYTHON_PEERS = {"ondil": ("ondil", "ondil"), "PyPI gamlss": ("pypi_gamlss", "gamlss"), "glum": ("glum", "glum")}
R_PEERS = {"R gamlss": "gamlss"} | {name: name for name in ("mgcv", "lme4", "nlme", "glmmTMB", "survival", "fixest")}
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")


class Runner:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.options, self.folder = options, folder
        self.environment = os.environ | dict.fromkeys(THREAD_VARIABLES, str(options.threads))
        self.commands: dict[str, list[str] | None] = {"gamlsspy": [sys.executable, str(HERE / "worker.py"), "gamlsspy"]}

    def run(self, command: list[str]) -> str | None:
        """A command's last line of output, or None if it fails."""
        try:
            done = subprocess.run(command, env=self.environment, capture_output=True, text=True, check=True)
        except (OSError, subprocess.CalledProcessError):
            return None
        return done.stdout.strip().rpartition("\n")[2]

    def command(self, fitter: str) -> list[str] | None:
        """The command that times a fitter, or None if that is not installed."""
        if fitter not in self.commands:
            if fitter in R_PEERS:
                program, worker, name = self.options.rscript, "worker.R", R_PEERS[fitter]
                probe = ["-e", f"library({name}); library(jsonlite)"]
            else:
                option, name = PYTHON_PEERS[fitter]
                program, worker, probe = getattr(self.options, option), "worker.py", ["-c", f"import {name}, pandas"]
            found = program and self.run([program, *probe]) is not None
            self.commands[fitter] = [program, str(HERE / worker), name] if found else None
        return self.commands[fitter]

    def data(self, name: str) -> Path | None:
        """The file of a simulated data set, of the ratings, or of one from R's gamlss.data; None if it is missing."""
        file = self.folder / f"{name}.csv"
        if file.exists():
            return file
        if name in cases.SIMULATED:
            cases.SIMULATED[name]().to_csv(file, index=False)
        elif name == "ratings":
            try:
                published.read_ratings(self.options.data)[["rating", "year"]].to_csv(file, index=False)
            except OSError as error:
                print(f"The ratings are missing ({type(error).__name__}); use --data.", file=sys.stderr)
        else:
            self.run([self.options.rscript, str(HERE / "worker.R"), "export", name, str(file)])
        return file if file.exists() else None

    def rows(self, case: dict) -> int:
        """The number of rows that a case fits; 0 if they are missing."""
        file = self.data(case["data"])
        return 0 if file is None else file.read_bytes().count(b"\n") - 1 - case.get("held_out", 0)

    def time(self, fitter: str, case: dict) -> dict | str:
        """A fitter's figures on a case, or a word for why there are none."""
        if (fitter in ("mgcv", "ondil") and fitter not in case) or (fitter == "PyPI gamlss" and case.get("many")):
            return "-"
        command, file = self.command(fitter), self.data(case["data"])
        if command is None or file is None:
            return "missing"
        (description := self.folder / "case.json").write_text(json.dumps(case))
        line = self.run([*command, str(description), str(file)])
        return "-" if line is None else json.loads(line)
