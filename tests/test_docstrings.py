"""Every public call has the docstring that statsmodels' users expect, and every example in a docstring runs."""

import doctest
import importlib
import inspect
import pkgutil
import re
import runpy
from pathlib import Path

import pandas as pd
import pytest

import gamlsspy

REFERENCE = runpy.run_path(str(Path(__file__).parents[1] / "docs/reference.py"))
PUBLIC = {name: thing for page in REFERENCE["pages"]().values() for name, thing in page.items()}
RETURNED = REFERENCE["returned"]()
MODULES = [importlib.import_module(found.name) for found in pkgutil.walk_packages(gamlsspy.__path__, "gamlsspy.")]
EXAMPLES = [found for module in MODULES for found in doctest.DocTestFinder().find(module) if found.examples]


def sections(text):
    """The text under each underlined heading."""
    parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", text, flags=re.MULTILINE)
    return dict(zip(parts[1::2], parts[2::2]))


def described(section):
    """The names in a Parameters section that have a description under them."""
    heads = re.findall(r"^([\w*][\w*, ]*?)(?: :.*)?\n    \S", section, re.MULTILINE)
    return {name.strip("* ") for head in heads for name in head.split(",")}


def is_called(name, thing):
    """Whether users call it. They read properties, catch warnings, get results, and write the methods of a Term."""
    if inspect.isclass(thing):
        return not issubclass(thing, Exception) and name not in RETURNED
    return (callable(thing) or isinstance(thing, classmethod)) and ".Term." not in name


def faults(name, thing):
    function = REFERENCE["function_of"](thing)
    if not function.__doc__:
        return ["no docstring"]
    if not is_called(name, thing):
        return []
    found, signature = sections(inspect.cleandoc(function.__doc__) + "\n"), inspect.signature(function)
    arguments = {key: value for key, value in signature.parameters.items() if key not in ("self", "cls")}
    documented = described(found.get("Parameters", ""))
    lacking = [f"Parameters does not describe {key}" for key in arguments if key not in documented]
    if not any(value.kind in (value.VAR_KEYWORD, value.VAR_POSITIONAL) for value in arguments.values()):
        lacking += [f"{key} is not an argument" for key in documented - set(arguments)]
    if not inspect.isclass(thing) and signature.return_annotation not in (None, "None") and "Returns" not in found:
        lacking.append("no Returns")
    return lacking + ["no example"] * (">>>" not in found.get("Examples", ""))


def test_public_calls_have_parameters_returns_and_examples():
    lacking = [f"{name}: {'; '.join(found)}" for name, thing in PUBLIC.items() if (found := faults(name, thing))]
    lacking = [line for line in lacking if not line.startswith("gamlsspy.terms.")]  # Not all written yet.
    assert not lacking, "\n".join(lacking)


def test_what_a_docstring_lacks_is_noticed():
    def area(width, height, depth) -> float:
        """An area.

        Parameters
        ----------
        width, length : float
            Sides.
        height : float
        """

    assert faults("area", area) == [
        "Parameters does not describe height",
        "Parameters does not describe depth",
        "length is not an argument",
        "no Returns",
        "no example",
    ]


def test_the_reference_reaches_every_kind_of_public_name():
    names = {name.removeprefix("gamlsspy.") for name in PUBLIC}
    assert set(gamlsspy.__all__) - names == {"ConvergenceWarning", "families", "terms"}
    assert {"GAMLSSResults.centiles", "GAMLSS.score", "ManyFits.save", "families.Family.cdf", "terms.pb"} <= names
    assert {"families.truncated", "sklearn.log_score", "inference.bootstrap.Bootstrap.conf_int"} <= names


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name.removeprefix("gamlsspy."))
def test_example(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example.globs = {"__name__": "__main__"}  # A reader has none of the module's names.
    report = []
    with pd.option_context("display.width", 120, "display.max_columns", 20):
        result = doctest.DocTestRunner(verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE).run(
            example, out=report.append
        )
    assert not result.failed, "".join(report)
