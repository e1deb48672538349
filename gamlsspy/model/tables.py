"""A chart that was published as a table of its parameters."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import pandas as pd

from ..families import Family, get_family
from ..families.catalogue.published import CDC, LMS, WHO
from ..formula import as_frame, explain_text, no_column, quote, tables
from ..formula.values import plain_level
from .fitted import FittedModel
from .published import on_frame, published_frame
from .specification import Specification, main_parameter

_LETTERS = {"mu": "m", "sigma": "s", "nu": "l", "tau": "t"}
#: The range of a chart's response, for noticing other units, lies between these centiles.
_ENDS = np.array([[0.02], [0.98]])
#: The CDC's extended rule: the coefficients of its spread in 1, a and a^2 at the age of a years, for boys and girls.
_CDC_SPREAD = np.array([[0.3728, 0.5196, -0.0091], [0.8334, 0.3712, -0.0011]])
_IS_GIRL = dict.fromkeys(("1", "m", "male", "boy", "boys"), 0) | dict.fromkeys(("2", "f", "female", "girl", "girls"), 1)
#: That rule is for these ages. Its tables end half a month past 20, and may be in years, months or days.
_CDC_YEARS, _PER_YEAR = (1.99, 20.1), (1.0, 12.0, 365.25)


def from_table(table: Any, response: str, x: str, by: Any, family: Any, who: bool, extended: bool) -> FittedModel:
    """See `gamlsspy.from_table`. Each predictor is an offset that looks its parameter up."""
    table, family = as_frame(table).dropna(how="all"), get_family(family)
    by = [] if by is None else [by] if isinstance(by, str) else list(by)
    if not all(isinstance(name, str) for name in (response, x, *by)) or len({response, x, *by}) < 2 + len(by):
        raise ValueError("response, x and by must be the names of different columns.")
    if who and extended:
        raise ValueError("The WHO's rule and the CDC's exclude each other: give who or extended, not both.")
    headings, family = _headings(table, family, WHO if who else CDC if extended else None, [x, *by])
    # A file that stacks the tables of boys and girls often repeats its heading between them.
    table = table[table[headings[x]].astype(str).str.strip() != str(headings[x]).strip()]
    rows = pd.DataFrame({name: _column(table, heading, name in by) for name, heading in headings.items()})
    if extended and "tau" not in rows:
        rows["tau"] = _cdc_spread(table, rows[x].to_numpy(), [headings[name] for name in by])
    rows = rows.drop_duplicates().sort_values([*by, x])
    if len(rows) < 2:
        raise ValueError("The table needs at least two rows.")
    if (twice := rows.duplicated([*by, x])).any():
        raise ValueError(
            f"The table has different rows for {x} = {rows[x][twice].iloc[0]:g}. If they are for groups, name "
            "the column with by=. If the chart jumps there, move the earlier row back a little."
        )
    parameters = {name: rows[name].to_numpy() for name in family.parameter_names if name in rows}
    centiles = family.ppf(_ENDS, **parameters, **dict.fromkeys(family.row_data, 1.0))

    scope: dict[str, Any] = {"table_x": rows[x].tolist()}
    scope |= {f"table_by{i}": [plain_level(level) for level in rows[name].tolist()] for i, name in enumerate(by)}
    groups = "".join(f", {quote(name)}, table_by{i}" for i, name in enumerate(by))
    factors = "".join(f"{quote(name)} + " for name in by if rows[name].nunique() > 1)
    formulas = {}
    for name, values in parameters.items():
        link, read = family.links[name], f"{tables.lookup.__name__}({quote(x)}, table_x, table_{name}{groups})"
        # Charts are interpolated on their parameters' own scales. For rarer links the predictor's must do.
        scope[f"table_{name}"] = (values if link.name == "log" else link.link(values)).tolist()
        formulas[name] = f"~ {factors}offset({f'log({read})' if link.name == 'log' else read})"
    main = main_parameter(family)
    spec = Specification.checked(formulas | {main: f"{quote(response)} {formulas[main]}"}, family, None)
    example = rows[[x, *by]].astype(dict.fromkeys(by, "category")).assign(**{response: 1.0})
    finite = centiles[np.isfinite(centiles)]
    ranges = {x: [rows[x].min(), rows[x].max()]} | ({} if family.row_data else {response: [finite.min(), finite.max()]})
    ranges = {name: [float(end) for end in ends] for name, ends in ranges.items()}
    return on_frame(spec, published_frame(spec, example, scope), ranges)


def _heading(table: pd.DataFrame, name: str, taken: Any = ()) -> Any:
    """The column with this name in any case, if there is one. pandas reads a second L as L.1, which counts too."""
    spelled = re.compile(rf"{re.escape(name)}(\.\d+)?", re.IGNORECASE).fullmatch
    found = [heading for heading in table.columns if spelled(str(heading).strip()) and heading not in taken]
    if len(found) > 1:
        raise ValueError(
            f"The table has both {found[0]!r} and {found[1]!r}. Keep the one that is meant. If they are for groups "
            "side by side, stack them, with a column that tells them apart, and name that with by=."
        )
    return found[0] if found else None


def _headings(
    table: pd.DataFrame, family: Family, rule: type[LMS] | None, covariates: list[str]
) -> tuple[dict[str, Any], Family]:
    """The table's heading for each covariate and parameter, and the family that they stand for."""
    headings = {name: name if name in table.columns else _heading(table, name) for name in covariates}
    for name in (name for name, heading in headings.items() if heading is None):
        problem, lower = no_column(name, table), no_column(name.lower(), table.rename(columns=lambda c: str(c).lower()))
        misread = [text for text in (problem, lower) if "read_csv" in text]
        raise ValueError(f"In the table, {misread[0] if misread else problem + '. Name it as your data do'}.")

    def find(name: str) -> Any:
        return _heading(table, name, [headings[name] for name in covariates])

    kind = "BCCG" if isinstance(family, LMS) else family.name.removesuffix("o")
    lettered = kind in ("BCCG", "BCPE", "BCT") and find("mu") is None
    for parameter in family.parameters:
        key = _LETTERS[parameter.name] if lettered else parameter.name
        if (heading := find(key)) is not None:
            headings[parameter.name] = heading
        elif parameter.fixed is None:
            wanted = f"{key.upper()} or {parameter.name}" if lettered else parameter.name
            listed = ", ".join(map(str, table.columns[:20]))
            raise ValueError(f"A {family.name} table needs a column {wanted}; this one has {listed}.")
    if kind != "BCCG":
        if rule:
            raise ValueError(f"The {rule.name}'s rule is for tables of L, M and S, not for {family.name}.")
        return headings, family
    if find("tau") is not None or (lettered and find("t") is not None):
        raise ValueError(
            "The table has a column for the tails, T or tau. Pass family='BCPE' or family='BCT', or drop it."
        )
    if rule is CDC and lettered and find("sigma") is not None:
        headings["tau"] = find("sigma")
    return headings, rule() if rule else LMS() if lettered else family


def _cdc_spread(table: pd.DataFrame, age: np.ndarray, by: list[Any]) -> np.ndarray:
    """The sd of the CDC's half normal distribution on each row of a table."""
    years = [
        age / unit for unit in _PER_YEAR if _CDC_YEARS[0] <= age.min() / unit and age.max() / unit <= _CDC_YEARS[1]
    ]
    columns = [table[heading].astype(str) for heading in (_heading(table, "sex"), *by) if heading is not None]
    sexes = [column.str.strip().str.lower().str.removesuffix(".0").map(_IS_GIRL) for column in columns]
    if not years or not sexes or sexes[0].isna().any():
        raise ValueError(
            "The CDC's extended rule needs ages from 2 to 20 years, in years, months or days, and a column sex with 1 "
            "for boys and 2 for girls, or M and F. Or give its spread as a column sigma."
        )
    return np.polynomial.polynomial.polyval(years[0], _CDC_SPREAD[sexes[0].to_numpy(int)].T, tensor=False)


def _column(table: pd.DataFrame, heading: Any, labels: bool) -> Any:
    column = table[heading]
    if column.ndim != 1:
        raise ValueError(f"The table has several columns named {heading!r}.")
    numbers = pd.to_numeric(column.astype(object), errors="coerce")
    if (bad := column.isna() if labels else ~np.isfinite(numbers.astype(float))).any():
        row = column[bad]
        if row.notna().all() and (why := explain_text(str(heading), column.dropna().tolist(), numbers_needed=True)):
            raise ValueError(f"In row {row.index.tolist()[0]!r} of the table, {why}.")
        raise ValueError(
            f"The table's {heading} is {row.tolist()[0]!r} in row {row.index.tolist()[0]!r}; it needs a value."
        )
    if not labels:
        return numbers.to_numpy(float)
    same = numbers.astype(str).to_numpy() == column.astype(str).to_numpy()
    return (numbers if same.all() else column.astype(object)).to_numpy()
