"""What a pull request or a stranger writes is data: samples, titles, names, logs and comments."""

import json
import zipfile
from html.parser import HTMLParser

import cmarkgfm
import pytest
from cmarkgfm.cmark import Options

from tests.bot.github.fake_github import installation_token
from tests.bot.github.fake_runner import zipped
from tests.bot.github.project import BROKEN_BUILD, HARMLESS, slowed

MARKUP = "a|`b``</details><img src=x>@octocat [c](http://d.invalid) #1 --> **e**"


class Rendered(HTMLParser):
    """The text that GitHub would search for mentions, the text in code, and the tags."""

    def __init__(self, markdown):
        super().__init__()
        self.prose, self.code, self.tags, self.links, self.open = "", "", [], [], []
        self.feed(cmarkgfm.github_flavored_markdown_to_html(markdown, Options.CMARK_OPT_UNSAFE))
        assert not self.open

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.open.append(tag)
        self.links += [value for name, value in attributes if name in ("href", "src")]

    def handle_endtag(self, tag):
        assert self.open.pop() == tag

    def handle_data(self, data):
        if "code" in self.open:
            self.code += data
        else:
            self.prose += data


def assert_stays_text(project, markdown, text):
    page = Rendered(markdown)
    assert text in page.code
    assert not [part for part in ("@octocat", "#1", "|", "`", "perfbot:1") if part in page.prose]
    assert all(link.startswith(project.github.url) for link in page.links)


def rewrite_upload(project, rewrite):
    """Finish the measuring run, and let `rewrite` make a new archive out of its samples."""
    project.run.finish()
    key, (run, name, data) = project.github.artifacts.popitem()
    path = project.machine.folder / "upload.zip"
    path.write_bytes(data)
    with zipfile.ZipFile(path) as archive:
        project.github.artifacts[key] = run, name, rewrite(json.loads(archive.read("samples.json")))
    project.actions.finish()


def edited(edit):
    def rewrite(samples):
        edit(samples)
        return zipped({"samples.json": json.dumps(samples)})

    return rewrite


def test_names_and_logs_in_samples_stay_text(project):
    def edit(samples):
        name, failure = f"{MARKUP} (PR)", {"stage": "run", "message": MARKUP, "log": f"```\n{MARKUP}\n````\n# x"}
        samples["plan"]["rows"].append(samples["plan"]["rows"][0] | {"name": name})
        samples["rows"].append({"name": name, "failures": {"head": failure}})
        samples["machine"]["cpu"] = MARKUP

    pull = project.open(HARMLESS)
    rewrite_upload(project, edited(edit))
    project.ask(pull, f"/benchmark accept {MARKUP.replace('`', '')}")

    report, record = project.comments(pull)
    assert project.states(pull.sha) == ["pending", "failure", "success"]
    assert_stays_text(project, report.body, f"{MARKUP} (PR)")
    assert_stays_text(project, record.body, f"{MARKUP} (PR)")
    assert Rendered(report.body).tags.count("h2") == 1


def test_a_build_log_stays_text(project):
    pull = project.open(BROKEN_BUILD)
    project.actions.finish()

    assert_stays_text(project, project.comments(pull)[0].body, "error: | `x` </details> @octocat")


def test_no_part_of_a_token_reaches_a_comment(project):
    token = installation_token("c2lnbmF0dXJl")
    pull = project.open(HARMLESS)
    rewrite_upload(project, lambda samples: zipped({"error.txt": f"it sent {token}. Then it failed"}))

    assert "it sent ***. Then it failed" in project.report(pull)


def test_a_branch_name_and_a_mistaken_command_stay_text(project):
    branch = "a|`b`<img>@octocat#1$(id)"
    project.push_to(branch)
    pull = project.open(HARMLESS, base=branch, branch=f"{branch}2")
    project.push_to(branch, {"notes.txt": "conflicts\n"})
    project.actions.finish()

    assert_stays_text(project, project.comments(pull)[0].body, branch)
    [reply] = project.ask(pull, "/benchmark base=<img>|@octocat")
    assert_stays_text(project, reply, "<img>|@octocat")


def test_a_strangers_copy_of_our_comments_is_neither_edited_nor_believed(project):
    project.make_up_samples()
    first = project.open(slowed(4), branch="first")
    project.actions.finish()
    project.ask(first, "/benchmark accept only here")
    pull = project.open(slowed(4))
    bodies = [comment.body for comment in project.comments(first)]
    copies = [project.github.add_comment(pull.number, "github-actions", body) for body in bodies]
    project.actions.finish()

    assert project.state(pull.sha) == "failure"
    assert [project.github.comments[copy.id].body for copy in copies] == bodies
    assert project.report(pull).startswith("## 🔴")


def test_our_comment_is_found_on_a_later_page_and_survives_an_edit_by_hand(project):
    pull = project.open(HARMLESS)
    for number in range(230):
        project.github.add_comment(pull.number, "stranger", f"+{number}")
    project.actions.finish()
    [comment] = project.comments(pull)
    comment.body = "<!-- perfbot:1 report AAAA -->\r\nedited"

    project.change(pull, "reopened")
    project.actions.finish()
    assert project.comments(pull) == [comment]
    assert "OK to merge" in comment.body


FORGERIES = {
    "other resolution": edited(lambda samples: samples["plan"].update(resolution=0.5)),
    "other suite": edited(lambda samples: samples["plan"].update(suite="quick")),
    "other options": edited(lambda samples: samples["plan"]["base"].update(overrides={"slow": True})),
    "other rows or tolerances": edited(lambda samples: samples["plan"]["rows"][0].update(tolerance=0.9)),
    "other commits": edited(lambda samples: samples["plan"]["base"].update(commit=samples["plan"]["head"]["commit"])),
    "have other commits": edited(
        lambda samples: samples["plan"]["head"].update(commit=samples["plan"]["base"]["commit"])
    ),
    "are not of": edited(lambda samples: samples["plan"]["merged"].reverse()),
    "merged into main": edited(lambda samples: samples["plan"].update(merged=samples["plan"]["merged"][1:] * 2)),
    "does not hold perfbot samples": edited(lambda samples: samples.update(rows="none")),
    "no readable samples": lambda samples: b"not a zip",
    "holds no readable": lambda samples: zipped({"samples.json": json.dumps(samples)}, zipfile.ZIP_BZIP2),
    "larger than the limit": lambda samples: zipped({"samples.json": json.dumps(samples) + " " * 2**21}),
    "are larger than": lambda samples: bytes(2**21),
}


@pytest.mark.parametrize("complaint", FORGERIES)
def test_samples_of_anything_but_the_configured_run_are_an_error(project, monkeypatch, complaint):
    monkeypatch.setattr("bot.actions.runner.MAX_BYTES", 2**20)
    pull = project.open(HARMLESS)
    rewrite_upload(project, FORGERIES[complaint])

    assert project.state(pull.sha) == "error"
    assert complaint in project.report(pull)


def test_a_run_cannot_speak_for_another_pull_request(project):
    victim = project.open(slowed(4), draft=True)
    pull = project.open(HARMLESS, fork=True)
    project.run.title = f"Benchmark of pull request {victim.number}"
    project.actions.finish()

    assert (project.github.comments, project.states(victim.sha), project.states(pull.sha)) == ({}, [], [])


def test_a_run_that_measures_nothing_does_not_pass(project):
    project.make_up_samples()
    pull = project.open(slowed(4))
    project.run.finish()
    project.github.artifacts.clear()
    project.actions.finish()

    assert project.state(pull.sha) == "error"
