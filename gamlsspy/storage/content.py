"""What a saved model holds, and how a fit is rebuilt from it."""

from __future__ import annotations

from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import families
from ..fitting import Covariance
from ..formula import Design, ModelFrame, Response
from ..formula.columns import raw_array
from ..formula.recipe import MissingFunction
from ..predictors import Curve, Estimates, Predictor, Smooth, term_class
from ..predictors.estimates import Effects
from ..predictors.whitening import Whitening
from ..record import Record
from ..sample import Sample, own_rows
from ..specification import Specification
from ..terms import TERMS
from .values import decode, encode, pack_frame, unpack_frame

if TYPE_CHECKING:
    from ..results import GAMLSSResults


class NotSupplied(ValueError):
    """The model needs something of its author's that a file cannot hold."""


def pack(results: GAMLSSResults, with_data: bool) -> dict[str, Any]:
    model, estimates = results.model, results._estimates
    content = {
        "family": results.family.to_dict(),
        "fixed": model.fixed,
        "defaulted": sorted(model._spec.defaulted),
        "response": model._response.to_dict(),
        "constants": {
            name: value for name, value in model._scope.items() if isinstance(value, str | int | float | list)
        },
        "parameters": {name: _pack_predictor(estimates, name) for name in estimates.predictors},
        "coefficients": estimates.coefs,
        "covariance": {key: getattr(estimates.covariance, key) for key in ("head", "coupling", "within")},
        "fit": asdict(replace(results._record, fingerprint=results._fingerprint)),
        "data": None,
    }
    if with_data:
        sample = model.sample
        content["data"] = {"frame": pack_frame(sample.data), "y": sample.frame.y, "weights": sample.weights}
    return encode(content)


def _pack_predictor(estimates: Estimates, name: str) -> dict[str, Any]:
    predictor = estimates.predictors[name]
    smooths = [
        vars(smooth)
        | {
            "term": vars(smooth.term),
            "built_in": type(smooth.term) in TERMS.values(),
            "curves": [vars(curve) for curve in smooth.curves],
        }
        for smooth in predictor.smooths
    ]
    return {
        "design": predictor.design.to_dict(),
        "smooths": smooths,
        "whitening": vars(predictor.whitening),
        "means": predictor.means,
        "start": estimates.starts[name],
        "effects": {label: vars(effects) for label, effects in estimates.effects[name].items()},
    }


def unpack(saved: Any, functions: dict[str, Any], supplied_family: Any) -> GAMLSSResults:
    from ..model import GAMLSS  # the results class has `save` as a method, so these import this module
    from ..results import GAMLSSResults

    saved = decode(saved)
    try:
        family = families.from_dict(saved["family"], supplied_family)
    except ValueError as error:
        raise NotSupplied(f"{error} Use load(path, family=...).") from None
    try:
        response = Response.from_dict(saved["response"], functions)
        predictors = {name: _unpack_predictor(part, functions) for name, part in saved["parameters"].items()}
    except MissingFunction as error:
        raise NotSupplied(f"{error}, as in load(path, functions={{name: function}}).") from None

    # Formulas come from the designs, which have been checked, and from nowhere else in the file.
    formulas = {name: predictor.design.formula for name, predictor in predictors.items()}
    formulas["mu"] = f"{response.label} {formulas.get('mu', '~ 1')}"
    spec = replace(Specification.checked(formulas, family, saved["fixed"]), defaulted=frozenset(saved["defaulted"]))
    if spec.estimated != list(predictors):
        raise ValueError("its parameters are not those of its family")
    parts = saved["parameters"].items()
    estimates = Estimates(
        family,
        predictors,
        spec.fixed,
        saved["coefficients"],
        Covariance(**saved["covariance"]),
        {name: part["start"] for name, part in parts},
        {name: {label: Effects(**effects) for label, effects in part["effects"].items()} for name, part in parts},
    )
    record, scope = Record(**saved["fit"]), saved["constants"] | functions
    if saved["data"] is None:
        model = GAMLSS._without_data(spec, response, predictors, scope)
    else:
        model = GAMLSS._of(_unpack_sample(saved["data"], spec, response, predictors, record, scope))
    results = GAMLSSResults(model, estimates, record)
    results.summary()  # touches every part, so that one that does not fit the others is found now
    return results


def _unpack_predictor(saved: dict[str, Any], functions: dict[str, Any]) -> Predictor:
    design, smooths = Design.from_dict(saved["design"], functions), []
    for call, fields in zip(design.specials, saved["smooths"], strict=True):
        built_in = fields.pop("built_in")
        kind = TERMS[call.function] if built_in else term_class(call.function, functions)
        if kind is None or (kind in TERMS.values()) != built_in:
            raise MissingFunction(f"the formula uses the term class {call.function!r}, which must be supplied again")
        term = object.__new__(kind)
        if any(key.startswith("__") or callable(getattr(kind, key, None)) for key in fields["term"]):
            raise ValueError(f"the state of {call.label} has a forbidden name")
        vars(term).update(fields["term"])
        smooths.append(Smooth(**fields | {"term": term, "curves": [Curve(**curve) for curve in fields["curves"]]}))
        _rehearse(smooths[-1], call.inputs)
    return Predictor(design, smooths, Whitening(**saved["whitening"]), saved["means"])


def _rehearse(smooth: Smooth, inputs: dict[Any, str]) -> None:
    """Use a term once, so that a state that makes no sense is found on loading."""
    if {*smooth.keys, *([] if smooth.by is None else [smooth.by])} != set(inputs):
        raise ValueError(f"the inputs of {smooth.label} are not those of its formula")
    if len(smooth.curves) != (0 if smooth.is_random else 1 if smooth.by_levels is None else len(smooth.by_levels)):
        raise ValueError(f"{smooth.label} has the wrong number of curves")
    if type(smooth.term) in TERMS.values() and smooth.curves:
        basis = smooth.term.basis(np.array(vars(smooth.term)["limits"], dtype=float).reshape(2))
        if any(curve.matrix.shape != (basis.shape[1], len(curve.columns)) for curve in smooth.curves):
            raise ValueError(f"the basis of {smooth.label} does not match its coefficients")


def _unpack_sample(
    saved: dict[str, Any],
    spec: Specification,
    response: Response,
    predictors: dict[str, Predictor],
    record: Record,
    scope: dict[str, Any],
) -> Sample:
    data, designs = unpack_frame(saved["frame"]), {name: predictor.design for name, predictor in predictors.items()}
    snapshot = {name: raw_array(data[name]) for name in data}
    frame = ModelFrame(
        data.index,
        len(data),
        record.n_dropped,
        saved["weights"],
        response,
        saved["y"],
        designs,
        spec.formulas,
        scope,
        None,
        snapshot,
    )
    return Sample(spec, frame, data, own_rows(record.row_options, saved["weights"], data), predictors)
