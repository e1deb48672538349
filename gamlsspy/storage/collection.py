"""The models of many outcomes in one file of JSON lines: a heading with their table, then one saved model a line."""

from __future__ import annotations

import io
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..families import Family
from ..model import FittedModel
from . import file
from .codec import decode, encode

FORMAT, FORMAT_VERSION = "gamlsspy-models", 1


def save(table: pd.DataFrame, models: Mapping[Any, FittedModel], path: Any, remove_data: bool, levels: Any) -> None:
    """Write to a path or an open file. An outcome's name is kept as a whole number or as text."""

    def plain(name: Any) -> int | str:
        return int(name) if isinstance(name, int | np.integer) else str(name)

    columns = {
        name: column.to_numpy() if column.dtype.kind == "f" else column.tolist()
        for name, column in table.assign(outcome=list(map(plain, table["outcome"]))).items()
    }
    content = encode({"outcomes": list(map(plain, models)), "table": columns})
    heading = {"format": FORMAT, "version": FORMAT_VERSION, "checksum": file.checksum(content), "content": content}
    text = io.StringIO()
    text.write(json.dumps(heading, allow_nan=False) + "\n")
    for model in models.values():
        file.save(model, text, remove_data, levels)
    file.write_text(path, text.getvalue())


def load(
    path: Any, functions: Mapping[str, Any] | None, family: Family | None
) -> tuple[pd.DataFrame, dict[Any, FittedModel]]:
    raw = path.read() if hasattr(path, "read") else Path(path).read_bytes()
    first, *lines = (raw.encode() if isinstance(raw, str) else raw).splitlines() or [b""]
    try:
        heading = json.loads(first)
        if heading["format"] != FORMAT:
            raise ValueError("load() reads a file with one model")
        if heading["version"] != FORMAT_VERSION:
            raise ValueError(f"its format version is {heading['version']!r}, which needs a newer gamlsspy")
        if heading["checksum"] != file.checksum(heading["content"]):
            raise ValueError("its contents do not match its checksum")
        content = decode(heading["content"])
        table, saved = pd.DataFrame(content["table"]), dict(zip(content["outcomes"], lines, strict=True))
    except (ValueError, TypeError, LookupError, RecursionError) as error:
        raise ValueError(f"The file is damaged, or was not written by ManyFits.save: {error}") from None
    return table, {name: file.load(io.BytesIO(line), functions, family) for name, line in saved.items()}
