"""The catalogue's families by name."""

import difflib
import re

from .. import catalogue
from ..core.base import Family
from .foreign import our_family
from .published import LMS

#: Every built-in family, by name.
FAMILIES: dict[str, type[Family]] = {
    name: getattr(catalogue, name) for name in sorted(catalogue.__all__, key=str.lower)
}


def _our_spelling(name: str) -> str | None:
    """What to write in place of a name from R's packages for censoring, truncation, mixtures and inflation."""
    points = {"Zadj": "0", "Inf0to1": "[0, 1]", "Inf0": "0", "Inf1": "1"}
    if made := re.fullmatch(r"(\w+?|gen\.)(Zadj|Inf0to1|Inf0|Inf1)(?:\((.*)\))?", name):
        words = [made[1], *re.findall(r"\w+", made[3] or "")]
        known = (word for word in words if re.sub("^log(it)?", "", word) in FAMILIES)
        base = next(known, "GA" if made[2] == "Zadj" else "BE")
        return (
            f'Give family=families.inflated("{base}", at={points[made[2]]}), and formulas={{"xi0": "~ x"}} or the like.'
        )
    surv = {
        "rc": "Surv(y, event)",
        "lc": 'Surv(y, seen, type="left")',
        "ic": 'Surv(low, high, type="interval2")',
    }
    if (made := re.fullmatch(r"(\w+?)[._]?(tr|rc|lc|ic)", name)) and made[1] in FAMILIES:
        base, ending = made[1], made[2]
    elif called := re.fullmatch(r"(cens|trun|gen\.cens|gen\.trun|gamlssMX)(\(.*\))?", name):
        base = next((word for word in re.findall(r"\w+", called[2] or "") if word in FAMILIES), "NO")
        ending = {"cens": "rc", "trun": "tr"}.get(called[1].removeprefix("gen."), "mixture")
    else:
        return None
    if ending == "tr":
        return f'For a truncated {base}, give family=families.truncated("{base}", low=..., high=...).'
    if ending == "mixture":
        return f'For a finite mixture, give family=families.mixture("{base}", "{base}").'
    return f'Censoring belongs to the response: give family="{base}", with {surv[ending]} on the left of the formula.'


def named_family(family: str | Family | type[Family]) -> Family:
    """A family from its name in the catalogue, its class or an instance."""
    if isinstance(family, Family):
        return family
    if isinstance(family, type) and issubclass(family, Family):
        return family()
    if not isinstance(family, str):
        kind = family if isinstance(family, type) else type(family)
        if kind.__module__.startswith("statsmodels.") and (advice := our_family(kind.__name__)):
            raise ValueError(f"statsmodels' {kind.__name__} is not a family of gamlsspy. {advice}")
        raise ValueError(f"A family is a name such as 'NO' or an instance such as families.NO(), not {family!r}.")
    if family in FAMILIES or family == LMS.name:
        return FAMILIES.get(family, LMS)()
    if advice := _our_spelling(family) or our_family(family):
        raise ValueError(f"Unknown family {family!r}. {advice}")
    spellings = {text.lower(): name for name, cls in FAMILIES.items() for text in (cls.description, name)}
    close = dict.fromkeys(spellings[text] for text in difflib.get_close_matches(family.lower(), spellings, n=4))
    hint = f"Did you mean {' or '.join(close)}?" if close else "The names are the keys of families.FAMILIES."
    raise ValueError(f"Unknown family {family!r}. {hint}")
