"""Errors, warnings and the limits that keep a formula from exhausting the machine."""

import sys
import warnings
from collections import ChainMap
from collections.abc import Iterable, Mapping
from itertools import islice
from types import FrameType
from typing import Any

MAX_COLUMNS = 5_000
#: The most columns of the one factor that `MAX_COLUMNS` does not count.
MAX_LEVELS = 1_000_000
MAX_CELLS = 1_000_000_000
MAX_LENGTH = 200_000
MAX_DEPTH = 50
MAX_CONSTANTS = 1_000_000

_WINDOW = 90
#: The package, and the modules whose decorators wrap its functions: cached properties and ``np.errstate``.
_INSIDE = ("gamlsspy.", "functools.", "contextlib.", "numpy._core._ufunc_config.")


class FormulaError(ValueError):
    """A formula cannot be read or evaluated. The first line is the cause; a caret marks the place."""

    @classmethod
    def at(cls, message: str, source: str, start: int, end: int) -> "FormulaError":
        """An error that quotes ``source`` and underlines ``source[start:end]``."""
        left = 0 if len(source) <= _WINDOW else max(0, start - _WINDOW // 3)
        right = left + _WINDOW
        head = "... " if left else ""
        shown = "".join(c if c.isprintable() else " " for c in source[left:right])
        tail = " ..." if right < len(source) else ""
        carets = " " * (len(head) + start - left) + "^" * max(1, min(end, right) - start)
        return cls(f"{message}\n    {head}{shown}{tail}\n    {carets}")


class ExtrapolationWarning(UserWarning):
    """New data lie outside the range on which a spline was fitted."""


def brief(text: str, width: int = 70) -> str:
    """Text shortened to one line of a message."""
    text = " ".join(text.splitlines())
    return text if len(text) <= width else text[: width - 3] + "..."


def listing(items: Iterable[Any], limit: int = 6) -> str:
    """The first few items, for a message."""
    shown = [brief(repr(item)) for item in islice(items, limit + 1)]
    return ", ".join(shown if len(shown) <= limit else [*shown[:limit], "..."])


def _outside() -> tuple[FrameType, int]:
    """The nearest frame outside the package, and its stack level as the caller of this function sees it."""
    frame, level = sys._getframe(1), 1
    while frame.f_back and f"{frame.f_globals.get('__name__')}.".startswith(_INSIDE):
        frame, level = frame.f_back, level + 1
    return frame, level


def caller_scope() -> Mapping[str, Any]:
    """The locals, then the globals, of the nearest stack frame outside the gamlsspy package."""
    frame, _ = _outside()
    maps = [dict(frame.f_locals)]
    while frame.f_back and frame.f_code.co_name in ("<listcomp>", "<dictcomp>", "<setcomp>"):
        frame = frame.f_back
        maps.append(dict(frame.f_locals))
    return ChainMap(*maps, frame.f_globals)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the user's own line."""
    warnings.warn(message, category, stacklevel=_outside()[1])
