"""Text columns that were meant to be something else: numbers, dates, or fewer levels."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

from .errors import brief, listing, warn

MISSING_MARKS = frozenset(
    [
        "",
        ".",
        "..",
        "...",
        "-",
        "--",
        "---",
        "\u2013",
        "\u2014",
        "?",
        "*",
        "na",
        "n/a",
        "n.a.",
        "nan",
        "null",
        "missing",
    ]
) | {"#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#null!", "#name?"}

_PLAIN = re.compile(r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?").fullmatch
_INTEGER = re.compile(r"[-+]?[0-9]{1,40}").fullmatch
_FORMATTED = re.compile(
    r"""(?:=?"|')?[-+(\u2212\u2013]?\s?(?:[$€£¥]|USD|EUR|GBP)?\s?[-\u2212]?
    (?P<digits>[.,]?\d(?:[\d.,'\u2019\s]{0,40}\d)?)(?:[eE][-+]?\d+)?\s?(?:[%$€£¥]|USD|EUR|GBP)?[-)"]?""",
    re.VERBOSE,
).fullmatch
_BAND = re.compile(r"[<>\u2264\u2265]=?\s?\d+|\d+\s?(?:\+|(?:-|\u2013|to)\s?\d+|or (?:more|less|fewer|over))").fullmatch
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DATE = re.compile(
    rf"""(?:\d{{4}}(?P<a>[-/.])\d\d?(?P=a)\d\d?|\d\d?(?P<b>[-/.])\d\d?(?P=b)(?P<year>\d{{4}}|\d\d)
    |\d\d?[-\s][a-z]{{3,9}}[-\s]\d{{2,4}}|[a-z]{{3,9}}\.?\s\d\d?,?\s\d{{4}})(?:[T\s]+\d\d?:\d\d.*)?
    |(?:1[6-9]|20)\d\d[-/M](?:0[1-9]|1[0-2])|(?:0?[1-9]|1[0-2])[-/](?:1[6-9]|20)\d\d
    |{_MONTH}[-\s](?:\d{{4}}|\d\d)""",
    re.VERBOSE | re.IGNORECASE,
).fullmatch
_SEASON = re.compile(r"\d\d(\d\d)[-/](\d\d)").fullmatch
_BEYOND_LIMIT = re.compile(
    r"(?P<side>[<>\u2264\u2265])=?\s?(?:[-+]?[.,]?\d[\d.,]*(?:e[-+]?\d+)?|L?LO[DQ])|n\.?d\.?|B[DQ]L", re.IGNORECASE
).fullmatch
_UNIT = re.compile(r"\(.+\)|\[.+\]").fullmatch
_INESSENTIAL = re.compile(r"(?<!\d) | (?!\d)|(?<![\d.])0+(?=\d)|(?<=\d)\.0(?=:|$)|[\x00\u200b\ufeff]")
_SAMPLE = 2_000
_MAX_CODES = 12


def parse_label(text: str) -> int | float | None:
    """The number or logical that a text spells, if any."""
    text = text.strip()
    if _INTEGER(text):
        return int(text)
    if _PLAIN(text):
        return float(text)
    return {"true": True, "false": False, "inf": math.inf, "-inf": -math.inf}.get(text.lower())


def _remedy(value: str) -> str:
    """The way to read a column that holds this formatted number."""
    match = _FORMATTED(value.strip())
    digits = match["digits"] if match else ""
    if separator := re.search(r"['\u2019\s]", digits):
        return f"read the file with pd.read_csv(..., thousands={separator[0]!r})"
    if "," not in digits:
        return "remove the symbols, with pd.read_csv(..., converters=...) for instance"
    if "." in digits and digits.rfind(",") > digits.rfind("."):
        return "read the file with pd.read_csv(..., decimal=',', thousands='.')"
    if "." in digits or digits.count(",") > 1:
        return "read the file with pd.read_csv(..., thousands=',')"
    either = " or thousands=','" if re.fullmatch(r"[1-9]\d{0,2},\d{3}", digits) else ""
    return f"read the file with pd.read_csv(..., decimal=','){either}"


def _is_season(text: str) -> bool:
    """Whether a text such as 2010-11 may name two years in a row."""
    return bool((match := _SEASON(text.strip())) and int(match[2]) == int(match[1]) + 1)


def _date_remedy(name: str, value: str) -> str:
    """The way to read a column that holds this date. pandas guesses the order of day and month, so we never let it."""
    match = _DATE(value.strip())
    if not match or not match["b"]:
        return (
            f"convert it with pd.to_datetime, or read the file with pd.read_csv(..., parse_dates=[{name.strip('`')!r}])"
        )
    layout = match["b"].join(["%d", "%m", "%Y" if len(match["year"]) == 4 else "%y"])
    return (
        f"say which number is the day, as in pd.to_datetime(..., format={layout!r}) or "
        "pd.read_csv(..., parse_dates=[...], dayfirst=True) if the day comes first"
    )


def _limit_remedy(value: str) -> str:
    """What to do with a value such as <13. Dropping those rows would bias every centile."""
    match = _BEYOND_LIMIT(value.strip())
    side = "right" if match and match["side"] in (">", "\u2265") else "left"
    return (
        "keep these rows, with the limit as their value and a second column that is False on them; "
        f'a response is then written Surv(value, detected, type="{side}")'
    )


def explain_text(name: str, levels: Sequence[Any], numbers_needed: bool = False) -> str | None:
    """Why a text column should not be taken as a factor, and how to read it; None if it is a plausible factor.

    With ``numbers_needed`` there is always an explanation.
    """
    texts = [str(level) for level in levels]
    if len(texts) > _SAMPLE:
        texts = texts[: _SAMPLE // 2] + texts[-_SAMPLE // 2 :]
    groups: dict[str, list[str]] = {kind: [] for kind in ("plain", "mark", "date", "formatted", "word")}
    for text in texts:
        bare = text.strip()
        kind = "plain" if _PLAIN(bare) else "mark" if bare.lower() in MISSING_MARKS else "date" if _DATE(bare) else ""
        groups[kind or ("formatted" if _FORMATTED(bare) else "word")].append(text)
    plain, marks, dates, formatted, words = groups.values()
    numbers = len(plain) + len(formatted)
    codes = not formatted and all(_INTEGER(text.strip()) for text in plain)
    insist = "" if numbers_needed else f"; or write factor({name}) if these are levels"

    def problem(what: str, value: str, remedy: str) -> str:
        return f"column {name} holds {what} {brief(repr(value))}: {remedy}{insist}"

    if len(dates) > numbers + len(words) and not all(map(_is_season, dates)):
        return problem("dates as text, such as", dates[0], _date_remedy(name, dates[0]))
    if header := [word for word in words if word.strip() == name.strip("`") and numbers]:
        return problem("numbers but was read as text because of", header[0], "remove the repeated header row")
    if codes and len(plain) > 1 and (units := [word for word in words if _UNIT(word.strip())]):
        return problem("numbers but was read as text because of", units[0], "remove the row of units")
    bands = codes and not marks and all(_BAND(word.strip()) for word in words) and len(plain) <= 20
    mostly = numbers > 0 and (not words or numbers >= max(4, 3 * len(words)) or (not codes and numbers > len(words)))
    if numbers_needed and numbers:
        mostly = True
    elif bands:
        mostly = False
    if mostly:
        because = "numbers but was read as text because of"
        if limits := [word for word in words if _BEYOND_LIMIT(word.strip())]:
            return problem(because, limits[0], _limit_remedy(limits[0]))
        if formatted:
            return problem(because, formatted[0], _remedy(formatted[0]))
        if odd := marks + words + dates:
            remedy = f"if it means missing, read the file with pd.read_csv(..., na_values=[{brief(repr(odd[0]))}])"
            return problem(because, odd[0], remedy)
        padded = any(len(text) > 1 and text[0] == "0" for text in plain)
        if numbers_needed or not codes or (len(plain) > _MAX_CODES and not padded):
            return problem("numbers as text, such as", plain[0], "use pd.to_numeric, or pd.read_csv without dtype=str")
    return f"column {name} holds text ({listing(levels, 4)}), but numbers are needed" if numbers_needed else None


def loose_spelling(label: Any) -> str:
    """A label without what retyping or a spreadsheet changes: case, spaces, a number's leading zeros or final .0."""
    return _INESSENTIAL.sub("", " ".join(unicodedata.normalize("NFKC", str(label)).casefold().split()))


def near_matches(labels: Iterable[Any], levels: Iterable[Any]) -> list[tuple[Any, Any]]:
    """Each of the labels that is one of the levels but for its `loose_spelling`, with that level."""
    known = {loose_spelling(level): level for level in levels}
    return [(label, known[key]) for label in labels if (key := loose_spelling(label)) in known]


def warn_of_stray_levels(name: str, levels: Sequence[Any], as_read: bool) -> None:
    """Warn of levels that look like one; in text ``as_read``, also of likely codes for missing."""
    spellings: dict[str, list[str]] = {}
    for level in levels:
        if isinstance(level, str):
            key = " ".join(unicodedata.normalize("NFKC", level).casefold().split())
            spellings.setdefault(key if key in MISSING_MARKS else key.rstrip(".,;"), []).append(level)
    if alike := [level for group in spellings.values() if len(group) > 1 for level in group]:
        warn(f"{name} has separate levels that differ only in case, spacing or typography: {listing(alike, 12)}")
    marks = [group[0] for key, group in spellings.items() if key in MISSING_MARKS and key != "missing"]
    if as_read and marks and "+" not in spellings:
        warn(f"{name} has the level {listing(marks)}; if that means missing, use pd.read_csv(..., na_values=[...])")
