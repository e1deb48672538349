"""MkDocs hooks: they list the public names on the API page, and adapt links that leave the manual."""

import importlib
import inspect
import pkgutil
import re
import sys
from functools import cached_property
from pathlib import Path

import gamlsspy

#: Public modules beside the package itself. A module's names are those in its ``__all__``, or else those it defines.
MODULES = ("sklearn", "families", "terms")
#: The layers whose classes users meet as the result of a call. Those further down are the package's own workings.
RETURNED_FROM = ("api", "selection", "report", "inference", "prediction")


def is_ours(thing):
    return (inspect.isclass(thing) or inspect.isfunction(thing)) and thing.__module__.startswith("gamlsspy.")


def public_names(module):
    """The classes and functions that a module offers, by their full names."""
    defined = [name for name, thing in vars(module).items() if is_ours(thing) and thing.__module__ == module.__name__]
    names = [name for name in getattr(module, "__all__", defined) if not name.startswith("_")]
    return {f"{module.__name__}.{name}": getattr(module, name) for name in names if is_ours(getattr(module, name))}


def return_types(thing):
    """Our classes that are named in the return annotation of a function, or of a class's public members."""
    members = inspect.getmembers_static(thing) if inspect.isclass(thing) else [("", thing)]
    for name, member in members:
        function = member.func if isinstance(member, cached_property) else getattr(member, "fget", member)
        if is_ours(function) and inspect.isfunction(function) and not name.startswith("_"):
            for dotted in re.findall(r"[\w.]+", str(function.__annotations__.get("return"))):
                found = sys.modules[function.__module__]
                for part in dotted.split("."):
                    found = gamlsspy if part == "gamlsspy" else getattr(found, part, None)
                if is_ours(found) and found.__module__.split(".")[1] in RETURNED_FROM:
                    yield found


def sections():
    """The API page: each heading, with the full names of what stands under it."""
    top = public_names(gamlsspy)
    errors = [name for name, thing in top.items() if inspect.isclass(thing) and issubclass(thing, Exception)]
    present = {module.name for module in pkgutil.iter_modules(gamlsspy.__path__)}
    modules = {name: public_names(importlib.import_module(f"gamlsspy.{name}")) for name in MODULES if name in present}
    reached = list(top.values())
    for thing in reached:
        reached += [found for found in dict.fromkeys(return_types(thing)) if found not in reached]
    return {
        "Models and results": [name for name in top if inspect.isclass(top[name]) and name not in errors],
        "Functions": [name for name in top if inspect.isfunction(top[name])],
        "What calls return": [f"{thing.__module__}.{thing.__name__}" for thing in reached[len(top) :]],
        "Warnings and errors": errors,
    } | {
        # The families of the catalogue have a page of their own.
        f"gamlsspy.{module}": [name for name, thing in names.items() if ".catalogue." not in thing.__module__]
        for module, names in modules.items()
    }


def directive(name):
    """The lines that make mkdocstrings show a name. A family or term leaves its methods to `Family` or `Term`."""
    thing, bases = pkgutil.resolve_name(name), (gamlsspy.families.Family, gamlsspy.terms.Term)
    is_special_case = inspect.isclass(thing) and issubclass(thing, bases) and thing not in bases
    return f"::: {name}" + ("\n    options: {members: false, inherited_members: false}" if is_special_case else "")


def on_page_markdown(markdown, page, config, files):
    if page.file.src_uri == "api.md":
        for heading, names in sections().items():
            markdown += "\n\n".join([f"\n\n## {heading}", *map(directive, names)])
    manual, here = Path(config.docs_dir).resolve(), Path(page.file.abs_src_path).parent

    def named_if_outside(link):
        """The site holds only the manual, so a link to another file of the repository becomes that file's path."""
        target = (here / link[2]).resolve()
        if target.is_relative_to(manual) or not target.exists():
            return link[0]
        path = target.relative_to(manual.parent).as_posix()
        return f"`{path}`" if path.endswith(link[1].strip("`")) else f"{link[1]} (`{path}`)"

    return re.sub(r"\[([^\]]+)\]\((\.\./[^)#]+)[^)]*\)", named_if_outside, markdown)
