"""The site in Chromium. Every test also fails on a console error, or on a request that leaves the site."""

import functools
import re
import shutil
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect, sync_playwright

from bot.core.errors import InputError
from bot.nightly.dashboard.site import write_site
from bot.nightly.storage import Folder
from tests.bot.nightly.simulated import World

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "google-chrome", "chromium-browser"))), None)
TITLE = "</script><img src=x onerror=alert(1)><b>bold</b>"
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """Five runs: the second is a gap, the third has a regression, and the last is on another CPU and much later."""
    world = World(folder := tmp_path_factory.mktemp("site"), rows=("resnet", "bert", "gru"))
    world.git.run("remote", "add", "origin", "https://example.invalid/acme/compiler.git")
    world.night()
    world.commit(builds=False)
    world.night()
    world.clock += 10 * 86400  # far enough from its neighbours to be clicked
    world.commit()
    world.culprit = world.commit(TITLE, resnet=1.25, gru=0.5)
    world.night()
    world.clock += 10 * 86400
    world.commit()
    world.night()
    world.cpu, world.clock = "<i>EPYC</i>", world.clock + 60 * 86400
    world.commit(TITLE)
    run = world.night()
    points = [point.model_copy(update={"peers": {"onnxruntime": 1.5, "openvino": 1.2}}) for point in run.points]
    world.history.append(run.model_copy(update={"points": points}))
    (world.history.path / "runs/cut.json").write_text("{")
    world.site = folder / "pages/compiler"
    write_site(world.history, world.site)
    return world


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("the browser tests need Chromium, and it is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def visit(browser):
    with browser.new_context() as context:
        page, faults, homes = context.new_page(), [], []
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog.message))
        page.on("request", lambda request: request.url.startswith(tuple(homes)) or faults.append(request.url))

        def visit(home, path="index.html"):
            homes.append(f"{home}/")
            page.goto(f"{home}/{path}")
            return page

        yield visit
    assert faults == []


def models(page):
    return page.locator("#models tbody tr:visible td:first-child")


def traces(page, chart):
    page.locator(f"[data-chart={chart}] .main-svg").first.wait_for()
    return page.evaluate(f"document.querySelector('[data-chart={chart}]').data.map(trace => trace.y)")


def test_the_first_screen_says_what_got_worse_and_whose_commit_it_was(world, visit):
    page = visit(world.site.as_uri())

    expect(page.locator("#verdict")).to_contain_text("No new regression")
    expect(page.locator("#regressions")).to_contain_text(re.compile(r"resnet is slower \(-(19|20)\.\d%\)"))
    expect(page.locator("#regressions")).to_contain_text(f"{TITLE} by Ada")
    expect(page.locator("#regressions")).to_be_in_viewport()
    link = page.get_by_role("link", name=world.culprit[:7])
    expect(link).to_have_attribute("href", f"https://example.invalid/acme/compiler/commit/{world.culprit}")
    expect(page.locator("main")).to_contain_text("cut.json is damaged")
    stepped = pytest.approx((0.8 * 2) ** (1 / 3), rel=0.01)
    assert traces(page, "level")[0] == [1, None, stepped, stepped, stepped]
    assert traces(page, "peer_ratio")[0] == [None] * 4 + [1.2]
    assert page.locator("img, b, main i").count() == 0
    assert "1 regression<" in (world.site / "badge.svg").read_text()


def test_filter_order_period_and_theme_are_kept_by_links(world, visit):
    page = visit(world.site.as_uri())
    expect(models(page)).to_have_text(["resnet", "bert", "gru"])
    page.get_by_role("button", name="Rate").click()
    page.get_by_role("button", name="Rate").click()
    expect(models(page)).to_have_text(["gru", "bert", "resnet"])
    page.fill("#filter", "nothing")
    expect(page.locator("#no-match")).to_be_visible()
    page.fill("#filter", "Steady")
    page.get_by_role("button", name="30 days").click()
    page.click("#theme")

    page.get_by_role("link", name="bert").click()
    assert len(traces(page, "rate")[0]) == 1
    expect(page.locator("body")).to_have_css("background-color", "rgb(15, 18, 22)")
    page.get_by_role("link", name="Overview").click()
    expect(models(page)).to_have_text(["gru", "bert"])


def test_a_model_page_marks_steps_and_leads_to_the_run_under_a_sub_path(world, visit):
    handler = functools.partial(SimpleHTTPRequestHandler, directory=world.site.parent)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        page = visit(f"http://127.0.0.1:{server.server_port}/compiler", "models/resnet.html")

        _, fallen, risen, new_setups = traces(page, "rate")
        assert (len(fallen), len(risen), len(new_setups)) == (1, 0, 1)
        assert [traces(page, chart)[0][-1] for chart in ("error", "compile_seconds", "peak_bytes")] == pytest.approx(
            [4e-7, 3, 256], rel=1e-4
        )
        expect(page.locator("#steps")).to_contain_text(f"from {world.culprit[:7]} {TITLE}")
        expect(page.locator("#steps")).to_contain_text("Now <i>EPYC</i>")
        expect(page.locator("#kernels tbody tr").first).to_have_text(re.compile(r"conv\s*30 ms\s*75.0%"))
        marker = page.locator("[data-chart=level] .trace").nth(1).locator(".point")
        marker.hover(force=True)
        expect(page.locator(".hovertext")).to_contain_text(TITLE)
        marker.click(force=True)

        expect(page.locator("h1")).to_contain_text("Something got worse")
        expect(page.locator(".report").last).to_contain_text("Reproduce")
        page.get_by_role("link", name="Runs").click()
        expect(page.locator("#runs tbody tr")).to_have_count(5)
        assert page.locator("img, b").count() == 0
        server.shutdown()


def test_no_page_is_wider_than_a_phone(world, visit):
    for path in (
        "runs.html",
        "index.html",
        "models/resnet.html",
        *(f"runs/{run.name}" for run in world.site.glob("runs/*")),
    ):
        page = visit(world.site.as_uri(), path)
        page.set_viewport_size({"width": 360, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path


def test_an_empty_history(tmp_path, visit):
    write_site(Folder(tmp_path), tmp_path / "site")

    page = visit((tmp_path / "site").as_uri())

    expect(page.locator("h1")).to_have_text("No runs yet")
    page.get_by_role("link", name="Runs").click()
    expect(page.locator("h1")).to_have_text("0 runs")


def test_a_history_of_nothing_but_failures(tmp_path):
    world = World(tmp_path)
    world.commit(builds=False)
    world.night()

    write_site(world.history, tmp_path / "site")

    assert "The run failed for 2 rows" in (tmp_path / "site/index.html").read_text()
    assert "run failed" in (tmp_path / "site/badge.svg").read_text()


def test_another_site_is_not_overwritten(tmp_path):
    (tmp_path / "index.html").write_text("mine")

    with pytest.raises(InputError, match="something other than a dashboard"):
        write_site(Folder(tmp_path), tmp_path)
