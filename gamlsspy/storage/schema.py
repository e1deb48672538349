"""The schema of the present format: the name and type of every entry of a saved model.

A dict lists the entries of a record, ``[x]`` is a list of x, ``{str: x}`` maps any names to x, and a tuple lists
alternatives. The formula, the family and each term check their own parts.
"""

from __future__ import annotations

from typing import Any

from numpy import ndarray

from ..linalg import LinearMap

NUMBER = (int, float)
LABEL = (str, int, float)

#: Beside a large factor, a matrix stays in its compact form.
MATRIX = (ndarray, LinearMap)
CURVE = {"label": str, "matrix": ndarray, "names": [str], "columns": ndarray}
SMOOTH_TERM = {
    "built_in": bool,
    "state": dict,
    "keys": [(str, int)],
    "by": (str, None),
    "by_levels": ([LABEL], None),
    "by_centre": NUMBER,
    "curves": [CURVE],
    "grown": str,
    "selected": int,
}
RANDOM_TERM = {
    "group": str,
    "key": (str, int),
    "names": [str],
    "correlated": bool,
    "basis": ndarray,
    "lam": (*NUMBER, None),
    "df": (*NUMBER, None),
    "curve": ({"state": dict, "keys": [(str, int)], "matrix": ndarray, "shapes": ndarray}, None),
}
PARAMETER = {
    "design": dict,
    "smooths": {str: SMOOTH_TERM},
    "randoms": {str: RANDOM_TERM},
    "centre": ndarray,
    "whitening": MATRIX,
    "means": ndarray,
    "penalties": {str: {"theta": ndarray, "edf": NUMBER}},
    "dispersion": NUMBER,
}
LEVELS = {
    "labels": [LABEL],
    "trained": int,
    "values": ndarray,
    "noise": ndarray,
    "conditional": (ndarray, None),
    "loadings": ndarray,
    "common": (ndarray, None),
    "cells": ({"series": ndarray, "places": ndarray, "information": ndarray}, None),
}
GROUP = {
    "terms": [[str]],
    "prior": ndarray,
    "prior_slopes": ndarray,
    "typical_noise": ndarray,
    "effective_levels": NUMBER,
    "left_out": bool,
    "levels": (LEVELS, None),
    "kernels": ({"shapes": [ndarray], "shape_slopes": [ndarray]}, None),
}
SPAN = {"ranges": {str: [NUMBER]}, "relations": {str: ndarray}}
ROWS = {
    "nobs": int,
    "n_dropped": int,
    "n_atoms": int,
    "has_denominators": bool,
    "weights": (str, bool, None),
    "weight_keyword": str,
    "sampling": bool,
    "subset": (bool, None),
    "missing": str,
    "fingerprint": [int],
    "span": (SPAN, None),
    "asymmetry": ({"root": ndarray, "cubic": ndarray}, None),
    "posterior": ({"shift": ndarray, "covariance": MATRIX}, None),
    "few_rows": ({"shift": ndarray, "covariance": MATRIX, "slopes": ndarray}, None),
}
FIT = {
    "method": str,
    "n_cyc": int,
    "c_crit": NUMBER,
    "restrain": (bool, str),
    "reml": (bool, None),
    "select": bool,
    "nodes": (int, None),
    "global_deviance": NUMBER,
    "df_fit": NUMBER,
    "smoothing_df": NUMBER,
    "corrects": bool,
    "converged": bool,
    "warnings": [[str]],
    "n_cycles": int,
    "n_newton": int,
    "release": str,
    "deviance_path": [NUMBER],
}
MARGINAL = {
    "deviance": NUMBER,
    "df": NUMBER,
    "method": str,
    "covariance_slopes": ndarray,
    "is_by_row": bool,
    "nodes": int,
    "towards_reml": (ndarray, None),
}
CORRELATION = {"structure": str, "levels": [str], "times": ndarray, "values": ndarray, "errors": ndarray}
COVARIANCE = {
    "matrix": MATRIX,
    "kind": str,
    "options": dict,
    "model_based": (*MATRIX, None),
    "widening": (*MATRIX, None),
    "column": (str, None),
    "df_inference": (*NUMBER, None),
    "use_t": bool,
}
DATA = {"frame": dict, "y": ndarray, "weights": (ndarray, None), "clusters": (ndarray, None)}
MODEL = {
    "family": dict,
    "fixed": {str: NUMBER},
    "defaulted": [str],
    "response": dict,
    "parameters": {str: PARAMETER},
    "coefficients": ndarray,
    "covariance": COVARIANCE,
    "groups": [GROUP],
    "marginal": (MARGINAL, None),
    "correlation": (CORRELATION, None),
    "rows": ROWS,
    "fit": FIT,
    "data": (DATA, None),
}


def check(value: Any, schema: Any = MODEL, where: str = "model") -> None:
    """Raise a ValueError that names the first entry that does not follow the schema."""
    options = schema if isinstance(schema, tuple) else (schema,)
    kinds = [option if isinstance(option, type) else type(option) for option in options]
    fitting = [option for option, kind in zip(options, kinds) if isinstance(value, kind)]
    if not fitting:
        raise ValueError(f"{where} is of the wrong type")
    schema = fitting[0]
    if isinstance(schema, list):
        for item in value:
            check(item, schema[0], where)
    elif isinstance(schema, dict):
        entries = dict.fromkeys(value, schema[str]) if str in schema else schema
        if odd := entries.keys() ^ value.keys():
            raise ValueError(f"{where} {'has the unknown' if odd <= value.keys() else 'lacks an'} entry {min(odd)!r}")
        for key, inner in entries.items():
            check(value[key], inner, f"{where}.{key}")


def record(thing: Any, schema: dict[Any, Any], **others: Any) -> dict[str, Any]:
    """The entries of a record: those in `others`, and for the rest the attributes of `thing`."""
    return {key: others[key] if key in others else getattr(thing, key) for key in schema}
