"""Run the docs' growth reference on gamlss.data's dbbmi, and compare it with R's fit of the chosen model."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

from gamlsspy import lms

CENTILES = [0.4, 3, 50, 97, 99.6]


def main() -> int:
    parser = argparse.ArgumentParser("python -m validation.growth", description=__doc__)
    parser.add_argument("--rscript", default="Rscript", help="an Rscript that has gamlss")
    rscript = parser.parse_args().rscript
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "dbbmi.csv").as_posix()
        subprocess.run([rscript, "-e", f"write.csv(gamlss.data::dbbmi, '{file}', row.names = FALSE)"], check=True)
        chart = lms("bmi", "age", pd.read_csv(file), trans_x=True, progress=False)
        power = chart.steps["power"].iloc[0]
        subprocess.run([rscript, str(Path(__file__).with_name("reference.R")), str(power), file], check=True)
        r = pd.read_csv(file)
    print(f"{chart.family.name}, with age to the power {power}.")
    print(f"AIC {chart.aic:.2f} (R {r.aic[0]:.2f}), df {chart.df_fit:.2f} (R {r.df[0]:.2f}).")
    print(f"Largest difference in a z-score: {(chart.zscores(r) - r.z).abs().max():.4f}\n")
    gaps = (chart.centiles(r, CENTILES) / r[[f"{cent:g}" for cent in CENTILES]].to_numpy() - 1).abs()
    print("| Centile | Largest difference from R | Mean difference | Share of boys under it |\n|---:|---:|---:|---:|")
    for cent, share in chart.centile_shares(cent=CENTILES).iloc[0].items():
        print(f"| {cent:g} | {gaps[cent].max():.4%} | {gaps[cent].mean():.4%} | {share:.1f}% |")
    return int(gaps.max(axis=None) > 0.005)


if __name__ == "__main__":
    sys.exit(main())
