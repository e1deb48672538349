"""Tests of whole terms, and the table of smooth terms."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy import special

from ..model import FittedModel, SmoothTerm
from ..prediction.smooths import get_smooth, pieces


def term_test(fitted: FittedModel, which: str, columns: np.ndarray) -> tuple[float, float]:
    """The Wald statistic b'V^-1 b of some natural columns, and its reference degrees of freedom.

    A penalised direction that keeps the share f of its estimate counts 2f - f^2, which allows for lambda's having
    been chosen from the same data.
    """
    predictor, where = fitted.predictors[which], fitted.columns[which]
    lambdas = np.zeros(len(predictor.to_natural))
    for _, curve in predictor.penalised_curves:
        lambdas[curve.columns[len(curve.names) :]] = fitted.facts.penalties[which][curve.label].lam
    lambdas /= fitted.facts.dispersions[which]
    columns = columns[predictor.to_natural[columns].any(axis=1)]
    if not len(columns):
        return np.nan, 0
    mapping = predictor.to_natural[columns]
    if not lambdas[columns].any():  # the same hypothesis, in better-conditioned coordinates
        mapping = np.linalg.qr((mapping / np.linalg.norm(mapping, axis=1)[:, None]).T)[0].T
    covariance = mapping @ fitted.covariance[where, where] @ mapping.T
    sd = np.sqrt(np.abs(covariance.diagonal()))
    scaled = mapping @ fitted.coefs[where] / sd
    statistic = float(scaled @ np.linalg.pinv(covariance / np.outer(sd, sd), rcond=1e-14, hermitian=True) @ scaled)
    if not lambdas[columns].any():
        return statistic, len(columns)
    roots = np.sqrt(lambdas[columns])
    shrunk = np.clip(np.linalg.eigvalsh(covariance * np.outer(roots, roots)), 0, 1)
    return statistic, max(float(np.sum(1 - shrunk**2)), 1.0)


def smooth_table(fitted: FittedModel) -> pd.DataFrame:
    """Every smooth and random term: edf, lambda, an approximate F test that a curve is flat, and sd or powers."""
    rows = {}
    for which, predictor in fitted.predictors.items():
        for label, (smooth, curve) in pieces(predictor).items():
            fit, statistic, df = get_smooth(fitted, label, which), np.nan, np.nan
            if isinstance(smooth, SmoothTerm) and curve is not None:
                level = smooth.by is None or smooth.by_levels is not None
                flat = [i for i, name in enumerate(curve.names) if level and name.endswith(".constant")]
                statistic, df = term_test(fitted, which, np.delete(curve.columns, flat))
                statistic = statistic / df if df else np.nan
            p = special.fdtrc(df, fitted.df_inference, statistic)
            rows[f"{which}.{label}"] = which, label, fit.edf, fit.lam, statistic, df, p, fit.sd, fit.powers
    columns = ["parameter", "term", "edf", "lambda", "statistic", "ref_df", "p_value", "sd", "powers"]
    return pd.DataFrame(list(rows.values()), list(rows), columns)
