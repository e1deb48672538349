"""The models of many outcomes in one file of JSON lines: a heading with their table, then one saved model a line."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..families import Family
from ..model import FittedModel
from . import file
from .writing import write_model

FORMAT = "gamlsspy-models"
_NEXT = re.compile(r"\S").search


def save(table: pd.DataFrame, models: Mapping[Any, FittedModel], path: Any, remove_data: bool, levels: Any) -> None:
    """Write to a path or an open file. An outcome's name is kept as a whole number or as text."""

    def plain(name: Any) -> int | str:
        return int(name) if isinstance(name, int | np.integer) else str(name)

    columns = {
        name: column.to_numpy() if column.dtype.kind == "f" else column.tolist()
        for name, column in table.assign(outcome=list(map(plain, table["outcome"]))).items()
    }
    heading = file.sealed({"outcomes": list(map(plain, models)), "table": columns}, FORMAT, "content")
    file.write_text(path, heading + "".join(file.sealed(write_model(m, remove_data, levels)) for m in models.values()))


def _documents(text: str) -> Iterator[Any]:
    """The JSON values that follow one another in a text, on however many lines each."""
    decoder, end = json.JSONDecoder(), 0
    while start := _NEXT(text, end):
        document, end = decoder.raw_decode(text, start.start())
        yield document


def load(
    path: Any, functions: Mapping[str, Any] | None, family: Family | None
) -> tuple[pd.DataFrame, dict[Any, FittedModel]]:
    try:
        heading, *documents = _documents(file.read_text(path))
        if heading["format"] != FORMAT:
            raise ValueError("load() reads a file with one model")
        if heading["version"] > file.FORMAT_VERSION:
            raise ValueError(f"its format version is {heading['version']!r}, which needs a newer gamlsspy")
        content = file.unsealed(heading, "content")
        table, saved = pd.DataFrame(content["table"]), dict(zip(content["outcomes"], documents, strict=True))
    except (ValueError, TypeError, LookupError, ArithmeticError, RecursionError) as error:
        raise ValueError(f"The file is damaged, or was not written by ManyFits.save: {error}") from None
    return table, {name: file.opened(each, f"The model of {name!r}", functions, family) for name, each in saved.items()}
