"""The manual keeps up with the product."""

import re

import pytest
import typer

from bench_suite.suites import Row
from bot.cli import main as bot_cli
from bot.core.config import Config
from compiler import cli as compiler_cli
from tests.conftest import PROJECT

PAGES = {path: path.read_text() for path in (*PROJECT.glob("*.md"), *PROJECT.glob("docs/**/*.md"))}


def anchors(text):
    titles = re.findall(r"^#+ (.+)", re.sub(r"(?s)```.*?```", "", text), re.M)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_links_lead_somewhere():
    links = [(page, *link) for page, text in PAGES.items() for link in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", text)]
    assert len(links) > 50
    for page, file, anchor in links:
        target = (page.parent / file).resolve() if file else page
        assert target.exists(), f"{page.name} links to {file}"
        assert not anchor or anchor in anchors(PAGES[target]), f"{page.name} links to {file}#{anchor}"


@pytest.mark.parametrize(("model", "page"), [(Config, "config.md"), (Row, "models.md")])
def test_every_key_is_in_its_table(model, page):
    assert set(model.model_fields) <= set(re.findall(r"^\| `(\w+)`", PAGES[PROJECT / "docs/reference" / page], re.M))


@pytest.mark.parametrize(("program", "app"), [("perfbot", bot_cli.app), ("onnx86", compiler_cli.app)])
def test_every_command_and_option_is_described(program, app):
    manual = "".join(PAGES.values())
    for name, command in typer.main.get_command(app).commands.items():
        assert f"{program} {name}" in manual
        flags = [each.opts[0] for each in command.params if each.opts[0].startswith("--")]
        assert [flag for flag in flags if flag not in manual and f"--no-{flag[2:]}" not in manual] == [], name
