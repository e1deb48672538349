"""Write api.md from the docstrings: ``python docs/write_api.py``."""

import inspect
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import gamlsspy
from gamlsspy.inference.bootstrap import Bootstrap
from gamlsspy.prediction.predict import Prediction
from gamlsspy.prediction.smooths import SmoothFit

HEAD = """# API reference

Written from the docstrings by `python docs/write_api.py`. Bad input raises `ValueError` and an unknown keyword
`TypeError`. [Families](families.md), [formulas](formulas.md) and [terms](terms.md) have pages of their own.
"""
FUNCTIONS = (
    "gamlss lms fit_many lr_test compare choose_family step_gaic cross_validate bootstrap variance_explained load"
)


def markdown(docstring: str) -> str:
    """Numpydoc sections as bullet lists."""
    head, *sections = re.split(r"\n\n(\w+)\n-{3,}\n", docstring.replace("``", "`"))
    for title, body in zip(sections[::2], sections[1::2]):
        entries, _, rest = body.partition("\n\n")
        head += f"\n\n{title}:\n"
        for entry in re.split(r"\n(?! )", entries):
            first, *text = entry.split("\n")
            name, _, kind = first.partition(" : ")
            head += (
                f"\n- `{name}`"
                + (f" ({kind})" if kind else "")
                + (": " + " ".join(map(str.strip, text)) if text else "")
            )
        head += f"\n\n{rest}" if rest else ""
    return head


def entry(name: str, thing: object, level: str = "###", call: bool = True) -> str:
    text = f"{level} {name}\n\n"
    if call and callable(thing):
        arguments = [p.replace(annotation=p.empty) for p in inspect.signature(thing).parameters.values()]
        bound = arguments[1:] if "." in name and not inspect.ismethod(thing) else arguments
        text += f"`{name}{inspect.Signature(bound)}`\n\n"
    return text + markdown(inspect.cleandoc(thing.__doc__ or ""))


def members(prefix: str, kind: type) -> Iterator[str]:
    own = [base for base in kind.__mro__ if base.__module__.startswith("gamlsspy")]
    for name in dict.fromkeys(name for base in own for name in vars(base)):
        member = getattr(kind, name)
        if name[0] != "_" and (callable(member) or isinstance(member, property | cached_property)) and member.__doc__:
            yield entry(f"{prefix}.{name}", member)


def page() -> str:
    parts = [HEAD.strip(), entry("GAMLSS", gamlsspy.GAMLSS, "##"), *members("model", gamlsspy.GAMLSS)]
    parts += [entry("GAMLSSResults", gamlsspy.GAMLSSResults, "##", False), *members("results", gamlsspy.GAMLSSResults)]
    parts += ["## Functions", *(entry(name, getattr(gamlsspy, name)) for name in FUNCTIONS.split())]
    for kind in (Prediction, SmoothFit, Bootstrap):
        parts += [entry(kind.__name__, kind, "##", False), *members(kind.__name__.lower(), kind)]
    warnings = [name for name in gamlsspy.__all__ if name.endswith("Warning") and name != "ConvergenceWarning"]
    parts += ["## Warnings", "\n".join(f"- `{name}`: {getattr(gamlsspy, name).__doc__}" for name in warnings)]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(page(), encoding="utf-8")
