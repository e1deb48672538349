"""The public names, page by page. The API reference shows them, and the tests check their docstrings."""

import inspect
import re
import sys
from functools import cached_property

import gamlsspy
import gamlsspy.sklearn
from gamlsspy import families, terms

#: The layers whose classes users meet as the result of a call. Those further down are the package's own workings.
RETURNED_FROM = ("api", "selection", "report", "inference", "diagnostics", "prediction")
#: The page of a function or a fit's method, by the file that defines it. Any other file gets a page under its own name.
TOPICS = {
    "gamlss": "Model and fit",
    "base": "Model and fit",
    "coefficients": "Coefficients and tests",
    "terms": "Terms of a fit",
    "random_effects": "Random effects",
    "predictions": "Predictions and scores",
    "scores": "Predictions and scores",
    "charts": "Centiles and residuals",
    "responses": "Survival, extremes and mixtures",
    "effects": "Effects and curves",
    "figures": "Figures",
    "reporting": "Checks and reports",
    "tables": "Checks and reports",
    "searches": "Choosing a model",
    "refits": "Choosing a model",
    "resampling": "Resampling",
    "many": "Many outcomes",
    "files": "Saved and published models",
}
#: Members that only the package calls, though their names have no underscore because other modules need them.
INTERNAL = {
    "GAMLSS.behind",
    "GAMLSS.sample",
    "GAMLSSResults.initialize",
    "FormulaError.at",
    "Family.log_excess",
    "Distribution.log_excess",
}


def is_ours(thing):
    return callable(thing) and getattr(thing, "__module__", "").startswith("gamlsspy.")


def function_of(member):
    """The function behind a method or a property."""
    if isinstance(member, cached_property):
        return member.func
    return getattr(member, "fget", getattr(member, "__func__", member))


def members(kind):
    """A class's public methods and properties. A family, distribution or term leaves them to its base class."""
    roots = (families.Family, families.Distribution, terms.Term)
    if issubclass(kind, roots) and kind not in roots:
        return {}
    # What a family inherits is written by its author, not called by its user; custom-families.md describes that.
    bases = [kind] if kind is families.Family else kind.__mro__
    names = [name for base in bases for name in vars(base) if name[0] != "_"]
    found = {name: inspect.getattr_static(kind, name) for name in names if f"{kind.__name__}.{name}" not in INTERNAL}
    return {name: member for name, member in found.items() if is_ours(function_of(member))}


def exported(module):
    """The classes and functions that a module offers, by their full names. The named families have families.md."""
    found = {f"{module.__name__}.{name}": getattr(module, name) for name in module.__all__}
    left_out = (*families.FAMILIES.values(), families.accepting)
    return {name: thing for name, thing in found.items() if is_ours(thing) and thing not in left_out}


def return_types(thing):
    """Our classes that are named in the return annotation of a function, or of a class's public members."""
    for function in map(function_of, members(thing).values() if inspect.isclass(thing) else [thing]):
        for name in re.findall(r"\w+", str(function.__annotations__.get("return"))):
            found = getattr(sys.modules[function.__module__], name, None)
            if is_ours(found) and found.__module__.split(".")[1] in RETURNED_FROM:
                yield found


def returned():
    """The classes that users get from calls and never make themselves, by their full names."""
    reached = list(exported(gamlsspy).values())
    count = len(reached)
    for thing in reached:
        reached += [found for found in dict.fromkeys(return_types(thing)) if found not in reached]
    return {f"{thing.__module__}.{thing.__name__}": thing for thing in reached[count:]}


def with_members(name, thing):
    inside = members(thing) if inspect.isclass(thing) else {}
    return {name: thing} | {f"{name}.{key}": member for key, member in inside.items()}


def pages():
    """Each page's title, with the full name and the object of every class, function, method and property on it."""
    found = {title: {} for title in TOPICS.values()}
    rest = {"What calls return": returned(), "Warnings and errors": {}}
    for name, thing in exported(gamlsspy).items():
        if inspect.isclass(thing) and issubclass(thing, Exception):
            rest["Warnings and errors"][name] = thing
            continue
        for full_name, member in with_members(name, thing).items():
            file = function_of(member if thing is gamlsspy.GAMLSSResults else thing).__module__.rpartition(".")[2]
            found.setdefault(TOPICS.get(file, file.replace("_", " ").capitalize()), {})[full_name] = member
    offered = exported(families)
    distributions = {name: offered.pop(name) for name in list(offered) if name.endswith("Distribution")}
    rest |= {
        "Families and links": dict(sorted(offered.items(), key=lambda item: item[1] is not families.Family)),
        "Distributions": distributions,
        "Smooth and random terms": exported(terms),
        "scikit-learn": exported(gamlsspy.sklearn),
    }
    for title, things in rest.items():
        found[title] = {key: item for name, thing in things.items() for key, item in with_members(name, thing).items()}
    return found
