"""The file itself: its envelope, its checksum and its atomic writing."""

from __future__ import annotations

import errno
import hashlib
import json
import os
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..families import Family
from ..model import FittedModel
from .codec import decode, encode
from .migrations import MIGRATIONS
from .reading import NotSupplied, read_model
from .writing import write_model

FORMAT, FORMAT_VERSION = "gamlsspy-model", 2


def checksum(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, separators=(",", ":"), allow_nan=False).encode()).hexdigest()


def save(fitted: FittedModel, path: Any, remove_data: bool = True, levels: Any = False) -> None:
    """Write a fit to a path or an open file; see `GAMLSSResults.save`."""
    content = encode(write_model(fitted, remove_data, levels))
    document = {"format": FORMAT, "version": FORMAT_VERSION, "checksum": checksum(content), "model": content}
    write_text(path, json.dumps(document, allow_nan=False) + "\n")


def write_text(path: Any, text: str) -> None:
    """Write to a path or an open file."""
    if hasattr(path, "write"):
        path.write(text if hasattr(path, "encoding") else text.encode())
    else:
        _replace(path, text)


def _replace(path: str | os.PathLike[str], text: str) -> None:
    """Write beside the target and then rename, so that an old file is replaced whole or not at all."""
    target = Path(path).resolve()
    # Renaming asks no permission of the file that it replaces.
    if target.exists() and not (os.access(target, os.W_OK) and target.stat().st_mode & 0o222):
        raise PermissionError(errno.EACCES, "The file is read-only", str(path))
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("x", encoding="utf-8") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def load(path: Any, functions: Mapping[str, Any] | None = None, family: Family | None = None) -> FittedModel:
    """Read a fit of any format version from a path or an open file; see `gamlsspy.load`."""
    raw = path.read() if hasattr(path, "read") else Path(path).read_bytes()
    path = getattr(path, "name", "The file") if hasattr(path, "read") else path
    try:
        document = json.loads(raw)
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
        if version not in (*MIGRATIONS, FORMAT_VERSION):
            raise ValueError(f"its format version is {version!r}")
        if document["checksum"] != checksum(document["model"]):
            raise ValueError("its contents do not match its checksum")
        content = decode(document["model"])
        for older in range(document["version"], FORMAT_VERSION):
            content = MIGRATIONS[older](content)
        return read_model(content, dict(functions or {}), family)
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
        StopIteration,
    ) as error:
        raise ValueError(f"{path} is damaged: {error!s}") from None
