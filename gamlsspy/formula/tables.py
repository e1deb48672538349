"""Reading values off a published table."""

from typing import Any

import numpy as np

from .calls import Call, builtin
from .errors import ExtrapolationWarning, brief, warn
from .values import as_factor, as_list, column, constants, is_rows

#: A value this far outside a table, as a share of its range, is rounding and is read at the end.
_SLACK = 1e-9


@builtin("lookup")
def lookup(call: Call, *arguments: Any) -> np.ndarray:
    """``lookup(x, table_x, table_y)`` interpolates linearly, and is missing outside the table.

    Further pairs, such as ``sex, table_sex``, choose the rows of the table that serve each row of the data.
    """
    if len(arguments) < 3 or not len(arguments) % 2 or not all(map(is_rows, arguments[3::2])):
        raise ValueError("write lookup(x, table_x, table_y), and then any pairs such as sex, table_sex")
    x, known, values = column(arguments[0]), constants(arguments[1], "table_x"), constants(arguments[2], "table_y")
    labels = [as_list(own, "a table's labels") for own in arguments[4::2]]
    if not len(known) or {len(values), *map(len, labels)} != {len(known)}:
        raise ValueError("the columns of the table must be of one length")
    groups, own_groups = np.zeros(len(x)), np.zeros(len(known))
    for by, own in zip(arguments[3::2], labels):
        places = {label: i for i, label in enumerate(dict.fromkeys(own))}
        groups = groups * len(places) + as_factor(by).onto(list(places)).lookup(range(len(places)))
        own_groups = own_groups * len(places) + [places[label] for label in own]
    found, slack = np.full(len(x), np.nan), _SLACK * np.ptp(known)
    for group in np.intersect1d(groups, own_groups):
        rows = np.flatnonzero(own_groups == group)
        rows = rows[np.argsort(known[rows], kind="stable")]
        inside = (groups == group) & (x >= known[rows[0]] - slack) & (x <= known[rows[-1]] + slack)
        found[inside] = np.interp(x[inside], known[rows], values[rows])
    if (outside := np.isnan(found) & ~np.isnan(x + groups)).any():
        warn(
            f"{brief(call.node.args[0].text)} is {x[outside][0]:g}, which the table does not cover ({outside.sum():,} "
            f"such in all, which get NaN). It runs from {known.min():g} to {known.max():g}; check the units.",
            ExtrapolationWarning,
        )
    return found
