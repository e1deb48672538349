"""The generalised R-squared, which needs a fit of the null model."""

from __future__ import annotations

import numpy as np

from ..formula import update_formula
from ..inference.evidence import Basis
from ..model import FittedModel
from .candidates import CandidateFitter


def generalised_r2(fitted: FittedModel, type: str = "cox-snell") -> float:
    """R's ``Rsq``: 1 - (L0 / L)^(2 / n), against the same family with constant parameters and the offsets."""
    if type not in ("cox-snell", "cragg-uhler"):
        raise ValueError(f"type must be 'cox-snell' or 'cragg-uhler', not {type!r}.")
    training = fitted.training
    constant = {name: " + ".join(["~ 1", *design.offsets]) for name, design in training.frame.designs.items()}
    spec = fitted.spec.changed(
        {name: update_formula(fitted.spec.formulas[name], text) for name, text in constant.items()}
    )
    null, total = CandidateFitter.of(fitted).fit(spec).facts.global_deviance, training.observations.total_weight
    r2 = -np.expm1((Basis.of([fitted]).unadjusted(fitted)[0] - null) / total)
    return float(r2 if type == "cox-snell" else r2 / -np.expm1(-null / total))
