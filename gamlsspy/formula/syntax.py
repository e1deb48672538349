"""Formula text to a syntax tree, with R's precedence and both R's and Python's spelling."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from .errors import MAX_DEPTH, MAX_LENGTH, FormulaError

_NAME = r"(?:[^\W\d]|\.(?!\d))[\w.\u0300-\u036f\u0900-\u0dff\u0e31-\u0e4e]*"
_IS_NAME = re.compile(_NAME).fullmatch
_TOKEN = re.compile(
    rf"""(?P<space>\s+|\#[^\n]*)
    |(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?L?)
    |(?P<name>{_NAME}(?::::?{_NAME})?)
    |(?P<quoted>`(?:[^`\\]|\\.)*`)
    |(?P<string>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
    |(?P<operator>%in%|%/%|%%|\*\*|//|[<>=!]=|&&|\|\||[-+*/^:~<>=!&|%(),\[\]$])""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)", re.DOTALL)
_LITERALS = {
    **dict.fromkeys(["TRUE", "True"], True),
    **dict.fromkeys(["FALSE", "False"], False),
    **dict.fromkeys(["NULL", "None"]),
    **dict.fromkeys(["NA", "NA_real_", "NA_integer_", "NA_character_", "NaN"], math.nan),
    "Inf": math.inf,
}
_BINARY = {
    **dict.fromkeys(["|", "||"], 1),
    **dict.fromkeys(["&", "&&"], 2),
    **dict.fromkeys(["==", "!=", "<", ">", "<=", ">="], 4),
    **dict.fromkeys(["+", "-"], 5),
    **dict.fromkeys(["*", "/", "%", "//"], 6),
    **dict.fromkeys(["%in%", "%%", "%/%"], 7),
    ":": 8,
    **dict.fromkeys(["^", "**"], 10),
}
_UNARY = {"!": 3, "-": 9, "+": 9, "~": 9}
_COMPARISON, _POWER = 4, 10
# In these calls a leading ~ starts a formula. Anywhere else it is Python's "not".
_TAKES_FORMULA = re.compile(r"re|ga|lo|list|pd[A-Z]\w*|(?:nlme::)?cor[A-Z]\w*").fullmatch


@dataclass(frozen=True, slots=True, eq=False)
class Node:
    """One piece of a formula.

    ``kind`` is "literal", "name", "call", "list", "group" (parentheses), "unary", "chain" (operands joined by
    operators of one precedence), "formula" (an argument such as ``~ x``) or "bar" (a random term). ``value`` is the
    constant, the name, the operator or the operators. ``text`` is the user's spelling with normalised spacing, and
    identifies the node.
    """

    kind: str
    value: Any
    text: str
    source: str
    start: int
    end: int
    args: tuple["Node", ...] = ()
    keywords: tuple[str | None, ...] = ()
    depth: int = 0

    def error(self, message: str) -> FormulaError:
        return FormulaError.at(message, self.source, self.start, self.end)

    def walk(self) -> Iterator["Node"]:
        """This node and all below it, in the order of the text."""
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending.extend(reversed(node.args))

    @property
    def is_dot(self) -> bool:
        return self.kind == "name" and self.text == "."

    @property
    def has_bars(self) -> bool:
        return self.kind == "chain" and self.value[0] in ("|", "||")

    def calls(self, *names: str) -> bool:
        return self.kind == "call" and self.value in names


class Formula(NamedTuple):
    left: Node | None
    right: Node


class _Token(NamedTuple):
    kind: str
    text: str
    start: int
    end: int


def quote(name: str) -> str:
    """A column name as formula text: in backticks unless it is a plain name."""
    if _IS_NAME(name) and name not in _LITERALS and name != ".":
        return name
    return "`" + name.replace("\\", "\\\\").replace("`", "\\`").replace("\n", "\\n") + "`"


def _unquote(text: str) -> str:
    def character(match: re.Match[str]) -> str:
        code = match[1]
        return chr(int(code[1:], 16)) if len(code) == 5 else {"n": "\n", "t": "\t", "r": "\r"}.get(code, code)

    return _ESCAPE.sub(character, text[1:-1])


def _tokens(source: str) -> list[_Token]:
    tokens, position = [], 0
    while position < len(source):
        match = _TOKEN.match(source, position)
        if match is None:
            character = source[position]
            if character in "\"'`":
                message = f"the quote {character} is never closed"
            elif character in "\u2018\u2019\u201c\u201d\u2212\u2013\u223c\u02dc\u02c6\u2217":
                message = f"{character!r} is a typographic character; retype it on the keyboard"
            else:
                message = f"unexpected {character!r}; put a column name that holds it in `backticks`"
            raise FormulaError.at(message, source, position, position + 1)
        if match.lastgroup != "space":
            tokens.append(_Token(str(match.lastgroup), match[0], position, match.end()))
        position = match.end()
    return [*tokens, _Token("end", "", position, position + 1)]


class _Parser:
    def __init__(self, source: str) -> None:
        if len(source) > MAX_LENGTH:
            raise FormulaError.at(f"the formula is over {MAX_LENGTH:,} characters long", source, 0, 1)
        self.source = source
        self.tokens = _tokens(source)
        self.position = 0
        self.nesting = 0

    @property
    def next(self) -> _Token:
        return self.tokens[self.position]

    def accept(self, text: str) -> bool:
        found = self.next.text == text
        self.position += found
        return found

    def error(self, message: str, token: _Token) -> FormulaError:
        return FormulaError.at(message, self.source, token.start, token.end)

    def unexpected(self) -> FormulaError:
        token = self.next
        if token.kind == "end":
            return self.error("the formula ends too early" if self.position else "the formula is empty", token)
        message = {
            "$": "write the column's name alone, without data$ before it",
            "[": "indexing with [ ] is not supported; use subset=, or compute the column first",
            "~": "a formula has only one ~",
            "=": "unexpected =; use ~ after the response and == to compare",
            ")": "this ) has no ( to match",
        }.get(token.text, f"unexpected {token.text[:40]!r}")
        if token.kind != "operator":
            message += "; an operator is missing, or a name with spaces or a leading digit needs `backticks`"
        return self.error(message, token)

    def node(self, kind: str, value: Any, text: str, start: int, args: Any = (), keywords: Any = ()) -> Node:
        end = self.tokens[self.position - 1].end
        depth = 1 + max(arg.depth for arg in args) if args else 0
        node = Node(kind, value, text, self.source, start, end, tuple(args), tuple(keywords), depth)
        if depth > MAX_DEPTH:
            raise node.error(f"the formula is nested over {MAX_DEPTH} deep")
        return node

    def expression(self, lowest: int = 0) -> Node:
        """Operands joined by operators that bind at least as tightly as ``lowest``."""
        self.nesting += 1
        if self.nesting > MAX_DEPTH:
            raise self.error(f"the formula is nested over {MAX_DEPTH} deep", self.next)
        left = self.operand()
        while (level := _BINARY.get(self.next.text, -1)) >= lowest:
            operands, pieces = [left], [left.text]
            operators: list[str] = []
            while _BINARY.get(operator := self.next.text) == level:
                if operators and level == _COMPARISON:
                    raise self.error("comparisons cannot be chained; join them with &", self.next)
                self.position += 1
                operands.append(self.expression(level if level == _POWER else level + 1))
                operators.append(operator)
                pieces += [operator if operator in ("^", ":") else f" {operator} ", operands[-1].text]
            left = self.node("chain", tuple(operators), "".join(pieces), left.start, operands)
        self.nesting -= 1
        return left

    def operand(self) -> Node:
        token = self.next
        kind, text, start, _ = token
        if kind == "end" or (kind == "operator" and text not in _UNARY and text not in ("(", "[")):
            if text == ")":
                raise self.error("something is missing before this )", token)
            raise self.unexpected()
        self.position += 1
        if kind == "number":
            digits = text.removesuffix("L")
            return self.node(
                "literal", int(digits) if digits.isdigit() and len(digits) < 20 else float(digits), text, start
            )
        if kind == "string":
            return self.node("literal", _unquote(text), text, start)
        if kind == "quoted":
            return self.node("name", _unquote(text), quote(_unquote(text)), start)
        if text in _LITERALS:
            return self.node("literal", _LITERALS[text], text, start)
        if kind == "name":
            return self.call(token) if self.next.text == "(" else self.node("name", text, text, start)
        if text in _UNARY:
            inner = self.expression(_UNARY[text])
            return self.node("unary", text, text + inner.text, start, [inner])
        closing = ")" if text == "(" else "]"
        args, keywords, inside = self.arguments(token, closing)
        if any(keywords):
            raise self.error("name=value belongs in a function call; use == to compare", token)
        if text == "(" and len(args) == 1:
            if self.tokens[self.position - 2].text != ",":
                return self.node("group", None, f"({inside})", start, args)
            inside += ","
        return self.node("list", None, text + inside + closing, start, args, keywords)

    def call(self, name: _Token) -> Node:
        self.position += 1
        function = name.text.rpartition(":")[2]
        args, keywords, inside = self.arguments(self.tokens[self.position - 1], ")", function)
        text = f"{name.text}({inside})"
        if name.text == "Q":
            if len(args) != 1 or args[0].kind != "literal" or not isinstance(args[0].value, str):
                raise self.error('Q takes one column name in quotes, as in Q("my column")', name)
            return self.node("name", args[0].value, text, name.start)
        node = self.node("call", function, text, name.start, args, keywords)
        if self.next.text == "[" and self.tokens[self.position + 1].text == ",":
            opening = self.next
            self.position += 2
            args, keywords, inside = self.arguments(opening, "]")
            return self.node("call", "[,]", f"{text}[, {inside}]", name.start, [node, *args], [None, *keywords])
        return node

    def arguments(self, opening: _Token, closing: str, function: str = "") -> tuple[list[Node], list[str | None], str]:
        args: list[Node] = []
        keywords: list[str | None] = []
        pieces = []
        while not self.accept(closing):
            token, keyword = self.next, None
            if token.kind == "end":
                raise self.error(f"this {opening.text} is never closed", opening)
            if token.kind in ("name", "quoted", "string") and self.tokens[self.position + 1].text == "=":
                keyword = token.text if token.kind == "name" else _unquote(token.text)
                if function != "list":  # whose keywords may be the names of columns
                    keyword = keyword.replace(".", "_")
                if keyword in keywords:
                    raise self.error(f"the argument {token.text} is given twice", token)
                self.position += 2
            start = self.next.start
            if _TAKES_FORMULA(function) and self.accept("~"):
                right = self.expression()
                args.append(self.node("formula", None, "~" + right.text, start, [right]))
            else:
                args.append(self.expression())
            keywords.append(keyword)
            pieces.append(args[-1].text if keyword is None else f"{token.text}={args[-1].text}")
            if not self.accept(",") and self.next.text != closing and self.next.kind != "end":
                raise self.unexpected()
        return args, keywords, ", ".join(pieces)

    def finish(self) -> Node:
        node = self.expression()
        if self.next.kind != "end":
            raise self.unexpected()
        return node


def parse_formula(text: str) -> Formula:
    """Parse ``y ~ x``, ``~ x`` or a bare right side."""
    if not isinstance(text, str):
        raise FormulaError(f'a formula is text such as "y ~ x", not {type(text).__name__}')
    return _parse_formula(text)


@lru_cache(maxsize=256)
def _parse_formula(text: str) -> Formula:
    parser = _Parser(text)
    if parser.accept("~"):
        return Formula(None, parser.finish())
    first = parser.expression()
    if parser.next.kind == "end":
        return Formula(None, first)
    if not parser.accept("~"):
        raise parser.unexpected()
    return Formula(first, parser.finish())


def parse_expression(text: str) -> Node:
    """Parse one expression."""
    return _Parser(text).finish()
