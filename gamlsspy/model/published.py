"""Models that others fitted, from their formulas and printed coefficients."""

from __future__ import annotations

import re
import warnings
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ..fitting import Control
from ..formula import ExtrapolationWarning, FormulaError, ModelFrame, Special, as_frame, build_frame
from ..formula.calls import Call, builtin
from ..formula.values import column
from ..linalg import Whitening
from ..terms import fractional
from ..terms.options import number
from . import made_up
from .effects import GroupEffects
from .facts import DataFacts, FitFacts, MarginalFacts, PenaltyFit
from .fitted import FittedModel
from .predictor import Predictor
from .random_terms import BAR, RandomTerm, group_name
from .rows import RowChoice
from .smooth_terms import term_class
from .span import Span
from .specification import Specification, check_parameter


@builtin("bfp")
def bfp(call: Call, x: Any, powers: Any = (1, 2), shift: Any = None, scale: Any = None) -> np.ndarray:
    """The columns of the term of this name. In a published formula they are ordinary ones, as they are in R."""
    x = column(x)
    if shift is None or scale is None:
        learned = call.learn(lambda: fractional.bfp(call.known(x).values, powers, shift, scale).state())
        shift, scale = learned["shift"], learned["scale"]
    return fractional.power_columns(
        x, fractional.read_powers(powers), number("shift", shift, -np.inf), number("scale", scale, 1e-300)
    )


def published_frame(spec: Specification, rows: pd.DataFrame, scope: Mapping[str, Any]) -> ModelFrame:
    """The formulas' columns, as learned from rows that only stand in for data."""
    return build_frame(
        spec.formulas,
        rows,
        scope=scope,
        is_special=lambda name: name != "bfp" and term_class(name, scope) is not None,
        categorical_response=spec.family.binomial or spec.family.categories > 0,
        columns=spec.family.data_columns.values(),
    )


def unfitted(
    spec: Specification, response: Any, predictors: dict[str, Predictor], scope: dict[str, Any]
) -> FittedModel:
    """A model with these terms that has no rows, no covariance, and coefficients of zero."""
    width = sum(own.width for own in predictors.values())
    penalties: dict[str, Any] = {name: {} for name in predictors}
    return FittedModel(
        spec=spec,
        response=response,
        scope=scope,
        predictors=predictors,
        coefs=np.zeros(width),
        covariance=np.full((width, width), np.nan),
        groups=(),
        data_facts=DataFacts(0, 0, 0, False, RowChoice(), fingerprint=(0, 0, False)),
        facts=FitFacts(Control(), np.nan, np.nan, True, (), 0, 0, (), penalties, dict.fromkeys(predictors, 1.0)),
        use_t=False,
    )


def on_frame(spec: Specification, frame: ModelFrame, ranges: dict[str, list[float]]) -> FittedModel:
    """An `unfitted` model whose coefficients are those of the frame's columns as they stand."""
    predictors = {}
    for name in spec.estimated:
        design = frame.designs[name]
        terms: list[Any] = [_random_term(special) for special in design.specials]
        design, width = design.without_levels([term.label for term in terms]), len(design.column_names)
        predictors[name] = Predictor(design, terms, Whitening(np.zeros(width), np.eye(width)), np.zeros(width))
    model = unfitted(replace(spec, formulas=frame.formulas), frame.response, predictors, frame.scope)
    denominators = spec.family.binomial and np.asarray(frame.y).ndim == 2
    return replace(model, data_facts=replace(model.data_facts, has_denominators=denominators, span=Span(ranges)))


def _random_term(special: Special) -> RandomTerm:
    """A random intercept that has no levels yet. Any other special term is refused."""
    if special.function == "random":
        key = next(iter(special.inputs))
        return RandomTerm(special.label, group_name(special.inputs[key]), key, [])
    if special.function != BAR:
        raise ValueError(
            f"{special.label} has no printed coefficients. Write the curve with bfp(), bs(), ns() or powers, "
            "or read it from a table with offset(lookup(x, table_x, table_y))."
        )
    if "effects" in special.inputs:
        raise ValueError(f"A published model can have random intercepts only, unlike {special.label}.")
    return RandomTerm(special.label, group_name(special.options["group"]), "group", [])


def from_coefficients(
    spec: Specification,
    coefficients: Any,
    covariance: Any,
    levels: Any,
    data: Any,
    scope: Mapping[str, Any],
    random_sd: Any = None,
) -> FittedModel:
    """See `gamlsspy.from_coefficients`."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ExtrapolationWarning)  # of rows that are only stand-ins
        ranges = made_up.table_ranges(spec, scope)
        if data is None:
            frame = _frame_without_data(spec, levels or {}, ranges, scope)
        else:
            data = as_frame(data)
            absent = {name: "a" for name in made_up.grouping(spec) if name not in data.columns}
            frame = published_frame(spec, made_up.with_response(spec, data.assign(**absent)), scope)
    model = _with_effects(on_frame(spec, frame, ranges), {} if random_sd is None else random_sd)
    coefs, given = _read_coefficients(model, coefficients)
    return replace(model, coefs=coefs, covariance=model.covariance if covariance is None else _read(covariance, given))


def _frame_without_data(
    spec: Specification, levels: Mapping[str, Any], ranges: dict[str, list[float]], scope: Mapping[str, Any]
) -> ModelFrame:
    errors = []
    for pair in made_up.made_up_rows(spec, levels, ranges, scope):
        try:
            frame, other = (published_frame(spec, rows, scope) for rows in pair)
        except FormulaError as error:
            errors.append(error)
            continue
        for name in (name for name in spec.estimated if frame.designs[name].to_dict() != other.designs[name].to_dict()):
            raise ValueError(
                f"The columns of {name} depend on the data that the model was fitted to, as do those of poly(), "
                "scale(), bfp() without its shift and scale, and splines without all their knots. Pass those data, "
                "or write the terms out. Factors need levels=."
            )
        return frame
    errors[0].add_note("The formulas were tried on made-up rows. Factors need levels=; or give rows with data=.")
    raise errors[0]


def _with_effects(model: FittedModel, random_sd: Any) -> FittedModel:
    """The model with the published sd of each random term. The effects of different terms are independent."""
    if not isinstance(random_sd, Mapping) or not all(isinstance(own, Mapping) for own in random_sd.values()):
        raise ValueError('random_sd must be a dict by parameter and grouping column, such as {"mu": {"site": 0.1}}.')
    terms = {(name, term.group): term.label for name, own in model.predictors.items() for term in own.randoms}
    sds = {(name, group): sd for name, own in random_sd.items() for group, sd in own.items()}
    for name, group in sds.keys() - terms.keys():
        check_parameter(model.family, name)
        known = ", ".join(own for parameter, own in terms if parameter == name) or "none"
        raise ValueError(f"random_sd names {group!r}, but {name} has no random({group}); its groups are {known}.")
    penalties, groups, width = model.facts.penalties, [], len(model.coefs)
    for (name, group), label in terms.items():
        if not (isinstance(sd := sds.get((name, group)), Real) and 0 < float(sd) < np.inf):
            raise ValueError(
                f'{label} needs a positive sd, as in random_sd={{"{name}": {{"{group}": 0.1}}}}, not {sd!r}.'
            )
        penalties = penalties | {name: penalties[name] | {label: PenaltyFit(np.full((1, 1), float(sd) ** -2), 0.0)}}
    for group in dict.fromkeys(group for _, group in terms):
        own = [key for key in terms if key[1] == group]
        size, places = len(own), {(key[0], terms[key]): slice(k, k + 1) for k, key in enumerate(own)}
        none = np.zeros((0, size, size))
        groups.append(
            GroupEffects(
                terms=places,
                prior=np.diag([float(sds[key]) ** 2 for key in own]),
                prior_slopes=none,
                typical_noise=np.zeros((size, size)),
                effective_levels=np.inf,
                levels=[],
                values=np.zeros((0, size)),
                noise=none,
                conditional=none,
                loadings=np.zeros((0, size, width)),
                common=np.zeros((0, size, 0)),
            )
        )
    marginal = MarginalFacts(np.nan, np.nan, "as published", np.zeros((0, width, width))) if groups else None
    return replace(model, groups=tuple(groups), marginal=marginal, facts=replace(model.facts, penalties=penalties))


def _key(label: Any) -> str:
    """A coefficient's name without what differs between R, patsy and us: ``sexM``, ``sex[T.M]`` and ``sex[M]``."""
    return re.sub(r"\[T\.|[\s\[\]`]", "", str(label).replace("(Intercept)", "Intercept"))


def _from_r(model: FittedModel, label: str) -> str:
    """R numbers the columns of a call such as ``bs(x)`` from 1, where they are numbered from 0 here."""
    if not (found := re.fullmatch(r"(.*\))(\d+)", label)):
        return label
    factors = tuple(_key(text) for own in model.predictors.values() for text in own.design.levels)
    is_column = not _key(found[1]).endswith(factors) and _key(f"{found[1]}0") in map(_key, model.names)
    return f"{found[1]}[{int(found[2]) - 1}]" if is_column else label


def _read_coefficients(model: FittedModel, coefficients: Any) -> tuple[np.ndarray, list[int]]:
    """The coefficients in the model's order, and the position there of each one as it was given."""
    names, pairs = list(model.names), []
    if not isinstance(coefficients, Mapping | pd.Series):
        raise ValueError(f"coefficients must be a dict by parameter or by label. The labels are {', '.join(names)}.")
    for key, value in coefficients.items():
        if key not in model.predictors:
            pairs.append((key, value))
        elif isinstance(value, Mapping | pd.Series):
            pairs += [(f"{key}.{label}", number) for label, number in value.items()]
        elif np.size(value) != len(own := names[model.columns[key]]):
            raise ValueError(f"{key} needs {len(own)} coefficients, for {', '.join(own)}, but has {np.size(value)}.")
        else:
            pairs += zip(own, np.ravel(value))
    pairs = [(_from_r(model, str(label)), value) for label, value in pairs]
    places = {_key(name): i for i, name in enumerate(names)}
    if unknown := [label for label, _ in pairs if _key(label) not in places]:
        raise ValueError(f"There is no coefficient {unknown[0]!r}; they are {', '.join(names)}. Factors need levels=.")
    given = [places[_key(label)] for label, _ in pairs]
    if sorted(given) != list(range(len(names))):
        wrong = next(name for i, name in enumerate(names) if given.count(i) != 1)
        raise ValueError(f"Give each coefficient once; {wrong} is missing or repeated.")
    values = pd.to_numeric(pd.Series([value for _, value in pairs], given), errors="coerce").sort_index()
    if not np.isfinite(values).all():
        raise ValueError(f"The coefficient {names[np.isfinite(values).argmin()]} is not a finite number.")
    return values.to_numpy(float), given


def _read(covariance: Any, given: list[int]) -> np.ndarray:
    """A covariance whose rows are in the order in which the coefficients were given."""
    matrix, order = np.asarray(covariance, dtype=float), np.argsort(given)
    if (
        matrix.shape != (len(given),) * 2
        or not (matrix.diagonal() >= 0).all()
        or not np.allclose(matrix, matrix.T, 1e-3)
    ):
        raise ValueError(
            f"covariance must be a symmetric {len(given)} by {len(given)} matrix, in the coefficients' order."
        )
    return matrix[np.ix_(order, order)]
