"""Bringing the contents of older files up to the present `schema`. Each function goes up one version."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ..fitting.inner.steps import model_at
from ..inference.sandwich import dispersion_scale
from ..model import FittedModel, working_problem
from ..model.effects import split_errors, typical_level
from ..model.random_terms import group_name

_FIT_KEYS = (
    "method",
    "n_cyc",
    "c_crit",
    "global_deviance",
    "df_fit",
    "converged",
    "warnings",
    "n_cycles",
    "n_newton",
    "deviance_path",
)


def _from_1_to_2(old: dict[str, Any]) -> dict[str, Any]:
    """Version 1 kept the random effects among the other coefficients, and one covariance for them all."""
    fit, parts, head = old["fit"], old["parameters"], old["covariance"]["head"]
    fixed = np.concatenate([part["start"] + np.arange(_width(part)) for part in parts.values()])
    weights = None if old["data"] is None else old["data"]["weights"]
    # Only the rows say whether the weights were whole numbers; version 1 treated whole ones as frequencies.
    whole = weights is not None and not (weights % 1).any()
    return {
        "family": old["family"],
        "fixed": old["fixed"],
        "defaulted": old["defaulted"],
        "response": _floats(old["response"]),
        "parameters": {
            name: _parameter(part, fit["penalties"][name], fit["dispersions"][name]) for name, part in parts.items()
        },
        "coefficients": old["coefficients"][fixed],
        "covariance": {
            "matrix": head[np.ix_(fixed, fixed)],
            "kind": fit["cov_type"],
            "options": {},
            "model_based": None,
            "column": fit["groups_column"],
            "df_inference": fit["df_inference"],
            "use_t": True,
        },
        "groups": _groups(old, fixed),
        "marginal": None,
        "rows": {
            **{key: fit[key] for key in ("nobs", "n_dropped", "n_atoms", "has_denominators", "missing", "fingerprint")},
            "weights": fit["weights_column"] or fit["has_weights"] or None,
            "weight_keyword": "freq_weights" if whole else "weights",
            "sampling": weights is not None and not whole,
            "subset": fit["has_subset"] or None,
            "span": None,
            "asymmetry": None,
        },
        "fit": {key: fit[key] for key in _FIT_KEYS} | {"restrain": True, "release": "0.1.0"},
        "data": old["data"] and old["data"] | {"frame": _frame(old["data"]["frame"]), "clusters": None},
    }


def _floats(value: Any) -> Any:
    """Formulas had a spelling of their own for numbers that are not finite."""
    if isinstance(value, dict):
        return float(value["$float"]) if "$float" in value else {key: _floats(item) for key, item in value.items()}
    return [_floats(item) for item in value] if isinstance(value, list) else value


def _width(part: dict[str, Any]) -> int:
    curves = [curve for smooth in part["smooths"] for curve in smooth["curves"]]
    return part["whitening"]["matrix"].shape[1] + sum(len(curve["columns"]) - len(curve["names"]) for curve in curves)


def _parameter(part: dict[str, Any], penalties: dict[str, Any], dispersion: float) -> dict[str, Any]:
    smooths, randoms = {}, {}
    for smooth in part["smooths"]:
        label, state = smooth["label"], smooth["term"]
        if label in part["effects"]:
            argument = label[label.index("(") + 1 : -1].split(", ")[0].removeprefix("x=")
            about = {
                "group": group_name(argument),
                "key": smooth["keys"][0],
                "names": ["Intercept"],
                "correlated": True,
            }
            randoms[label] = about | {"lam": state["lam"], "df": state["df"], "basis": np.ones((1, 1))}
        else:
            same = {key: smooth[key] for key in ("built_in", "keys", "by", "by_levels", "by_centre", "curves")}
            smooths[label] = same | {"state": state}
    return {
        "design": _floats(part["design"]),
        "smooths": smooths,
        "randoms": randoms,
        "centre": part["whitening"]["centre"],
        "whitening": part["whitening"]["matrix"],
        "means": part["means"],
        "penalties": {
            label: {"theta": np.full((1, 1) if label in randoms else 1, float(term["lambda"])), "edf": term["edf"]}
            for label, term in penalties.items()
        },
        "dispersion": dispersion,
    }


def _groups(old: dict[str, Any], fixed: np.ndarray) -> list[dict[str, Any]]:
    """The terms of the largest factor, which followed all other coefficients, form one group. Any other is its own."""
    covariance, dense = old["covariance"], len(old["covariance"]["head"])
    members: dict[int, list[tuple[int, str, str]]] = {}
    for name, part in old["parameters"].items():
        for label, effects in part["effects"].items():
            members.setdefault(min(effects["start"], dense), []).append((effects["start"], name, label))
    on_fixed, on_common = split_errors(covariance["head"], fixed)
    groups = []
    for first, terms in sorted(members.items()):
        terms.sort()
        parts = [(old["parameters"][name], label) for _, name, label in terms]
        labels = next(smooth["term"]["levels"] for smooth in parts[0][0]["smooths"] if smooth["label"] == parts[0][1])
        added, count, size = [part["effects"][label] for part, label in parts], len(terms), len(labels)
        is_tail, extra = first == dense, len(added[0]["added_levels"])
        on_head = -covariance["coupling"] if is_tail else np.eye(dense)[first : first + size]
        on_head = np.concatenate(
            [on_head.reshape(count, size, dense), [-each["added_coupling"].reshape(extra, dense) for each in added]],
            axis=1,
        ).swapaxes(0, 1)
        values = [
            np.append(old["coefficients"][start : start + size], each["added"])
            for (start, *_), each in zip(terms, added)
        ]
        own_noise = np.array([each["added_variance"] for each in added]).T[:, :, None] * np.eye(count)
        lambdas = np.array([old["fit"]["penalties"][name][label]["lambda"] for _, name, label in terms], dtype=float)
        with np.errstate(divide="ignore"):
            variances = np.array([old["fit"]["dispersions"][name] for _, name, _ in terms]) / lambdas
        levels: dict[str, Any] = {
            "labels": [*labels, *added[0]["added_levels"]],
            "trained": size,
            "values": np.array(values).T,
            "noise": np.concatenate([covariance["within"] if is_tail else np.zeros((size, 1, 1)), own_noise]),
            "conditional": None,
            "loadings": on_head @ on_fixed,
            "common": on_head @ on_common,
        }
        given_fixed = levels["noise"] + levels["common"] @ levels["common"].swapaxes(1, 2)
        spread = {"prior_slopes": np.zeros((0, count, count)), **typical_level(np.diag(variances), given_fixed[:size])}
        names = [[name, label] for _, name, label in terms]
        groups.append({"terms": names, "prior": np.diag(variances), **spread, "left_out": False, "levels": levels})
    return groups


def _frame(old: dict[str, Any]) -> dict[str, Any]:
    columns = {name: _column(column) for name, column in old["columns"].items()}
    return old | {"columns": columns, "index": [_column(level) for level in old["index"]]}


def _column(old: dict[str, Any]) -> dict[str, Any]:
    if old["kind"] == "category":
        return old | {"levels": _column(old["levels"])}
    if old["kind"] == "number":
        return old | {"kind": "array", "dtype": old["values"].dtype.name, "zone": None}
    return old | {"kind": "array" if old["kind"] == "time" else "cells"}


def _from_2_to_3(old: dict[str, Any]) -> dict[str, Any]:
    """Give each entry that version 3 added the value that keeps the model as it was."""
    if old["groups"] and old["marginal"] is None:  # it began as version 1, whose only estimator of them was R's
        old["fit"]["method"] = "rs"
    old["fit"].setdefault("release", "0.3.0 or earlier")
    old["fit"] |= {"reml": None, "nodes": None, "select": False, "corrects": False}
    if old["marginal"]:
        count = re.search(r"(\d+)-point", old["marginal"]["method"])
        old["marginal"]["nodes"] = int(count[1]) if count else 1
        old["marginal"]["is_by_row"] = False
        old["marginal"]["towards_reml"] = None
    old["rows"]["posterior"] = old["rows"]["few_rows"] = old["correlation"] = None
    for part in old["parameters"].values():
        for smooth in part["smooths"].values():
            smooth["grown"], smooth["selected"] = "", 0
        for term in part["randoms"].values():
            term["curve"] = None
    for group in old["groups"]:
        group["kernels"], group["levels"] = None, group["levels"] and group["levels"] | {"cells": None}
    old["fit"]["smoothing_df"], old["covariance"]["widening"] = 0.0, None
    return old


@np.errstate(all="ignore")
def with_model_covariance(fitted: FittedModel) -> FittedModel:
    """Version 1 kept only the chosen covariance. Where it kept the rows, the one from the information is restored."""
    choice = fitted.covariance_choice
    if fitted.rows is None or choice.model_based is not None or choice.kind == "nonrobust":
        return fitted
    likelihood, coefs, thetas = working_problem(fitted)
    point, fixed = likelihood.evaluate(coefs, likelihood.free, "observed"), slice(0, len(fitted.coefs))
    inverse = model_at(likelihood, point, thetas).covariance.block(fixed, fixed)
    scale = dispersion_scale(fitted)
    return replace(fitted, covariance_choice=replace(choice, model_based=inverse * np.outer(scale, scale)))


#: By the version that each starts from. Versions 3 and 4 differ only in how `codec` spells a large matrix.
MIGRATIONS: dict[int, Callable[[dict[str, Any]], dict[str, Any]]] = {1: _from_1_to_2, 2: _from_2_to_3, 3: dict}
