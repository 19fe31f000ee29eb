"""Check the bot against a GitHub that we didn't write: the `emulate` package, on loopback.

    npm install --prefix /tmp/emulate emulate@0.12.2      # needs Node 24
    python -m tests.acceptance.github.emulator /tmp/emulate/node_modules/.bin/emulate samples.json comments.html

The samples must be of a regression, from `perfbot compare --save`. The emulator makes no merge commits and serves no
artifacts, so they are published directly; it has no statuses or reactions either. The comments are saved as a page.
"""

import contextlib
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import cmarkgfm
from cmarkgfm.cmark import Options
from github import Auth, Github

from bot.core.documents import read_samples
from bot.github import outcomes
from bot.github.api.client import Client
from bot.github.api.retries import GitHubError
from bot.github.jobs import JOB_JSON, Attempt, ReportTarget
from bot.github.publishing import publish
from bot.github.results import outcome_of_report
from bot.judge.verdicts import judge

BOT, NAME = "github-actions[bot]", "maintainer/compiler"
SEED = {
    "tokens": {
        token: {"login": login, "scopes": ["repo"]} for token, login in {"me": "maintainer", "bot": BOT}.items()
    },
    "github": {
        "users": [{"login": "maintainer"}, {"login": BOT}],
        "repos": [{"owner": "maintainer", "name": "compiler", "auto_init": True}],
    },
}
STYLE = """<meta charset=utf-8><style>
body{font:14px/1.5 sans-serif;width:820px;margin:16px;color:#1f2328} h2{border-bottom:1px solid #d1d9e0}
article{border:1px solid #d1d9e0;border-radius:6px;padding:0 16px 8px;margin:12px 0} table{border-collapse:collapse}
td,th{border:1px solid #d1d9e0;padding:6px 13px} code{background:#eff1f3;border-radius:6px;padding:2px 5px}
blockquote{border-left:4px solid #d1d9e0;margin:0;padding:0 1em;color:#59636e} details,table{margin:16px 0}</style>"""


@contextlib.contextmanager
def emulator(program, folder):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url, seed = f"http://127.0.0.1:{port}", folder / "seed.json"
    seed.write_text(json.dumps(SEED))
    options = ["--service", "github", "--host", "127.0.0.1", "--port", str(port), "--base-url", url, "--seed", seed]
    with subprocess.Popen([program, "start", *options], cwd=folder, stdout=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.1)
            yield url
        finally:
            process.terminate()


def step(url, folder, command, **variables):
    """One `perfbot github` command. Gives its outputs."""
    (folder / "output").write_text("")
    runner = {"API_URL": url, "SERVER_URL": url, "REPOSITORY": NAME, "TOKEN": "bot", "EVENT_NAME": "issue_comment"}
    runner |= {"EVENT_PATH": folder / "event", "OUTPUT": folder / "output", "STEP_SUMMARY": folder / "summary"}
    runner |= {"RUN_ID": 1, "RUN_ATTEMPT": 1}
    environment = os.environ | {f"GITHUB_{name}": str(value) for name, value in runner.items()} | variables
    subprocess.run([Path(sys.executable).with_name("perfbot"), "github", command], env=environment)
    return dict(line.split("=", 1) for line in (folder / "output").read_text().splitlines())


def play(url, folder, report):
    repository = Github(auth=Auth.Token("me"), base_url=url, seconds_between_writes=0).get_repo(NAME)
    repository.add_to_collaborators(BOT, "push")
    base = repository.create_file(".github/perfbot.toml", "Add perfbot", 'resolution = "3%"')["commit"].sha
    repository.create_git_ref("refs/heads/feature", base)
    repository.create_file("kernel.py", "Change a kernel", "pass", branch="feature")
    pull = repository.create_pull("main", "feature", title="Change a kernel")

    def say(body):
        comment = pull.create_issue_comment(body).raw_data
        event = {"action": "created", "issue": {"number": pull.number, "pull_request": {}}, "comment": comment}
        (folder / "event").write_text(json.dumps(event))
        return step(url, folder, "plan")

    def post(number, outcome):
        run = Attempt(id=number, url=f"{url}/runs/{number}", started=number)
        try:
            publish(
                Client(url, NAME, Auth.Token("bot"), BOT),
                ReportTarget(run=run, pull=pull.number, sha=pull.head.sha),
                outcome,
            )
        except GitHubError as error:
            assert str(error).startswith("GitHub failed to set the status: 404"), error

    say(f"/benchmark resnet5 base={base}")
    planned = say(f"/benchmark resnet* base={base}")["job"]
    step(url, folder, "report", PERFBOT_JOB=planned, PERFBOT_CONCLUSION="cancelled")
    for _ in range(100):  # so that the report is on the second page
        pull.create_issue_comment("+1")
    job = replace(JOB_JSON.validate_json(planned), head=report.plan.head.commit)
    post(1, outcomes.IGNORED)
    post(2, outcome_of_report(job, report))
    post(2, outcome_of_report(job, report))
    say("/benchmark accept the old kernel was wrong")
    return [comment.body for comment in pull.get_issue_comments() if comment.user.login == BOT]


def main(program, samples, page):
    with tempfile.TemporaryDirectory() as folder, emulator(program, Path(folder)) as url:
        comments = play(url, Path(folder), judge([read_samples(Path(samples))]))
    rendered = (cmarkgfm.github_flavored_markdown_to_html(body, Options.CMARK_OPT_UNSAFE) for body in comments)
    Path(page).write_text(STYLE + "".join(f"<article>{html}</article>" for html in rendered), encoding="utf-8")
    expected = ("did you mean", "was cancelled", "Not recommended", "See [the report]", "accepted, at", "status: 404")
    assert all(words in body for words, body in zip(expected, comments, strict=True)), comments
    print(f"The emulator holds the {len(comments)} comments that were expected.")


if __name__ == "__main__":
    main(*sys.argv[1:])
