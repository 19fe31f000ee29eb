"""Keys that were typed below an `[options]` line, where a backend may ignore them without a word.

They are refused only in what can still be edited, so that an old commit can always be a base.
"""

from collections.abc import Collection, Iterable

from bench_suite.suites import Row
from bot.config import CONFIG_PATH, Config
from bot.errors import InputError


def refuse_slips(config: Config, rows: Iterable[Row]) -> None:
    _refuse(config, str(CONFIG_PATH), usual=("backend", "build", "setup"))
    for row in rows:
        _refuse(row, f"the row {row.name}", usual=("precision",))


def _refuse(table: Config | Row, label: str, usual: Collection[str]) -> None:
    """The keys in `usual` are also usual as options."""
    if "threads" in table.options:
        raise InputError(f"{label}: threads is no option: it is a key of each row, and is the same for both sides")
    unset = type(table).model_fields.keys() - table.model_fields_set - set(usual)
    if slips := unset & table.options.keys():
        raise InputError(
            f"{label}: {min(slips)!r} is among the options, where only the backend sees it: move it above them,"
            " or set it in both places if the backend takes it too"
        )
