"""Turns the formulas in a family's docstring into LaTeX, so that the docstring itself can stay plain text."""

import itertools
import re

SYMBOLS = {name: f"\\{name} " for name in ("mu", "sigma", "nu", "tau", "lambda", "pi", "phi", "Phi", "Gamma", "zeta")}
SYMBOLS |= {name: f"\\{name} " for name in ("exp", "log", "sinh")}
SYMBOLS |= {name: f"\\mathop{{\\mathrm{{{name}}}}} " for name in ("arcsinh", "logit", "sign")}
SYMBOLS |= {"bd": r"\mathrm{bd}", "<=": r"\le ", ">=": r"\ge ", "<": r"\lt ", ">": r"\gt ", "+-": r"\pm "}
SYMBOLS |= {"BE": r"\mathrm{BE}", "...": r"\dots ", "gap2": r"\mathrm{gap2}", "gapk": r"\mathrm{gap}k"}
#: Words that look like mathematics but are not, each with the word that follows it.
PROSE = {("t", "distribution"), ("t", ","), ("log", "link"), ("Gamma", "with")}
#: What a bracket and its partner become after each of these.
BRACKETS = {"^": ("^{", "}"), "sqrt": (r"\sqrt{", "}"), "abs": (r"\lvert ", r"\rvert ")}


def is_mathematics(word):
    """Whether a word holds only numbers, signs, single letters and the names above."""
    names = re.findall(r"gap2|[A-Za-z'`]+", word)
    return word.startswith("BE(") or all(len(name) == 1 or name in SYMBOLS | BRACKETS for name in names)


def latex(formula):
    formula = re.sub(r"\^(-?\w+)", r"^(\1)", formula)
    formula = re.sub(r"\^-(\([^()]*\))", r"^(-\1)", formula)
    parts, closers = [], []
    for token in re.findall(r"(?:\^|sqrt|abs)\(|gap2|[A-Za-z]+|[<>]=|\+-|\.\.\.|\S", formula):
        if token.endswith("("):
            opener, closer = BRACKETS.get(token[:-1], ("(", ")"))
            parts.append(opener)
            closers.append(closer)
        else:
            parts.append(closers.pop() if token == ")" else SYMBOLS.get(token, token))
    return "".join(parts).strip()


def typeset(text):
    """The text, with each run of mathematical words between dollar signs."""
    # Punctuation ends a formula, unless it is inside brackets. "a" is the article unless a formula needs it.
    words = re.findall(r"(?:\.\.\.|\d\.\d|[,;](?=[^()]*\))|[^\s,;.:])+|\S", text)
    marks = [word not in ",;." and is_mathematics(word) for word in words]
    for i, word in enumerate(words):
        before, after = "".join(words[max(i - 1, 0) : i]), "".join(words[i + 1 : i + 2])
        if word in ("a", "A"):
            marks[i] = after == "=" or before == "shapes"
        elif (word, after) in PROSE:
            marks[i] = False
        elif word == ":":
            marks[i] = marks[i - 1] and is_mathematics(after)
    runs = [
        (mark, " ".join(word for word, _ in run)) for mark, run in itertools.groupby(zip(words, marks), lambda x: x[1])
    ]
    joined = " ".join(f"${latex(run)}$" if mark and not run.isdigit() else run for mark, run in runs)
    return re.sub(r" ([,;.:])(?= |$)", r"\1", joined)
