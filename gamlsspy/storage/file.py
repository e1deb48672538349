"""The file itself: its envelope, its checksum and its atomic writing."""

from __future__ import annotations

import hashlib
import json
import os
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .content import NotSupplied, pack, unpack

if TYPE_CHECKING:
    from ..families import Family
    from ..results import GAMLSSResults

FORMAT, FORMAT_VERSION = "gamlsspy-model", 1


def _checksum(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, separators=(",", ":"), allow_nan=False).encode()).hexdigest()


def save(results: GAMLSSResults, path: str | os.PathLike[str], remove_data: bool = True) -> None:
    """Write the fit as one JSON file, which `gamlsspy.load` reads. An existing file is replaced whole or not at all.

    With ``remove_data=False`` the file also holds the training rows of the columns that the model uses.
    The fit in memory is not changed.
    """
    content = pack(results, with_data=not remove_data)
    document = {"format": FORMAT, "version": FORMAT_VERSION, "checksum": _checksum(content), "model": content}
    target = Path(path).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("x", encoding="utf-8") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            file.write(json.dumps(document, allow_nan=False) + "\n")
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def load(
    path: str | os.PathLike[str], *, functions: Mapping[str, Any] | None = None, family: Family | None = None
) -> GAMLSSResults:
    """Read a fit written by `GAMLSSResults.save`. Nothing in the file is ever run as code.

    Parameters
    ----------
    functions : dict, optional
        The caller's own functions and term classes that the formulas use, by name.
    family : Family, optional
        The family, if it or one of its links is the caller's own.
    """
    try:
        document = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is damaged, or is not a saved gamlsspy model: {error}") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f"{path} is not a saved gamlsspy model.")
    version = document.get("version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version}, newer than this gamlsspy's {FORMAT_VERSION}. Upgrade gamlsspy."
        )
    try:
        if version != FORMAT_VERSION:
            raise ValueError(f"its format version is {version!r}")
        if document["checksum"] != _checksum(document["model"]):
            raise ValueError("its contents do not match its checksum")
        return unpack(document["model"], dict(functions or {}), family)
    except NotSupplied as error:
        raise ValueError(f"Cannot load {path}: {error}") from None
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        ArithmeticError,
        AssertionError,
        RecursionError,
    ) as error:
        raise ValueError(f"{path} is damaged: {error!s}") from None
