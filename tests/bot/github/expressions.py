"""The part of Actions' expression language that the workflows use."""

import json
import re

_TOKEN = re.compile(r"\s*('(?:[^']|'')*'|&&|\|\||[!=]=|[!(),]|\.?[\w-]+)")
_EMBEDDED = re.compile(r"\$\{\{(.*?)\}\}", re.S)
_FUNCTIONS = {
    "contains": lambda whole, part: part.lower() in text(whole).lower(),
    "startsWith": lambda whole, part: text(whole).lower().startswith(part.lower()),
    "format": lambda pattern, *values: pattern.format(*values),
    "fromJSON": json.loads,
}


def text(value):
    return "" if value is None else json.dumps(value) if isinstance(value, bool) else str(value)


def expand(value, contexts):
    """A value that is one whole expression keeps its type."""
    if not isinstance(value, str):
        return value
    if value.count("${{") == 1 and (whole := _EMBEDDED.fullmatch(value)):
        return evaluate(whole[1], contexts)
    return _EMBEDDED.sub(lambda match: text(evaluate(match[1], contexts)), value)


def holds(condition, contexts, *, failed, cancelled):
    """An `if` that names no status function also needs all that came before it to have succeeded."""
    condition = _EMBEDDED.sub(r"\1", condition or "always() && success()")
    status = {"always": lambda: True, "cancelled": lambda: cancelled, "success": lambda: not (failed or cancelled)}
    if not any(f"{name}()" in condition for name in status):
        condition = f"success() && ({condition})"
    return bool(evaluate(condition, contexts | status))


def evaluate(expression, contexts):
    tokens = _TOKEN.findall(expression)
    assert "".join("".join(tokens).split()) == "".join(expression.split()), expression
    names = _FUNCTIONS | contexts

    def take(*wanted):
        return tokens.pop(0) if tokens and tokens[0] in wanted else None

    def either():
        value = both()
        while take("||"):
            value = [value, both()][not value]
        return value

    def both():
        value = comparison()
        while take("&&"):
            value = [value, comparison()][bool(value)]
        return value

    def comparison():
        value = operand()
        if operator := take("==", "!="):
            return (value == operand()) == (operator == "==")
        return value

    def operand():
        if take("!"):
            return not operand()
        token = tokens.pop(0)
        if token.startswith("'"):
            return token[1:-1].replace("''", "'")
        value = arguments()[0] if token == "(" else names[token](*arguments()) if take("(") else names[token]
        while tokens and tokens[0].startswith("."):
            value = (value or {}).get(tokens.pop(0)[1:])
        return value

    def arguments():
        values = []
        while not take(")"):
            values.append(either())
            take(",")
        return values

    value = either()
    assert not tokens, expression
    return value
