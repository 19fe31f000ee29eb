"""Fuzz the comment parser, guided by coverage: `python -m tests.acceptance.github.fuzz_commands -max_total_time=180`.

It needs `pip install atheris`, and stops at the first comment that breaks one of the rules in `check`.
"""

import sys

import atheris

with atheris.instrument_imports(include=["bot.github.command_parser", "bot.core.values"]):
    from bot.core.errors import InputError
    from bot.github.command_parser import Benchmark, Command, find_commands, parse_command

from bot.core.plan import Side

_PIECES = [
    *("/benchmark ", "/BENCHMARK", "help", "cancel", "accept ", "bisect ", "suite=", "base=", "resolution=", "3%"),
    *(
        "head.a=",
        "base.b=",
        "head=",
        "a" * 40,
        "true",
        "1e999",
        "\\ud800",
        "&#10;",
        "<!--",
        "-->",
        "```",
        "\n",
        "\n> ",
    ),
    *("\u201c", "\u201d", "\u2019", "\u2014", "\u00a0", "\u200b", "\ufeff", "\u2028", "\u0130", "\u0663", "[[", "]]"),
]


def read(body: str) -> Command | str | None:
    try:
        return parse_command(lines) if (lines := find_commands(body)) else None
    except InputError as error:
        return str(error)


def check(data: bytes) -> None:
    body = "".join(chr(byte) if byte < 128 else _PIECES[byte % len(_PIECES)] for byte in data).replace("\r", "")
    for comment in (body, f"/benchmark {body}"):
        command = read(comment)
        assert command == read(comment.replace("\n", "\r\n")), "line ends matter"
        assert read("> " + comment.replace("\n", "\n> ")) is None, "a quote is carried out"
        assert read(f"{'~' * (comment.count('~') + 3)}\n{comment}") is None, "code is carried out"
        if isinstance(command, str):
            assert command.encode(), "a refusal gives no reason"
        if isinstance(command, Benchmark):
            side = Side(backend="any", options=command.base_options, overrides=command.head_options)
            assert Side.model_validate_json(side.model_dump_json()) == side, "options can't be stored"
            assert all(command.models) and "" not in (command.suite, command.base), "a name is empty"


if __name__ == "__main__":
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
