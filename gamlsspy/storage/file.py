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
from .codec import decode, encode, in_order, key_orders
from .migrations import MIGRATIONS, with_model_covariance
from .reading import NotSupplied, read_model
from .writing import write_model

FORMAT, FORMAT_VERSION = "gamlsspy-model", 4


def checksum(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, separators=(",", ":"), allow_nan=False).encode()).hexdigest()


def sealed(content: Any, kind: str = FORMAT, key: str = "model") -> str:
    """One line of JSON: plain data under `key`, in an envelope that says what it is and shows any damage."""
    content = encode(content)
    envelope = {"format": kind, "version": FORMAT_VERSION, "checksum": checksum(content)}
    return json.dumps(envelope | {key: content, "key_order": list(key_orders(content))}, allow_nan=False) + "\n"


def unsealed(document: dict[str, Any], key: str = "model") -> Any:
    """The plain data in an envelope, checked. From version 3 on, it does not matter how its JSON was spelled."""
    if document["version"] < 3:
        if document["checksum"] != checksum(document[key]):
            raise ValueError(
                "its contents do not match its checksum. If a program such as jq rewrote it, load the original and "
                "save it again: files of this age do not survive that, and new ones do"
            )
        return decode(document[key])
    content = decode(in_order(document[key], iter(document["key_order"])))
    if document["checksum"] != checksum(encode(content, packs=document["version"] > 3)):
        raise ValueError("its contents do not match its checksum")
    return content


def save(fitted: FittedModel, path: Any, remove_data: bool = True, levels: Any = False) -> None:
    """Write a fit to a path or an open file; see `GAMLSSResults.save`."""
    write_text(path, sealed(write_model(fitted, remove_data, levels)))


def read_text(path: Any) -> str:
    """Read from a path or an open file."""
    raw = path.read() if hasattr(path, "read") else Path(path).expanduser().read_bytes()
    return raw if isinstance(raw, str) else raw.decode(json.detect_encoding(raw))


def write_text(path: Any, text: str) -> None:
    """Write to a path or an open file."""
    if hasattr(path, "write"):
        path.write(text if hasattr(path, "encoding") else text.encode())
    else:
        _replace(path, text)


def _replace(path: str | os.PathLike[str], text: str) -> None:
    """Write beside the target and then rename, so that an old file is replaced whole or not at all."""
    target = Path(path).expanduser().resolve()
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
    name = getattr(path, "name", "The file") if hasattr(path, "read") else path
    try:
        document = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{name} is damaged, or is not a saved gamlsspy model: {error}") from None
    return opened(document, name, functions, family)


def opened(document: Any, path: Any, functions: Mapping[str, Any] | None, family: Family | None) -> FittedModel:
    """The fit in a parsed file. `path` names it in errors."""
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
        content = unsealed(document)
        for older in range(document["version"], FORMAT_VERSION):
            content = MIGRATIONS[older](content)
        return with_model_covariance(read_model(content, dict(functions or {}), family))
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
