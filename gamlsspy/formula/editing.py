"""Questions about formulas, and changes to them, that need no data."""

from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any

import pandas as pd

from .algebra import Terms, expand, factors, label, substitute_dot
from .errors import MAX_LENGTH
from .names import Source, mentions
from .specials import list_constants, special_arguments
from .syntax import Node, parse_expression, parse_formula

#: What to do in place of brms's ``y | trials(n) ~ x`` and its like.
_FROM_BRMS = {
    "trials": "write cbind(y, n - y) ~ x",
    "cens": "write Surv(y, event) ~ x",
    "trunc": "give family=families.truncated(family, low, high)",
    "weights": "give weights=",
    "rate": "add offset(log(t)) to the right side",
    "se": "give sigma_formula='~ 0 + offset(log(se))'",
}


def _terms(formula: str) -> Terms:
    return expand(parse_formula(formula).right)


def update_formula(old: str, new: str) -> str:
    """R's ``update``: in ``new``, a ``.`` stands for the same side of ``old``.

    >>> from gamlsspy.formula.editing import update_formula
    >>> update_formula("y ~ a * b", "log(.) ~ . - a:b + x")
    'log(y) ~ a + b + x'
    """
    before, after = parse_formula(old), parse_formula(new)
    terms = expand(after.right, before.right)
    left = before.left
    if after.left is not None and not after.left.is_dot:
        left = after.left
        if before.left is not None:
            bare = before.left.kind not in ("chain", "unary")
            left = parse_expression(substitute_dot(left, before.left.text if bare else f"({before.left.text})"))
    # An interaction's label follows the order in which its variables first appear, which a second pass settles.
    right = _terms(terms.text).text
    return f"~ {right}" if left is None else f"{left.text} ~ {right}"


def split_bars(formula: str) -> list[str]:
    """gamlss2's one formula for several parameters, as a formula for each. After a bar, ``.`` repeats the part before.

    >>> from gamlsspy.formula.editing import split_bars
    >>> split_bars("y ~ s(x) + (1 | g) | z | .")
    ['y ~ s(x) + (1 | g)', '~ z', '~ z']
    """
    left, right = parse_formula(formula)
    for part in left.args[1].walk() if left is not None and left.has_bars else ():
        if part.calls(*_FROM_BRMS):
            raise part.error(f"{part.value}() on the left side is brms's; here, {_FROM_BRMS[part.value]}")
    if not right.has_bars:
        return [formula]
    if "||" in right.value:
        raise right.error("|| belongs inside parentheses, as in (x || g); one | separates the parameters")
    texts = [right.args[0].text]
    for before, part in pairwise(right.args):
        _refuse_bare_random_term(before, part)
        texts.append(texts[-1] if part.is_dot else substitute_dot(part, f"({texts[-1]})"))
        if len(texts[-1]) > MAX_LENGTH:
            raise part.error(f"with each '.' written out, this part has over {MAX_LENGTH:,} characters")
    return [f"~ {texts[0]}" if left is None else f"{left.text} ~ {texts[0]}", *(f"~ {text}" for text in texts[1:])]


def _summands(node: Node) -> list[Node]:
    """The pieces that a sum adds, in the order written."""
    if node.kind != "chain" or node.value[0] not in ("+", "-"):
        return [node]
    return [piece for sign, piece in zip(("+", *node.value), node.args) if sign == "+"]


def _refuse_bare_random_term(before: Node, after: Node) -> None:
    """Refuse ``x + 1 | g`` and ``x + x | g``. Their last pieces add nothing, except as the effects of a random term."""
    pieces, group = [piece.text for piece in _summands(before)], _summands(after)[0]
    is_group = not group.is_dot and (group.kind in ("name", "chain") or group.calls("factor", "as.factor", "C"))
    idle = [i for i, text in enumerate(pieces) if i and (text == "1" or text in pieces[:i])]
    if is_group and idle:
        start = idle[0] - (pieces[idle[0] - 1] == "0")
        raise after.error(
            f"a random term needs parentheses, as in ({' + '.join(pieces[start:])} | {group.text}). A bare | starts "
            f"the formula of the next parameter; if you mean that, leave out the needless + {pieces[idle[0]]}"
        )


def term_labels(formula: str) -> list[str]:
    """The labels of the right side's terms, then of its offsets. The intercept is left out."""
    return list(_terms(formula).labels)


def droppable(formula: str) -> list[str]:
    """R's ``drop.scope``: the terms that no other term contains."""
    terms = {factors(term): label(term) for term in _terms(formula).terms}
    return [text for term, text in terms.items() if not any(term < other for other in terms)]


def addable(formula: str, upper: str) -> list[str]:
    """R's ``add.scope``: the terms of ``upper`` that are absent from ``formula`` and contain no other absent term.

    A ``.`` in ``upper`` stands for the terms of ``formula``, as in ``~ .^2``.
    """
    present = set(map(factors, _terms(formula).terms))
    candidates = expand(parse_formula(upper).right, parse_formula(formula).right).terms
    absent = {factors(term): label(term) for term in candidates if factors(term) not in present}
    return [text for term, text in absent.items() if not any(other < term for other in absent)]


def formula_variables(formula: str, columns: Iterable[object], scope: Mapping[str, Any] | None = None) -> list[str]:
    """Those of ``columns`` that the formula uses, on either side, in order of appearance.

    ``scope`` is needed only where a constant of the caller's lists columns, as in ``ri(x.vars = names)``.
    """
    names = dict.fromkeys(map(str, columns))
    left, right = parse_formula(formula)
    response = [] if left is None else [node.value for node, _ in mentions(left) if node.kind == "name"]
    terms = expand(right, tuple(name for name in names if name not in response))
    nodes = [*(node for term in terms.terms for node in term), *terms.offsets]
    for call in [node for node in nodes if node.calls("ri")]:
        constants = list_constants([call], Source(pd.DataFrame(), scope or {}, lambda name: False))
        nodes += special_arguments(call, constants).values()
    found = response + [part.value for node in nodes for part, _ in mentions(node) if part.kind == "name"]
    return [name for name in dict.fromkeys(found) if name in names]
