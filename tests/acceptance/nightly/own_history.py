"""Nightly runs over this project's own commits, and screenshots of them.

`python -m tests.acceptance.nightly.own_history FOLDER`.

docs/dashboard.png is the wide one of the first page. Commits that the folder's history has are not measured again.
"""

import subprocess
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

from bot.nightly.state import State
from bot.nightly.storage import Folder
from bot.system.git import Git
from tests.bot.nightly.test_dashboard import CHROMIUM

COMMITS = ("be10bd5", "a033d12", "abc253e", "f289540")  # the last is the first whose config races the peers
PERFBOT = Path(sys.executable).with_name("perfbot")
OPTIONS = ("--suite", "quick", "--models", "mobilenet,resnet50", "--resolution", "10%")
SCREENS = {"wide": (1200, 720, "light"), "narrow": (390, 800, "dark")}


def measure(folder: Path) -> None:
    clone = Git(folder / "clone")
    if not clone.root.exists():
        Git.containing(Path.cwd()).run("clone", "--quiet", ".", clone.root)
    measured = State.after(Folder(folder / "history").runs(print)).commits
    for commit in COMMITS:
        if clone.commit(commit) not in measured:
            clone.run("checkout", "--quiet", "--detach", commit)
            subprocess.run([PERFBOT, "nightly", "--history", folder / "history", *OPTIONS], cwd=clone.root, check=False)


def photograph(folder: Path) -> None:
    site = folder / "site"
    subprocess.run([PERFBOT, "dashboard", "--history", folder / "history", "--out", site], check=True)
    pages = {"index": site / "index.html", "model": site / "models/resnet50.html", "run": max(site.glob("runs/*"))}
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        for screen, (width, height, scheme) in SCREENS.items():
            page = browser.new_page(viewport={"width": width, "height": height}, color_scheme=scheme)
            for name, path in pages.items():
                page.goto(path.as_uri())
                page.wait_for_function("!document.querySelector('.chart:not(:has(.main-svg))')")
                page.screenshot(path=folder / f"{name}-{screen}.png", full_page=True)


if __name__ == "__main__":
    measure(out := Path(sys.argv[1]).resolve())
    photograph(out)
