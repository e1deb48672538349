"""A line that shows a long call to be at work. Short calls, and those whose output goes to a file, show nothing."""

from __future__ import annotations

import sys
import time
from contextvars import ContextVar
from typing import Any

#: The seconds that a call may take in silence.
PATIENCE = 3.0

_watch: ContextVar[Watch | None] = ContextVar("watch", default=None)


class Watch:
    """A context in which each `tick` counts. Within another watch it does nothing, unless it `is_silent`."""

    def __init__(self, title: str, is_silent: bool = False) -> None:
        self.title, self.is_silent, self.count = title, is_silent, 0
        self._line: Any = None

    def __enter__(self) -> None:
        self._due = time.monotonic() + PATIENCE
        self._token = _watch.set(self) if self.is_silent or _watch.get() is None else None

    def __exit__(self, *_: object) -> None:
        if self._token:
            _watch.reset(self._token)
        if self._line is not None:
            self._line.close()

    def tick(self) -> None:
        self.count += 1
        if self._line is not None:
            self._line.update()
        elif not self.is_silent and time.monotonic() > self._due:
            self.is_silent = True
            if "ipykernel" in sys.modules or (sys.stderr and sys.stderr.isatty()):
                from tqdm.auto import tqdm

                form = "{desc}: {n} passes over rows [{elapsed}]"
                self._line = tqdm(desc=self.title, initial=self.count, leave=False, bar_format=form)
                self._line.start_t = getattr(self._line, "start_t", 0.0) - PATIENCE


def tick() -> None:
    """Count a pass over some rows."""
    if watch := _watch.get():
        watch.tick()
