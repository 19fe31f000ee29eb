"""A toy compiler on the fake GitHub, and what people do to it."""

import contextlib
import functools
import hashlib
import json
import math
import os
import re
import shutil
from collections import Counter
from pathlib import Path
from unittest import mock

import pytest
from uv import find_uv_bin

from bot.actions.init import WORKFLOWS, render
from bot.core.plan import ROLES, Side
from bot.github.commits import with_merges
from bot.github.jobs import JOB_JSON
from tests.bot import made_samples as made
from tests.bot.github.fake_actions import Actions
from tests.bot.github.fake_github import FakeGitHub, Pull
from tests.bot.github.fake_runner import Machine
from tests.bot.github.fake_server import FakeServer
from tests.conftest import QUICK_BUILD

BACKEND = (Path(__file__).parent.parent / "toy_backend.py").read_text()
PIN = f"git+https://example.invalid/perfbot@{'0' * 40}"
HARMLESS = {"notes.txt": "harmless\n"}
ANOTHER = {"more.txt": "also harmless\n"}
BROKEN_BUILD = {"build.sh": "echo 'error: | `x` </details> @octocat' && exit 1\n"}
needs_lfs = pytest.mark.skipif(not shutil.which("git-lfs"), reason="git-lfs is not installed")
# Equal edits then give equal commits, which are measured only once.
_FIXED_DATES = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), "2026-01-01T00:00:00Z")


def lfs_contents(folder):
    """Of the repositories in it."""
    walk = (Path(root, name) for root, _, names in os.walk(folder) for name in names)
    return {path.read_bytes() for path in walk if path.match(".git/lfs/objects/*/*/*")}


def slowed(times):
    return {"backend.py": BACKEND + f"\nCALL_SECONDS *= {times}\n"}


def slowdown_in(backend):
    return math.prod(map(float, re.findall(r"CALL_SECONDS \*= (\S+)", backend)))


class Project:
    def __init__(self, repository, measurements, github=FakeGitHub):
        folder = repository.root.parent
        self.clone = repository
        self.github = github(folder / "remote.git", repository.environment)
        self.server = FakeServer(self.github)
        repository.git("init", "--quiet", "--bare", "--initial-branch=main", self.github.remote)
        repository.git("push", "--quiet", self.github.remote, "main")
        path = f"{Path(find_uv_bin()).parent}:{repository.environment['PATH']}"
        self.machine = Machine(folder / "runner", repository.environment | {"PATH": path}, measurements)
        self.actions = Actions(self.github, self.machine, (repository.root / ".github/workflows").glob("perfbot*"))

    def commit(self, onto, files=(), **settings):
        """`files` maps a path to its content, or to None to delete it."""
        self.clone.git("checkout", "--quiet", "--detach", onto)
        for name in [name for name in files if files[name] is None]:
            (self.clone.root / name).unlink()
        if settings:
            self.clone.configure(**settings)
        return self.clone.commit({name: files[name] for name in files if files[name] is not None})

    def push_to(self, branch, files=(), **settings):
        sha = self.commit(self.github.sha("main"), files, **settings)
        self.clone.git("push", "--quiet", "--force", self.github.remote, f"{sha}:refs/heads/{branch}")
        return sha

    def open(
        self, files, *, fork=False, draft=False, branch="feature", base="main", author="author", stack=None, **settings
    ):
        tip, number = self.github.sha(base), len(self.github.pulls) + 1
        pull = self.github.pulls[number] = Pull(number, branch, base, tip, tip, author, fork, draft)
        self.push(pull, files, action="opened", **settings)
        if stack:  # as on GitHub, it is opened outside of any
            self.change(pull, "stacked", stack=stack)
        return pull

    def push(self, pull, files, action="synchronize", **settings):
        pull.sha = self.commit(pull.sha, files, **settings)
        self.clone.git("push", "--quiet", self.github.remote, f"{pull.sha}:refs/pull/{pull.number}/head")
        if not pull.fork:
            self.github.git("update-ref", f"refs/heads/{pull.branch}", pull.sha)
        return self.change(pull, action)

    def change(self, pull, action, changes=None, **fields):
        vars(pull).update(fields)
        payload = {"action": action, "pull_request": self.github.pull_json(pull), "changes": changes or {}}
        self.run = self.actions.trigger(
            "pull_request", payload, sha=pull.sha, branch=pull.branch, from_fork=bool(pull.fork)
        )
        return self.run

    def in_lfs(self, name, content):
        """The files of a commit that keeps it in Git LFS."""
        self.clone.git("config", "core.hooksPath", os.devnull)  # the fake takes no uploads
        self.clone.environment = self.clone.environment | {"GIT_LFS_SKIP_SMUDGE": "1"}
        self.github.lfs[oid := hashlib.sha256(content).hexdigest()] = content
        pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize {len(content)}\n"
        return {".gitattributes": f"{name} filter=lfs -text\n", name: pointer}

    def say(self, pull, body, author="maintainer"):
        self.said = self.github.add_comment(pull.number, author, body)
        issue = {"number": pull.number, "pull_request": {"url": f"{self.github.api}/pulls/{pull.number}"}}
        payload = {"action": "created", "issue": issue, "comment": self.github.comment_json(self.said)}
        return self.actions.trigger("issue_comment", payload)

    def ask(self, pull, body, author="maintainer"):
        """Say it, let everything finish, and give the bot's new comments."""
        self.say(pull, body, author)
        self.actions.finish()
        return [comment.body for comment in self.comments(pull) if comment.id > self.said.id]

    def enqueue(self, pull, behind=None):
        base = behind.sha if behind else self.github.sha("main")
        sha, branch = self.github.merge(base, pull.sha), f"gh-readonly-queue/main/pr-{pull.number}-{base}"
        self.github.git("update-ref", f"refs/heads/{branch}", sha)
        group = {"head_sha": sha, "base_sha": base, "head_ref": f"refs/heads/{branch}", "base_ref": "refs/heads/main"}
        payload = {"action": "checks_requested", "merge_group": group}
        return self.actions.trigger("merge_group", payload, sha=sha, branch=branch)

    def make_up_samples(self, names=("toy",)):
        """From now on nothing is built or timed: each row takes as long as its commit's backend.py says."""

        def made_up(text, shard):
            request = with_merges(JOB_JSON.validate_json(text).request(shard, self.github.remote))
            job = json.loads(text) | {"base": request.base, "head": request.head}
            base, head = (slowdown_in(self.github.git("show", f"{job[role]}:backend.py")) for role in ROLES)
            sides = {
                role: Side(backend="backend", commit=job[role], source_digest=role, overrides=job[f"{role}_options"])
                for role in ROLES
            }
            plan = made.plan(names, **{key: job[key] for key in ("suite", "shards", "resolution", "merged")}, **sides)
            changes = {name: base / head * (1 - index / 1000) - 1 for index, name in enumerate(names)}
            rows = (made.row(row.name, changes[row.name]) for row in plan.rows_of(shard))
            return made.samples(*rows, plan=plan, shard=shard)

        self.machine.made_up = made_up

    def comments(self, pull, key=""):
        mine = (
            each for each in self.github.comments.values() if (each.pull, each.author) == (pull.number, self.github.bot)
        )
        return [comment for comment in mine if comment.body.startswith(f"<!-- perfbot:1 {key}")]

    def report(self, pull):
        [comment] = self.comments(pull, "report ")
        return comment.body.partition("\n")[2].strip()

    def states(self, sha):
        return [each["state"] for each in self.github.statuses if (each["sha"], each["context"]) == (sha, "perfbot")]

    def state(self, sha):
        return (self.states(sha) or [None])[-1]

    def leftovers(self):
        """What must never be there once every run has ended."""
        comments = [comment for comment in self.github.comments.values() if comment.author == self.github.bot]
        keys = Counter((comment.pull, comment.body.split()[2]) for comment in comments)
        return [
            *(f"duplicate comment {key}" for key, count in keys.items() if count > 1),
            *(
                f"still measuring: {each.body.split()[2]}"
                for each in comments
                if re.search("^(> )?⏳", each.body, re.M)
            ),
            *(f"pending: {each['sha']}" for each in self.github.statuses if self.state(each["sha"]) == "pending"),
            *self.server.violations,
        ]


@contextlib.contextmanager
def toy_project(repository, model, measurements, prepare=None):
    """`prepare` adds the workflows, and whatever else the first commit needs."""
    repository.environment |= _FIXED_DATES
    repository.configure(
        backend="backend", build=f"{QUICK_BUILD} && sh build.sh", resolution="40%", ignore_paths=["**/*.md", "docs/"]
    )
    repository.write_suite({"toy": {"source": model}})
    repository.write({"backend.py": BACKEND, "build.sh": "true\n"})
    (prepare or _write_workflows)(repository)
    repository.commit()
    project = Project(repository, measurements)
    with (
        mock.patch("bot.github.api.retries.FIRST_PAUSE", 0.001),
        contextlib.closing(project.server),
    ):
        yield project
    shutil.rmtree(project.machine.folder, ignore_errors=True)


@functools.cache
def _rendered(name):
    return render(name, PIN, "main")


def _write_workflows(repository):
    repository.write({f".github/workflows/{name}": _rendered(name) for name in WORKFLOWS})
