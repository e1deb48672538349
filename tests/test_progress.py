"""A long call shows that it is at work, on a terminal only."""

import io
import sys

import pytest
from statsmodels.datasets import engel

import gamlsspy as gl
from gamlsspy import progress

DATA = engel.load_pandas().data


@pytest.mark.parametrize(
    ("patience", "is_terminal", "options", "shown"),
    [(0, True, {}, True), (1e9, True, {}, False), (0, False, {}, False), (0, True, {"trace": True}, False)],
)
def test_when_a_fit_shows_progress(patience, is_terminal, options, shown, monkeypatch):
    stream = type("Stream", (io.StringIO,), {"isatty": lambda _: is_terminal})()
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    monkeypatch.setattr(progress, "PATIENCE", patience)
    fit = gl.gamlss("foodexp ~ income", data=DATA, family="GA", **options)
    assert ("gamlss: 1 passes" in stream.getvalue()) == shown
    written = stream.getvalue()
    gl.cross_validate(fit, 2, progress=False)
    assert stream.getvalue() == written
