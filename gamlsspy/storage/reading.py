"""Rebuilding a fitted model from the plain data of the `schema`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from .. import families
from ..fitting import SETTINGS, Control
from ..formula import Design, MissingFunction, ModelFrame, Response, Special
from ..formula.correlation import parse_correlation
from ..inference.term_tests import smooth_table
from ..inference.wald import tidy
from ..linalg import Whitening
from ..model import (
    CovarianceChoice,
    Curve,
    DataFacts,
    FitFacts,
    FittedModel,
    GroupEffects,
    LinkedEffects,
    MarginalFacts,
    PenaltyFit,
    Predictor,
    RandomCurves,
    RandomTerm,
    RowChoice,
    SmoothTerm,
    Specification,
    TrainingData,
    term_class,
)
from ..model.asymmetry import Asymmetry
from ..model.correction import Correction
from ..model.correlation import CorrelationFit
from ..model.effects import own_shares
from ..model.posterior import Posterior
from ..model.random_terms import dependence_of
from ..model.span import Span
from ..model.training import on_own_rows
from ..priors import KERNELS, LambdaRule
from ..terms import TERMS
from . import schema
from .frames import unpack_frame


class NotSupplied(ValueError):
    """The model needs something of its author's that a file cannot hold."""


def read_model(saved: dict[str, Any], functions: dict[str, Any], supplied_family: Any) -> FittedModel:
    schema.check(saved)
    try:
        family = families.from_dict(saved["family"], supplied_family)
    except ValueError as error:
        raise NotSupplied(f"{error} Use load(path, family=...).") from None
    levels = {tuple(term): _trained(group["levels"]) for group in saved["groups"] for term in group["terms"]}
    try:
        response = Response.from_dict(saved["response"], functions)
        predictors = {name: _predictor(name, part, levels, functions) for name, part in saved["parameters"].items()}
    except MissingFunction as error:
        raise NotSupplied(f"{error}, as in load(path, functions={{name: function}}).") from None

    # Formulas come from the designs, which have been checked, and from nowhere else in the file.
    formulas, first = {name: p.design.formula for name, p in predictors.items()}, family.parameter_names[0]
    formulas[first] = f"{response.label} {formulas.get(first, '~ 1')}"
    spec = replace(Specification.checked(formulas, family, saved["fixed"]), defaulted=frozenset(saved["defaulted"]))
    correlation = saved["correlation"] and _correlation(saved["correlation"])
    spec = replace(spec, correlation=correlation.correlation if correlation else None)
    if spec.estimated != list(predictors):
        raise ValueError("its parameters are not those of its family")
    recipes = [saved["response"], *(part["design"] for part in saved["parameters"].values())]
    width, covariance, data = sum(p.width for p in predictors.values()), dict(saved["covariance"]), saved["data"]
    fitted = FittedModel(
        spec=spec,
        response=response,
        scope={name: value for recipe in recipes for name, value in recipe["constants"].items()} | functions,
        predictors=predictors,
        coefs=_shaped(saved["coefficients"], width),
        covariance=_shaped(covariance.pop("matrix"), width, width),
        widening=None if (added := covariance.pop("widening")) is None else _shaped(added, width, width),
        use_t=covariance.pop("use_t"),
        covariance_choice=CovarianceChoice(**covariance, clusters=data and data["clusters"]),
        groups=tuple(_group(group, predictors, width) for group in saved["groups"]),
        marginal=saved["marginal"] and MarginalFacts(**saved["marginal"]),
        correlation=correlation,
        data_facts=_data_facts(saved["rows"], predictors),
        facts=_fit_facts(saved["fit"], saved["parameters"]),
    )
    tidy(fitted), smooth_table(fitted)  # they touch every part, so one that does not fit the others is found now
    return fitted if data is None else replace(fitted, rows=_training(data, fitted))


def _shaped(array: np.ndarray, *shape: int) -> np.ndarray:
    if array.shape != shape:
        raise ValueError(f"an array has the shape {array.shape}, not {shape}")
    return array


def _correlation(saved: dict[str, Any]) -> CorrelationFit:
    correlation = replace(parse_correlation(saved["structure"]), levels=tuple(saved["levels"]))
    found = CorrelationFit(correlation, saved["times"], saved["values"], saved["errors"])
    _shaped(np.array([found.values, found.errors]), 2, len(found.structure.bounds))
    return found


def _trained(levels: dict[str, Any] | None) -> list[Any]:
    return [] if levels is None else levels["labels"][: levels["trained"]]


def _predictor(name: str, saved: dict[str, Any], levels: dict[Any, list[Any]], functions: dict[str, Any]) -> Predictor:
    design = Design.from_dict(saved["design"], functions)
    terms = [
        _random(call, saved["randoms"][call.label], levels[name, call.label])
        if call.label in saved["randoms"]
        else _smooth(call, saved["smooths"][call.label], functions)
        for call in design.specials
    ]
    predictor = Predictor(design, terms, Whitening(saved["centre"], saved["whitening"]), saved["means"])
    if list(predictor.penalised_blocks.values()) != list(saved["penalties"]):
        raise ValueError(f"the penalties of {name} are not those of its terms")
    _shaped(predictor.means, len(predictor.to_natural))
    return predictor


def _random(call: Special, saved: dict[str, Any], levels: list[Any]) -> RandomTerm:
    if saved["key"] not in call.inputs:
        raise ValueError(f"the inputs of {call.label} are not those of its formula")
    rule = LambdaRule(saved["lam"], saved["df"])
    term = RandomTerm(
        call.label,
        saved["group"],
        saved["key"],
        levels,
        tuple(saved["names"]),
        saved["correlated"],
        rule,
        _shaped(saved["basis"], *[len(saved["names"])] * 2),
        **dependence_of(call),
    )
    return RandomCurves.restored(term, call, **saved["curve"]) if saved["curve"] else term


def _smooth(call: Special, saved: dict[str, Any], functions: dict[str, Any]) -> SmoothTerm:
    kind = TERMS[call.function] if saved["built_in"] else term_class(call.function, functions)
    if kind is None or (kind in TERMS.values()) != saved["built_in"]:
        raise MissingFunction(f"the formula uses the term class {call.function!r}, which must be supplied again")
    curves = [Curve(**curve) for curve in saved["curves"]]
    term = kind.from_state(saved["state"])
    smooth = SmoothTerm(call.label, term, saved["keys"], saved["by"], saved["by_levels"], saved["by_centre"], curves)
    smooth.grown, smooth.selected = saved["grown"], saved["selected"]
    smooth.check(call)
    return smooth


def _group(saved: dict[str, Any], predictors: dict[str, Predictor], width: int) -> GroupEffects:
    terms, count, kinds = {}, 0, []
    for name, label in saved["terms"]:
        term = {term.label: term for term in predictors[name].randoms}[label]
        terms[name, label] = slice(count, count + len(term.names))
        count += len(term.names)
        kinds += [term.kernel] if term.kernel else []
    prior, levels = _shaped(saved["prior"], count, count), saved["levels"] or {"labels": []}
    links = _links(kinds, count, saved["kernels"], levels) if kinds else {}
    size = len(links["series"] if kinds else levels["labels"])

    def stored(key: str, default: np.ndarray) -> np.ndarray:
        return default if levels.get(key) is None else levels[key]

    noise = _shaped(stored("noise", np.zeros((0, count, count))), size, count, count)
    common = stored("common", np.zeros((size, count, 0)))
    loadings = stored("loadings", np.zeros((count, width)))
    if loadings.ndim == 2:
        loadings = own_shares(prior, noise) @ loadings
    return (LinkedEffects if kinds else GroupEffects)(
        terms=terms,
        prior=prior,
        prior_slopes=_shaped(saved["prior_slopes"], len(saved["prior_slopes"]), count, count),
        typical_noise=_shaped(saved["typical_noise"], count, count),
        effective_levels=saved["effective_levels"],
        levels=levels["labels"],
        values=_shaped(stored("values", np.zeros((0, count))), size, count),
        noise=noise,
        conditional=_shaped(stored("conditional", noise), size, count, count),
        loadings=_shaped(loadings, size, count, width),
        common=_shaped(common, size, count, common.shape[-1]),
        left_out=saved["left_out"],
        **links,
    )


def _links(kinds: list[str], count: int, kernels: dict[str, Any] | None, levels: dict[str, Any]) -> dict[str, Any]:
    """The fields that `LinkedEffects` adds."""
    if kernels is None or len(kinds) != count or (levels["labels"] and levels["cells"] is None):
        raise ValueError("its effects in time or space are not those of its terms")
    cells = levels.get("cells") or {"series": np.zeros(0, int), "places": np.zeros((0, 1))}
    series, sizes = cells["series"], [len(KERNELS[kind]) for kind in kinds]
    if not np.array_equal(np.unique(series), np.arange(len(levels["labels"]))) or (np.diff(series) < 0).any():
        raise ValueError("its times or places are not those of its levels")
    return {
        "kinds": tuple(kinds),
        "shapes": tuple(_shaped(own, size) for own, size in zip(kernels["shapes"], sizes, strict=True)),
        "shape_slopes": tuple(_shaped(a, len(a), size) for a, size in zip(kernels["shape_slopes"], sizes, strict=True)),
        "series": series.astype(np.intp),
        "places": _shaped(cells["places"], len(series), cells["places"].shape[-1]),
        "information": _shaped(cells.get("information", np.zeros((0, count, count))), len(series), count, count),
    }


def _data_facts(saved: dict[str, Any], predictors: dict[str, Predictor]) -> DataFacts:
    labelled, ordered, whole = saved["fingerprint"]
    rows = RowChoice(saved["weights"], saved["weight_keyword"], saved["subset"], saved["missing"])
    counts = {key: saved[key] for key in ("nobs", "n_dropped", "n_atoms", "has_denominators", "sampling")}
    span = None
    if saved["span"]:
        ranges = {name: [low, high] for name, (low, high) in saved["span"]["ranges"].items()}
        relations = saved["span"]["relations"].items()
        span = Span(ranges, {name: _shaped(r, len(predictors[name].to_natural), r.shape[1]) for name, r in relations})
    k, lean = len(predictors), saved["asymmetry"]
    asymmetry = lean and Asymmetry(_shaped(lean["root"], k, k), _shaped(lean["cubic"], k, k, k))
    p, errors = sum(predictor.width for predictor in predictors.values()), saved["posterior"]
    posterior = errors and Posterior(_shaped(errors["shift"], p), _shaped(errors["covariance"], p, p))
    summaries: dict[str, Any] = {"span": span, "asymmetry": asymmetry, "posterior": posterior}
    if rule := saved["few_rows"]:
        slopes = _shaped(rule["slopes"], len(rule["slopes"]), p, p)
        summaries["few_rows"] = Correction(_shaped(rule["shift"], p), _shaped(rule["covariance"], p, p), slopes)
    return DataFacts(**counts, rows=rows, fingerprint=(labelled, ordered, bool(whole)), **summaries)


def _fit_facts(saved: dict[str, Any], parameters: dict[str, Any]) -> FitFacts:
    return FitFacts(
        control=Control(**{name: saved[name] for name in SETTINGS}),
        warnings=tuple((kind, message) for kind, message in saved["warnings"]),
        deviance_path=tuple(saved["deviance_path"]),
        penalties={
            name: {label: PenaltyFit(**penalty) for label, penalty in part["penalties"].items()}
            for name, part in parameters.items()
        },
        dispersions={name: part["dispersion"] for name, part in parameters.items()},
        smoothing_df=saved["smoothing_df"],
        corrects=saved["corrects"],
        **{key: saved[key] for key in ("global_deviance", "df_fit", "converged", "n_cycles", "n_newton", "release")},
    )


def _training(saved: dict[str, Any], fitted: FittedModel) -> TrainingData:
    data = unpack_frame(saved["frame"])
    frame = ModelFrame.from_parts(
        data,
        response=fitted.response,
        y=saved["y"],
        weights=saved["weights"],
        designs={name: predictor.design for name, predictor in fitted.predictors.items()},
        formulas=fitted.spec.formulas,
        scope=fitted.scope,
        n_dropped=fitted.data_facts.n_dropped,
    )
    choice = on_own_rows(fitted.data_facts.rows, saved["weights"], data)
    return TrainingData(fitted.spec, frame, data, choice, fitted.predictors)
