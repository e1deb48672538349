"""Parameters that many families share."""

from ..base import Parameter
from ..ranges import POSITIVE, REAL

LOCATION = Parameter("mu", "identity", REAL, "location")
CENTRE = Parameter("mu", "identity", REAL, "mean")
SCALE = Parameter("sigma", "log", POSITIVE, "scale")
SD = Parameter("sigma", "log", POSITIVE, "standard deviation")
MEAN = Parameter("mu", "log", POSITIVE, "mean")


def positive(name: str, meaning: str, start: float | None = None) -> Parameter:
    """A positive parameter with a log link."""
    return Parameter(name, "log", POSITIVE, meaning, start)


def real(name: str, meaning: str, start: float | None = None) -> Parameter:
    """An unrestricted parameter with an identity link."""
    return Parameter(name, "identity", REAL, meaning, start)
