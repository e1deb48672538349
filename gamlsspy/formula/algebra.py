"""The algebra of a formula's right side: from operators to an ordered list of terms."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, reduce
from operator import or_

from .errors import MAX_COLUMNS, brief
from .syntax import Node, parse_formula, quote
from .wrappers import KERNELS, RandomPart, is_structured, is_wrapper, split_bar, split_structured, unwrap

_OPERATORS = {"+", "-", "*", "/", ":", "%in%", "^", "**"}
_MAX_PRODUCTS = 3_000_000

Term = tuple[Node, ...]


@lru_cache(maxsize=1024)
def label(term: Term) -> str:
    return ":".join(node.text for node in term)


@lru_cache(maxsize=1024)
def factors(term: Term) -> frozenset[str]:
    return frozenset(node.text for node in term)


@dataclass(frozen=True)
class Terms:
    """A right side, expanded: main effects first, then interactions by their order."""

    intercept: bool
    terms: tuple[Term, ...]
    offsets: tuple[Node, ...]
    removed: tuple[Node, ...] = ()  # variables that are mentioned but end up in no term
    idle_powers: tuple[Node, ...] = ()  # such as x^2, which is x

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return (*map(label, self.terms), *(node.text for node in self.offsets))

    @property
    def text(self) -> str:
        if not self.terms and not self.offsets:
            return "1" if self.intercept else "0"
        return " + ".join(self.labels) + ("" if self.intercept else " - 1")


class _Expansion:
    """A term is a bit mask over the variables, which are numbered in order of first appearance."""

    def __init__(self, dot: Sequence[str] | Node | None) -> None:
        self.dot = dot
        self.bits: dict[str, int] = {}
        self.variables: list[Node] = []
        self.intercept = True
        self.adding = True
        self.products = 0
        self.idle_powers: list[Node] = []
        self.spellings: dict[tuple[object, ...], str] = {}  # so that (1 | b:a) is (1 | a:b)

    def variable(self, node: Node) -> int:
        if node.text not in self.bits:
            self.bits[node.text] = 1 << len(self.variables)
            self.variables.append(node)
        return self.bits[node.text]

    def too_large(self, node: Node) -> ValueError:
        return node.error(f"{brief(node.text)} expands to too many terms; the limit is {MAX_COLUMNS:,} columns")

    def distinct(self, terms: Iterable[int], node: Node) -> list[int]:
        kept = list(dict.fromkeys(terms))
        self.products += len(kept)
        if len(kept) > MAX_COLUMNS or self.products > _MAX_PRODUCTS:
            raise self.too_large(node)
        return kept

    def interact(self, left: list[int], right: list[int], node: Node) -> list[int]:
        self.products += len(left) * len(right)
        found: dict[int, None] = {}
        for first in left:
            found.update(dict.fromkeys([first | second for second in right]))
            if len(found) > MAX_COLUMNS or self.products > _MAX_PRODUCTS:
                raise self.too_large(node)
        return list(found)

    def negated(self, node: Node) -> list[int]:
        self.adding = not self.adding
        terms = self.expand(node)
        self.adding = not self.adding
        return terms

    def expand(self, node: Node) -> list[int]:
        if node.kind == "group" and node.args[0].has_bars:
            return self.expand_random(split_bar(node.args[0]), node)
        if node.kind == "group":
            return self.expand(node.args[0])
        if is_structured(node):
            return self.expand_random(split_structured(node), node)
        if is_wrapper(node):
            return self.expand_wrapper(node)
        if node.kind == "literal" and type(node.value) in (int, float) and node.value in (0, 1):
            self.intercept = self.adding == bool(node.value)
            return []
        if node.kind == "literal" and isinstance(node.value, str):
            raise node.error("a string is not a term; put a column name in `backticks` or Q()")
        if node.kind in ("literal", "list"):
            raise node.error(f"{brief(node.text)} is not a term; put arithmetic inside I()")
        if node.is_dot:
            return self.expand_dot(node)
        if node.kind == "unary" and node.value == "~":
            raise node.error("a formula has only one ~")
        if node.kind == "unary" and node.value == "+":
            return self.expand(node.args[0])
        if node.kind == "unary" and node.value == "-":
            self.negated(node.args[0])
            return []
        if node.has_bars:
            raise node.error(
                "| cannot stand here: put a random term in parentheses, (1 | g), or write I(a | b) for 'or'"
            )
        if node.kind == "chain" and _OPERATORS.issuperset(node.value):
            if node.value[0] in ("+", "-"):
                return self.expand_sum(node)
            return self.expand_power(node) if node.value[0] in ("^", "**") else self.expand_product(node)
        if node.kind in ("chain", "unary"):
            node = replace(node, text=f"({node.text})")
        return [self.variable(node)]

    def expand_wrapper(self, node: Node) -> list[int]:
        """The terms inside ``re()`` or ``ga()``. The formula around it decides whether there is an intercept."""
        right, parts = unwrap(node)
        intercept = self.intercept
        terms = [] if right is None else self.expand(right)
        self.intercept = intercept
        return self.distinct([*terms, *(term for part in parts for term in self.expand_random(part, node))], node)

    def expand_random(self, part: RandomPart, node: Node) -> list[int]:
        """One variable of the kind "bar" for each grouping: ``a/b`` is the two groupings ``a`` and ``a:b``.

        Its arguments are the effects, then the grouping's variables, and its value is its `BarKind`. Its text is the
        same however it was spelled.
        """
        for inner in (*part.effects.walk(), *part.groups.walk()):
            if inner.is_dot or inner.calls("offset") or is_wrapper(inner):
                raise inner.error(f"{brief(inner.text)} cannot be part of a random term")
        effects, groups = expand(part.effects), expand(part.groups)
        for inner in (inner for term in effects.terms + groups.terms for inner in term if inner.kind == "bar"):
            raise inner.error("one random term cannot hold another; write (1 | a/b) for nested groups")
        if not groups.terms:
            raise part.groups.error("a grouping column is needed after the bar")
        if not effects.terms and not effects.intercept:
            raise part.effects.error("this random term has no effects; write (1 | g) for an intercept")
        left = " + ".join([str(int(effects.intercept)), *effects.labels])
        kind = part.kind if effects.terms else part.kind._replace(correlated=True, structure=None)
        if (name := part.kind.structure) in KERNELS and (effects.intercept or list(map(len, effects.terms)) != [1]):
            example = "factor(t)" if name == "ar1" else "numFactor(t)" if name == "ou" else "numFactor(x, y)"
            raise part.effects.error(f"{name}() takes one variable and no intercept, as in {name}({example} + 0 | g)")
        bar = f"| {kind.tie} |" if kind.tie else "|" if kind.correlated or kind.structure else "||"
        self.idle_powers += effects.idle_powers
        masks = []
        for group in groups.terms:
            text, args = f"{kind.structure or ''}({left} {bar} {label(group)})", (part.effects, *group)
            text = self.spellings.setdefault((left, kind, factors(group)), text)
            masks.append(self.variable(replace(node, kind="bar", value=kind, text=text, args=args, keywords=())))
        return self.distinct(masks, node)

    def expand_dot(self, node: Node) -> list[int]:
        if self.dot is None:
            raise node.error("'.' has no meaning without data; use the fitted model's formula, in which it is expanded")
        if isinstance(self.dot, Node):
            old, self.dot = self.dot, None
            terms = self.distinct(self.expand(old), node)
            self.dot = old
            return terms
        if len(self.dot) > 2 * MAX_COLUMNS:
            raise self.too_large(node)
        return self.distinct((self.variable(replace(node, value=name, text=quote(name))) for name in self.dot), node)

    def expand_sum(self, node: Node) -> list[int]:
        terms: dict[int, None] = {}
        for operator, operand in zip(("+", *node.value), node.args):
            if operator == "+":
                terms.update(dict.fromkeys(self.expand(operand)))
            else:
                for term in self.negated(operand):
                    terms.pop(term, None)
            if len(terms) > MAX_COLUMNS:
                raise self.too_large(node)
        return list(terms)

    def expand_product(self, node: Node) -> list[int]:
        left = self.expand(node.args[0])
        for operator, operand in zip(node.value, node.args[1:]):
            right = self.expand(operand)
            if operator == ":":
                left = self.interact(left, right, node)
            elif operator == "*":
                left = self.distinct(left + right + self.interact(left, right, node), node)
            elif operator == "/":
                left = self.distinct(left + self.interact([reduce(or_, left, 0)], right, node), node)
            else:
                left = self.interact(left, [reduce(or_, right, 0)], node)
        return left

    def expand_power(self, node: Node) -> list[int]:
        power = node.args[1].value
        if node.args[1].kind != "literal" or type(power) not in (int, float) or not (power >= 1 and power % 1 == 0):
            raise node.error(
                f"a power of terms needs a whole number from 1 up; for arithmetic write I({brief(node.text)})"
            )
        terms = base = self.expand(node.args[0])
        if power > 1 and len(base) == 1 and node.args[0].kind in ("name", "call"):
            self.idle_powers.append(node)
        for _ in range(min(int(power), len(base) + 1) - 1):
            terms = self.interact(base, terms, node)
        return terms

    def members(self, mask: int) -> Term:
        nodes = []
        while mask:
            lowest = mask & -mask
            nodes.append(self.variables[lowest.bit_length() - 1])
            mask ^= lowest
        return tuple(nodes)


@lru_cache(maxsize=256)
def expand(right: Node, dot: tuple[str, ...] | Node | None = None) -> Terms:
    """The terms of a right side, in which ``.`` stands for the given columns or for another right side."""
    expansion = _Expansion(dot)
    masks = sorted(expansion.expand(right), key=int.bit_count)
    if sum(map(int.bit_count, masks)) > 20 * MAX_COLUMNS:
        raise expansion.too_large(right)
    terms, offsets = [], []
    for term in map(expansion.members, masks):
        for bar in (node for node in term if node.kind == "bar" and len(term) > 1):
            raise bar.error("a random term cannot be part of an interaction; for a random slope write (x | g)")
        offset = next((node for node in term if node.calls("offset")), None)
        if offset is None:
            terms.append(term)
        elif len(term) == 1:
            offsets.append(offset)
        else:
            raise offset.error("an offset cannot be part of an interaction")
    used = reduce(or_, masks, 0)
    removed = tuple(node for node in expansion.variables if not used & expansion.bits[node.text])
    return Terms(expansion.intercept, tuple(terms), tuple(offsets), removed, tuple(expansion.idle_powers))


def without_dot(right: Node, columns: Sequence[str]) -> str:
    """Text for a right side with ``.`` written out, which expands to the very same terms."""
    terms = expand(right, tuple(columns))
    if expand(parse_formula(terms.text).right).labels == terms.labels:
        return terms.text
    return substitute_dot(right, f"({' + '.join(map(quote, columns))})")


def substitute_dot(node: Node, text: str) -> str:
    """The source of ``node`` with each ``.`` replaced by ``text``."""
    pieces, position = [], node.start
    for part in node.walk():
        if part.is_dot:
            pieces += [node.source[position : part.start], text]
            position = part.end
    return "".join([*pieces, node.source[position : node.end]])
