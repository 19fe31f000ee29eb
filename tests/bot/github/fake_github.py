"""One repository on a GitHub that keeps state: a real git remote, and the REST routes that the bot may use."""

import base64
import itertools
import re
import subprocess
from dataclasses import dataclass, field
from datetime import UTC, datetime

NAME = "acme/compiler"
BOT = "github-actions[bot]"
REPOSITORY_ID, FORK_ID = 1, 2
PERMISSIONS = {"admin": "admin", "maintainer": "write", "triager": "read"}


class Refusal(Exception):
    def __init__(self, status, message):
        self.status, self.message = status, message


@dataclass
class Pull:
    number: int
    branch: str
    base: str
    sha: str
    first_base_sha: str
    author: str
    fork: bool
    draft: bool
    state: str = "open"
    stack: str | None = None  # the branch that its native stack is for
    merge: str | None = None
    merged_for: tuple | None = None


@dataclass
class Comment:
    id: int
    pull: int
    author: str
    body: str
    created: str
    updated: str
    reactions: set = field(default_factory=set)


@dataclass
class Issue:
    number: int
    author: str
    title: str
    body: str
    state: str = "open"
    state_reason: str | None = None
    closer: str | None = None

    def close(self, reason="not_planned", by="maintainer"):
        self.state, self.state_reason, self.closer = "closed", reason, by


def installation_token(signature):
    return f"ghs_4242_eyJhbGciOiJFUzI1NiJ9.eyJhdWQiOiJhdXRobmQifQ.{signature}"


def route(method, pattern, permission):
    def register(function):
        function.routes = [*getattr(function, "routes", []), (method, re.compile(pattern), permission, function)]
        return function

    return register


class FakeGitHub:
    def __init__(self, remote, environment):
        self.remote, self.environment = remote, environment
        self.url = None  # set by the server
        self.lfs = {}  # by hash
        methods = (method for kind in type(self).__mro__ for method in vars(kind).values())
        self.routes = [each for method in methods for each in getattr(method, "routes", [])]
        self.pulls, self.comments, self.statuses, self.runs, self.artifacts, self.tokens = {}, {}, [], {}, {}, {}
        self.issues, self.merged = {}, {}  # `merged` maps a commit to the number of its pull request
        self.locked, self.bot = False, BOT
        self.ids, self._clock = itertools.count(100), itertools.count(1_800_000_000)

    @property
    def api(self):
        return f"{self.url}/api/v3/repos/{NAME}"

    def now(self):
        return datetime.fromtimestamp(next(self._clock), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")

    def git(self, *arguments, missing=(404, "Not Found"), text=True):
        done = subprocess.run(["git", *arguments], cwd=self.remote, env=self.environment, capture_output=True)
        if done.returncode:
            raise Refusal(*missing)
        return done.stdout.decode().strip() if text else done.stdout

    def sha(self, revision, missing=(404, "Not Found")):
        return self.git("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}", missing=missing)

    def merge(self, base, head):
        try:
            tree = self.git("merge-tree", "--write-tree", base, head)
        except Refusal:
            return None
        return self.git("commit-tree", tree, "-p", base, "-p", head, "-m", "Merge")

    def test_merge(self, pull):
        """It is made again only for a new head or merge base. In a stack, it is made on that of the layer below."""
        base = self.sha(f"refs/heads/{pull.base}")
        if (made_for := (pull.sha, self.git("merge-base", base, pull.sha))) != pull.merged_for:
            below = [each for each in self.pulls.values() if pull.stack and each.branch == pull.base]
            base = self.test_merge(below[0]) if below else base
            pull.merge, pull.merged_for = base and self.merge(base, pull.sha), made_for
            if pull.merge:
                self.git("update-ref", f"refs/pull/{pull.number}/merge", pull.merge)
        return pull.merge

    def add_comment(self, pull, author, body):
        comment = Comment(next(self.ids), pull, author, body, *[self.now()] * 2)
        self.comments[comment.id] = comment
        return comment

    def pull_json(self, pull):
        repository = {"id": FORK_ID if pull.fork else REPOSITORY_ID}
        head = {"sha": pull.sha, "ref": pull.branch, "label": f"{'fork' if pull.fork else 'acme'}:{pull.branch}"}
        return {
            "url": f"{self.api}/pulls/{pull.number}",
            "number": pull.number,
            "state": pull.state,
            "draft": pull.draft,
            "user": {"login": pull.author},
            "head": head | {"repo": None if pull.fork == "deleted" else repository},
            "base": {
                "sha": pull.first_base_sha,
                "ref": pull.base,
                "repo": {"id": REPOSITORY_ID, "default_branch": "main"},
            },
            "stack": pull.stack and {"base": {"ref": pull.stack, "sha": self.sha(f"refs/heads/{pull.stack}")}},
        }

    def issue_json(self, issue):
        urls = {"url": f"{self.api}/issues/{issue.number}", "html_url": f"{self.url}/{NAME}/issues/{issue.number}"}
        return vars(issue) | urls | {"user": _user(issue.author)}

    def comment_json(self, comment):
        return {
            "id": comment.id,
            "url": f"{self.api}/issues/comments/{comment.id}",
            "html_url": f"{self.url}/{NAME}/pull/{comment.pull}#issuecomment-{comment.id}",
            "user": _user(comment.author),
            "body": comment.body,
            "created_at": comment.created,
            "updated_at": comment.updated,
        }

    @route("GET", r"pulls/(\d+)", "pull-requests: read")
    def get_pull(self, number, **_):
        pull = _find(self.pulls, number)
        return self.pull_json(pull) | {"mergeable": bool(self.test_merge(pull)) if pull.state == "open" else None}

    @route("GET", r"collaborators/([^/]+)/permission", None)
    def get_permission(self, login, **_):
        if login == "ghost":
            raise Refusal(404, "Not Found")
        return {"permission": PERMISSIONS.get(login, "read")}

    @route("GET", r"commits/([0-9a-f]{40})/statuses", "statuses: read")
    @route("GET", r"statuses/([0-9a-f]{40})", "statuses: read")
    def list_statuses(self, sha, **_):
        return [status for status in reversed(self.statuses) if status["sha"] == sha]

    @route("POST", r"statuses/([0-9a-f]{40})", "statuses: write")
    def create_status(self, sha, body, **_):
        self.sha(sha, missing=(422, "No commit found for SHA"))
        description = body.get("description", "")
        if body["state"] not in ("pending", "success", "failure", "error") or len(description) > 140:
            raise Refusal(422, "Validation Failed")
        if any(ord(character) > 0xFFFF for character in description):
            raise Refusal(422, "description doesn't accept 4-byte Unicode")
        self.statuses.append({"sha": sha, **body})
        return self.statuses[-1]

    @route("GET", r"commits/([0-9a-f]{40})/pulls", "pull-requests: read")
    def list_pulls_of_commit(self, sha, **_):
        if pull := self.pulls.get(self.merged.get(sha)):
            return [self.pull_json(pull) | {"merged_at": self.now()}]
        pulls = (pull for pull in self.pulls.values() if pull.sha == sha and not pull.fork)
        return [self.pull_json(pull) | {"merged_at": None} for pull in pulls]

    @route("GET", r"pulls", "pull-requests: read")
    def list_pulls(self, query, **_):
        pulls = (self.pull_json(pull) for pull in reversed(self.pulls.values()) if pull.state == "open")
        return [
            pull | {"updated_at": self.now()} for pull in pulls if query.get("head") in (None, pull["head"]["label"])
        ]

    @route("GET", r"issues", "issues: read")
    def list_issues(self, query, **_):
        state = query.get("state", "open")
        return [self.issue_json(issue) for issue in reversed(self.issues.values()) if state in ("all", issue.state)]

    @route("POST", r"issues", "issues: write")
    def create_issue(self, body, **_):
        if len(body["title"]) > 256:
            raise Refusal(422, "Title is too long")
        issue = Issue(next(self.ids), self.bot, body["title"], _checked(body["body"]))
        self.issues[issue.number] = issue
        return self.issue_json(issue)

    @route("GET", r"issues/(\d+)", "issues: read")
    def get_issue(self, number, **_):
        issue = _find(self.issues, number)
        return self.issue_json(issue) | {"closed_by": issue.closer and _user(issue.closer)}

    @route("PATCH", r"issues/(\d+)", "issues: write")
    def edit_issue(self, number, body, **_):
        issue = _find(self.issues, number)
        if body["state"] != issue.state:
            issue.state_reason, issue.closer = "reopened" if body["state"] == "open" else "completed", self.bot
        vars(issue).update(body, body=_checked(body["body"]))
        return self.issue_json(issue)

    @route("GET", r"commits/(.+)", "contents: read")
    def get_commit(self, revision, **_):
        sha = self.sha(revision, missing=(422, "No commit found for SHA"))
        return {"sha": sha, "url": f"{self.api}/commits/{sha}"}

    @route("GET", r"compare/(.+)\.\.\.(.+)", "contents: read")
    def compare(self, base, head, **_):
        base, head = self.sha(base), self.sha(head)
        fork = self.git("merge-base", base, head)
        fields, files = iter(self.git("diff", "--name-status", "-M", "-z", fork, head).split("\0")[:-1]), []
        for change in fields:
            renamed = {"previous_filename": next(fields)} if change.startswith("R") else {}
            files.append(renamed | {"filename": next(fields)})
        status = "identical" if base == head else "ahead" if fork == base else "behind" if fork == head else "diverged"
        lines = map(str.split, self.git("rev-list", "--parents", "--reverse", f"{base}..{head}").splitlines())
        commits = [{"sha": sha, "parents": [{"sha": each} for each in parents]} for sha, *parents in lines]
        listed = {"commits": commits, "total_commits": len(commits), "files": files[:300]}
        return {"status": status, "merge_base_commit": {"sha": fork}, **listed}

    @route("GET", r"git/matching-refs/(.+)", "contents: read")
    def list_refs(self, prefix, **_):
        lines = self.git("for-each-ref", "--format=%(refname) %(objectname)", f"refs/{prefix}").splitlines()
        return [{"ref": ref, "object": {"sha": sha}} for ref, sha in map(str.split, lines)]

    @route("GET", r"contents/(.+)", "contents: read")
    def get_contents(self, path, query, **_):
        data = self.git("cat-file", "blob", f"{self.sha(query['ref'])}:{path}", text=False)
        content = {"encoding": "base64", "content": base64.b64encode(data).decode()}
        return {"type": "file", "path": path} | (content if len(data) <= 2**20 else {"encoding": "none", "content": ""})

    @route("GET", r"issues/(\d+)/comments", "pull-requests: read")
    def list_comments(self, number, **_):
        return [comment for comment in self.comments.values() if comment.pull == int(number)]

    @route("POST", r"issues/(\d+)/comments", "pull-requests: write")
    def create_comment(self, number, body, **_):
        if self.locked:
            raise Refusal(403, "Unable to create comment because issue is locked.")
        return self.comment_json(self.add_comment(_find(self.pulls, number).number, self.bot, _checked(body["body"])))

    @route("PATCH", r"issues/comments/(\d+)", "pull-requests: write")
    def edit_comment(self, comment_id, body, **_):
        comment = _find(self.comments, comment_id)  # as on GitHub, write access can edit anyone's
        comment.body, comment.updated = _checked(body["body"]), self.now()
        return self.comment_json(comment)

    @route("DELETE", r"issues/comments/(\d+)", "pull-requests: write")
    def delete_comment(self, comment_id, **_):
        del self.comments[_find(self.comments, comment_id).id]

    @route("POST", r"issues/comments/(\d+)/reactions", "pull-requests: write")
    def react(self, comment_id, body, **_):
        _find(self.comments, comment_id).reactions.add(body["content"])
        return {"id": 1, **body}

    @route("GET", r"actions/runs", "actions: read")
    def list_runs(self, query, **_):
        runs = (
            run for run in reversed(self.runs.values()) if (run.branch, run.event) == (query["branch"], query["event"])
        )
        return "workflow_runs", [run.described() for run in runs]

    @route("GET", r"actions/runs/(\d+)", "actions: read")
    def get_run(self, run_id, **_):
        url = f"{self.api}/actions/runs/{_find(self.runs, run_id).id}"
        return {"id": int(run_id), "url": url, "artifacts_url": f"{url}/artifacts"}

    @route("POST", r"actions/runs/(\d+)/cancel", "actions: write")
    def cancel_run(self, run_id, **_):
        run = _find(self.runs, run_id)
        if run.conclusion:
            raise Refusal(409, "Cannot cancel a workflow run that is completed.")
        run.cancelled = True
        return {}

    @route("GET", r"actions/runs/(\d+)/artifacts", "actions: read")
    def list_artifacts(self, run_id, **_):
        return "artifacts", [
            {
                "id": key,
                "name": name,
                "size_in_bytes": len(data),
                "archive_download_url": f"{self.api}/actions/artifacts/{key}/zip",
            }
            for key, (run, name, data) in self.artifacts.items()
            if run == int(run_id)
        ]

    @route("GET", r"actions/artifacts/(\d+)/zip", "actions: read")
    def download_artifact(self, artifact_id, **_):
        _find(self.artifacts, artifact_id)
        raise Refusal(302, f"{self.url}/blobs/{artifact_id}")


def _user(login):
    return {"login": login, "type": "Bot" if login.endswith("[bot]") else "User"}


def _find(table, key):
    if int(key) not in table:
        raise Refusal(404, "Not Found")
    return table[int(key)]


def _checked(body):
    """The limit that GitHub states, which is lower than the one that it enforces."""
    if not body.strip() or len(body.encode()) > 65_536:
        raise Refusal(422, "Body is too long (maximum is 65536 characters)")
    return body
