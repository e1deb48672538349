"""A chart that was published as a table of its parameters."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from ..families import Family, get_family
from ..families.catalogue.published import LMS, WHO
from ..formula import as_frame, quote, tables
from ..formula.values import plain_level
from .fitted import FittedModel
from .published import on_frame
from .rows import RowChoice
from .specification import Specification, main_parameter
from .training import frame_for

_LETTERS = {"mu": "m", "sigma": "s", "nu": "l", "tau": "t"}
#: The range of a chart's response, for noticing other units, lies between these centiles.
_ENDS = np.array([[0.02], [0.98]])


def from_table(table: Any, response: str, x: str, by: Any, family: Any, who: bool) -> FittedModel:
    """See `gamlsspy.from_table`. Each predictor is an offset that looks its parameter up."""
    table, family = as_frame(table).dropna(how="all"), get_family(family)
    by = [] if by is None else [by] if isinstance(by, str) else list(by)
    if not all(isinstance(name, str) for name in (response, x, *by)) or len({response, x, *by}) < 2 + len(by):
        raise ValueError("response, x and by must be the names of different columns.")
    headings, family = _headings(table, family, who, [x, *by])
    # A file that stacks the tables of boys and girls often repeats its heading between them.
    table = table[table[headings[x]].astype(str).str.strip() != str(headings[x]).strip()]
    rows = pd.DataFrame({name: _column(table, heading, name in by) for name, heading in headings.items()})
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
    # A list as long as the data would be read as a column of them, so the example has one row more.
    example = pd.concat([rows, rows[:1]])[[x, *by]].astype(dict.fromkeys(by, "category")).assign(**{response: 1.0})
    finite = centiles[np.isfinite(centiles)]
    ranges = {x: [rows[x].min(), rows[x].max()]} | ({} if family.row_data else {response: [finite.min(), finite.max()]})
    ranges = {name: [float(end) for end in ends] for name, ends in ranges.items()}
    return on_frame(spec, frame_for(spec, example, scope, RowChoice()), ranges)


def _headings(table: pd.DataFrame, family: Family, who: bool, covariates: list[str]) -> tuple[dict[str, Any], Family]:
    """The table's heading for each covariate and parameter, in any case, and the family that they stand for."""
    known = {str(heading).strip().lower(): heading for heading in table.columns}
    listed = ", ".join(map(str, table.columns[:20]))
    if lacking := [name for name in covariates if name not in table.columns and name.lower() not in known]:
        raise ValueError(f"The table has no column {lacking[0]!r}; it has {listed}. Name it as your data do.")
    headings = {name: name if name in table.columns else known[name.lower()] for name in covariates}
    known = {key: heading for key, heading in known.items() if heading not in headings.values()}
    lettered = family.name.removesuffix("o") in ("BCCG", "BCPE", "BCT") and "mu" not in known
    for parameter in family.parameters:
        key = _LETTERS[parameter.name] if lettered else parameter.name.lower()
        if key in known:
            headings[parameter.name] = known[key]
        elif parameter.fixed is None:
            wanted = f"{key.upper()} or {parameter.name}" if lettered else parameter.name
            raise ValueError(f"A {family.name} table needs a column {wanted}; this one has {listed}.")
    if family.name.removesuffix("o") != "BCCG":
        if who:
            raise ValueError(f"The WHO's rule is for tables of L, M and S, not for {family.name}.")
        return headings, family
    if "tau" in known or (lettered and "t" in known):
        raise ValueError(
            "The table has a column for the tails, T or tau. Pass family='BCPE' or family='BCT', or drop it."
        )
    return headings, WHO() if who else LMS() if lettered else family


def _column(table: pd.DataFrame, heading: Any, labels: bool) -> Any:
    column = table[heading]
    if column.ndim != 1:
        raise ValueError(f"The table has several columns named {heading!r}.")
    numbers = pd.to_numeric(column.astype(object), errors="coerce")
    if (bad := column.isna() if labels else ~np.isfinite(numbers.astype(float))).any():
        row = column[bad]
        raise ValueError(
            f"The table's {heading} is {row.tolist()[0]!r} in row {row.index.tolist()[0]!r}; it needs a value."
        )
    if not labels:
        return numbers.to_numpy(float)
    same = numbers.astype(str).to_numpy() == column.astype(str).to_numpy()
    return (numbers if same.all() else column.astype(object)).to_numpy()
