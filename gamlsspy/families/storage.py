"""Rebuilding a family from the plain data of ``Family.to_dict``."""

from collections.abc import Mapping
from typing import Any

from .catalogue.names import FAMILIES
from .catalogue.published import PUBLISHED
from .catalogue.registry import get_family
from .catalogue.transformed import LogFamily, LogitFamily
from .core.base import Family
from .derived.clipping import clipped
from .derived.inflation import inflated
from .derived.mixtures import mixture
from .derived.truncation import bounded
from .links import LINKS
from .means import SIZE, MeanOf, one_observation

_TRANSFORMS = {cls.prefix: cls for cls in (LogFamily, LogitFamily)}


def _rebuild(data: Mapping[str, Any]) -> Family:
    if not data["built_in"]:
        raise ValueError(f"{data['name']} is a user's own family, whose code is not stored: it must be supplied.")
    links = {}
    for parameter, link in data["links"].items():
        if not link["built_in"]:
            raise ValueError(
                f"The {link['name']} link of {parameter} is a user's own, whose code is not stored: "
                f"the {data['name']} family with that link must be supplied."
            )
        links[f"{parameter}_link"] = LINKS[link["name"]]
    if "transform" in data:
        return _TRANSFORMS[data["transform"]](_rebuild(data["base"]), **links)
    if "truncated" in data:
        return bounded(_rebuild(data["base"]), *data["truncated"])
    if "clipped" in data:
        return clipped(_rebuild(data["base"]), *data["clipped"])
    if "inflated" in data:
        own = {
            keyword: link
            for keyword, link in links.items()
            if keyword.removesuffix("_link") not in data["base"]["links"]
        }
        return inflated(_rebuild(data["base"]), data["inflated"], **own)
    if SIZE in data:
        return MeanOf(_rebuild(data["base"]), data[SIZE])
    if "components" in data:
        return mixture(*map(_rebuild, data["components"]), **links)
    return (FAMILIES | PUBLISHED)[data["name"]](**data.get("options", {}), **links)


def from_dict(data: Mapping[str, Any], supplied: Family | type[Family] | None = None) -> Family:
    """The family that ``to_dict`` described. Only built-in names are looked up; no code comes from ``data``.

    Parameters
    ----------
    data : dict
        What a family's ``to_dict`` returned.
    supplied : Family, optional
        The family itself, if it or one of its links is the caller's own. It must match the description.

    Returns
    -------
    Family

    Examples
    --------
    >>> from gamlsspy import families
    >>> families.from_dict(families.BCT(mu_link="log").to_dict())
    BCT(mu_link='log')
    """
    try:
        if supplied is None:
            return _rebuild(data)
        family = get_family(supplied)
        stored = {parameter: link["name"] for parameter, link in data["links"].items()}
        given = {parameter: link.name for parameter, link in family.links.items()}
        if (family.name, given) != (data["name"], stored):
            raise ValueError(
                f"The supplied family, {family.name} with links {given}, "
                f"is not the stored one, {data['name']} with links {stored}."
            )
        return MeanOf(one_observation(family), data[SIZE]) if SIZE in data else family
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"This does not describe a known family ({type(error).__name__}: {error}).") from None
