"""A stand-in for GitHub's REST API on loopback, over a local bare repository, for the real `gh` to talk to.

`gh` speaks plain HTTP to `github.localhost` but takes no port, so the stand-in is set as its proxy. That way no
request, to whatever host, goes anywhere else.
"""

import itertools
import json
import os
import re
import threading
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from tests.support.git import commit, git

TOOLS = Path(__file__).parents[2] / ".tools" / "gh" / "bin"
HOST, REPOSITORY, TOKEN = "github.localhost", "acme/widgets", "made-up-token-0123456789"
API, WEB = f"http://api.{HOST}", f"http://{HOST}/{REPOSITORY}"
PAGE = 2  # whatever is asked for, so that most lists have several pages
PERMISSIONS = {"olive": "admin", "wendy": "write", "rita": "read"}  # anybody else is unknown


@dataclass
class Reply:
    status: int = 200
    body: object = None
    headers: dict = field(default_factory=dict)


@dataclass
class Trap:
    """For the next request that matches. With neither a reply nor a hold, the connection is dropped."""

    pattern: str
    reply: Reply | None
    after: bool  # the request has its effect first
    holds: bool
    skips: int  # so many matching requests pass first
    reached: threading.Event = field(default_factory=threading.Event)
    released: threading.Event = field(default_factory=threading.Event)


def refusal(status, message, **headers):
    return Reply(status, {"message": message}, {name.replace("_", "-"): value for name, value in headers.items()})


class GitHub:
    def __init__(self, folder, checkout):
        self.bare, self.clone = folder / "remote.git", folder / "elsewhere"
        git(folder, "clone", "--quiet", "--bare", checkout, self.bare)
        git(folder, "clone", "--quiet", self.bare, self.clone)
        git(checkout, "remote", "add", "origin", f"{WEB}.git")
        git(checkout, "config", f"url.{self.bare}.insteadOf", f"{WEB}.git")
        self.requests, self.pulls, self.issues, self.logs, self.annotations = [], [], {}, {}, {}
        self.reviews, self.comments, self.check_runs, self.statuses = [], [], [], []
        self.may_push, self.mergeable, self.workflows = True, None, []
        self.name = REPOSITORY  # set another to rename it
        self.forbidden = []  # patterns of the paths that the token may not read
        self._seconds = itertools.count(1_700_000_000)
        self._traps, self._ids = [], itertools.count(100)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.github = self
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    @property
    def environment(self):
        proxy = f"http://127.0.0.1:{self._server.server_port}"
        return {
            "PATH": f"{TOOLS}{os.pathsep}{os.environ['PATH']}",
            "GH_HOST": HOST,
            "GH_TOKEN": TOKEN,
            "HTTP_PROXY": proxy,
            "HTTPS_PROXY": proxy,
            "GH_NO_UPDATE_NOTIFIER": "1",
            "GH_TELEMETRY": "false",
        }

    def close(self):
        for trap in self._traps:
            trap.released.set()
        self._server.shutdown()
        self._server.server_close()

    # What people and CI do

    def issue(self, number, by, title, body, comments=(), parent=None, **more):
        """One in another repository has OWNER/NAME#N for its number."""
        posts = [{"user": login and {"login": login}, "body": text} for login, text in comments]
        repository, _, own = str(number).rpartition("#")
        issue = {"number": int(own), "node_id": f"I_{number}", "repository": repository, "comments": len(posts)}
        issue |= {"user": {"login": by}, "title": title, "body": body, "state": "open", "blocked_by": [], "below": []}
        self.issues[number] = issue | {"events": [], "timeline": [], "edited_at": None} | more, posts
        if parent:
            self.issues[parent][0]["below"].append(number)
            self.change(parent, "SubIssueAddedEvent")

    def label(self, number, by, name="gatewright", event="labeled"):
        about = {"event": event, "actor": by and {"login": by}, "label": {"name": name}, "created_at": self._now()}
        self.issues[number][0]["events"].append({"id": next(self._ids), **about})

    def edit(self, number, body):
        self.issues[number][0].update(body=body, edited_at=self._now())

    def change(self, number, event):
        self.issues[number][0]["timeline"].append({"__typename": event, "createdAt": self._now()})

    def _now(self):
        return datetime.fromtimestamp(next(self._seconds), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")

    def review(self, by, state, body="", lines=()):
        self.reviews.append(review := {"id": next(self._ids), "user": {"login": by}, "state": state, "body": body})
        for path, line, text in lines:
            about = {"path": path, "line": line, "pull_request_review_id": review["id"]}
            self.comments.append({"user": {"login": by}, "body": text, **about})
        return review

    def check(self, name, conclusion, *, sha=None, log=None, annotations=(), **output):
        run = {"id": next(self._ids), "name": name, "head_sha": sha or self.head, "conclusion": conclusion}
        run |= {"status": "completed" if conclusion else "in_progress", "check_suite": {"id": 1}}
        run |= {"app": {"id": 1, "slug": "github-actions"}, "output": {"annotations_count": len(annotations), **output}}
        self.check_runs.append(run)
        self.logs[run["id"]], self.annotations[run["id"]] = log, list(annotations)

    def workflow(self, name, conclusion, **jobs):
        """Each job is given as its conclusion and its log."""
        run = {"id": next(self._ids), "workflow_id": len(name), "event": "push", "name": name, "head_sha": self.head}
        run |= {"status": "completed" if conclusion else "queued", "conclusion": conclusion, "jobs": []}
        for job, (result, log) in jobs.items():
            run["jobs"].append(
                {"id": (key := next(self._ids)), "name": job, "status": "completed", "conclusion": result}
            )
            self.logs[key] = log
        self.workflows.append(run)

    def status(self, context, state, description=None):
        fields = {"context": context, "state": state, "description": description}
        self.statuses.append({"id": next(self._ids), "sha": self.head, **fields})

    def push(self, branch, files):
        """Somebody else's commit."""
        self._switch(branch)
        made = commit(self.clone, files, "Change files elsewhere")
        git(self.clone, "push", "--quiet", "origin", f"HEAD:refs/heads/{branch}")
        return made

    def update_branch(self):
        self._switch(self.pull["branch"])
        git(self.clone, "merge", "--quiet", "--no-edit", "origin/main")
        git(self.clone, "push", "--quiet", "origin", f"HEAD:{self.pull['branch']}")

    def merge(self, method="squash", *, delete=True):
        pull, head = self.pull, self.head
        self._switch("main")
        if method == "rebase":
            git(self.clone, "-c", "user.name=GitHub", "cherry-pick", f"HEAD..{head}")
        else:
            git(self.clone, "merge", "--no-commit", "--squash" if method == "squash" else "--no-ff", head)
            git(self.clone, "commit", "--quiet", "-m", f"{pull['title']} (#{pull['number']})")
        git(self.clone, "push", "--quiet", "origin", "HEAD:main", *[f":{pull['branch']}"] * delete)
        pull |= {"state": "closed", "merged_at": "2026-01-01T00:00:00Z", "merge": self.tip("main"), "sha": head}
        for number in re.findall(r"(?m)^Closes #(\d+)$", pull["body"]):
            self.issues[int(number)][0]["state"] = "closed"
        return pull["merge"]

    def _switch(self, branch):
        git(self.clone, "fetch", "--quiet", "--prune")
        git(self.clone, "checkout", "--quiet", "--detach", f"origin/{branch if self.tip(branch) else 'main'}")

    # Looking

    @property
    def pull(self):
        return self.pulls[-1]

    @property
    def head(self):
        return self.tip(self.pull["branch"])

    def tip(self, branch):
        return git(self.bare, "rev-parse", "--verify", "--quiet", f"refs/heads/{branch}", check=False) or None

    def show(self, path, revision):
        return git(self.bare, "show", f"{revision}:{path}")

    def times(self, pattern):
        """When the requests that match arrived."""
        return [at for line, at in self.requests if re.search(pattern, line)]

    # Trouble

    def trap(self, pattern, reply=None, *, after=False, holds=False, times=1, skips=0):
        self._traps += [Trap(pattern, reply, after, holds, skips) for _ in range(times)]
        return self._traps[-1]

    # The API

    def serve(self, method, url, headers, body):
        """None drops the connection."""
        line = f"{method} {url.path}?{url.query}".removesuffix("?")
        self.requests.append((line, time.time()))
        trap = next((t for t in self._traps if not t.reached.is_set() and re.search(t.pattern, line)), None)
        if trap and trap.skips:
            trap.skips, trap = trap.skips - 1, None
        reply = self._answer(method, url, headers, body) if not trap or trap.after else None
        if not trap:
            return reply
        trap.reached.set()
        if trap.holds:
            trap.released.wait()
        return trap.reply

    def _history(self, key, query):
        (issue,) = (issue for issue, _ in self.issues.values() if issue["node_id"] == key)
        items = [item for item in issue["timeline"] if f"on {item['__typename']} " in query]
        return {"id": key, "lastEditedAt": issue["edited_at"], "timelineItems": {"nodes": items[-1:]}}

    def _has_label(self, number, name):
        issue = self.issues[number][0]
        events = [each["event"] for each in issue["events"] if each["label"]["name"].lower() == name.lower()]
        return issue["state"] == "open" and events[-1:] == ["labeled"]

    def _answer(self, method, url, headers, body):
        if url.hostname == f"logs.{HOST}":
            return Reply(body=self.logs[int(url.path[1:])].encode())
        if url.hostname != f"api.{HOST}" or headers["Authorization"] != f"token {TOKEN}":
            return refusal(401, "Bad credentials")
        if url.path == "/graphql":
            return Reply(
                body={"data": {"nodes": [self._history(key, body["query"]) for key in body["variables"]["ids"]]}}
            )
        if self.name != REPOSITORY and (rest := url.path.removeprefix(f"/repos/{REPOSITORY}")) != url.path:
            location = f"{API}/repositories/1{rest}?{url.query}".removesuffix("?")
            return refusal(301 if method == "GET" else 307, "Moved Permanently", Location=location)
        if any(re.search(pattern, url.path) for pattern in self.forbidden):
            return refusal(403, "Resource not accessible by personal access token")
        path = re.sub(f"^/repositories/1|^/repos/{self.name}", f"/repos/{REPOSITORY}", url.path)
        query, owner = dict(parse_qsl(url.query)), self.name.partition("/")[0]
        parts = [int(part) if part.isdigit() and len(part) < 9 else unquote(part) for part in path.split("/")[1:]]
        if parts[3:4] == ["issues"] and parts[1:3] != REPOSITORY.split("/"):
            parts[4] = "{}/{}#{}".format(*parts[1:3], parts[4])
        elif parts[:3] != ["repos", *REPOSITORY.split("/")]:
            return refusal(404, "Not Found")

        def paged(items, under=None):
            number = int(query.get("page", 1))
            by_id = path.replace(f"/repos/{REPOSITORY}", "/repositories/1")
            link = f"{API}{by_id}?{urlencode(query | {'page': number + 1})}"
            page = items[(number - 1) * PAGE : number * PAGE]
            more = {"Link": f'<{link}>; rel="next"'} if len(items) > number * PAGE else {}
            return Reply(body={under: page, "total_count": len(items)} if under else page, headers=more)

        def issue(number):
            found = self.issues[number][0]
            url = f"{API}/repos/{found['repository'] or self.name}"
            return found | {"repository_url": url, "sub_issues_summary": {"total": len(found["below"])}}

        def shown(pull):
            fields = {key: pull.get(key) for key in ("number", "state", "title", "body", "merged_at")}
            fields |= {"html_url": f"{WEB}/pull/{pull['number']}", "mergeable": self.mergeable}
            fields["head"] = {"ref": pull["branch"], "sha": pull.get("sha") or self.tip(pull["branch"])}
            fields["base"] = {"ref": pull["base"], "sha": self.tip(pull["base"])}
            if headers["X-GitHub-Api-Version"] == "2022-11-28":
                fields["merge_commit_sha"] = pull.get("merge", "f" * 40)
            return fields

        match method, *parts[3:]:
            case ("GET",):
                return Reply(body={"full_name": self.name, "permissions": {"push": self.may_push}})
            case "GET", "collaborators", _, "permission" if not self.may_push:
                return refusal(403, "Must have push access to view collaborator permission.")
            case "GET", "collaborators", login, "permission" if login in PERMISSIONS:
                return Reply(body={"permission": PERMISSIONS[login]})
            case "GET", "issues":
                return paged([issue(number) for number in [*self.issues] if self._has_label(number, query["labels"])])
            case "GET", "issues", number, "events":
                return paged(self.issues[number][0]["events"])
            case "GET", "issues", number if number in self.issues:
                return Reply(body=issue(number))
            case "GET", "issues", number, "sub_issues":
                return paged([*map(issue, self.issues[number][0]["below"])])
            case "GET", "issues", number, "dependencies", "blocked_by":
                return paged([*map(issue, self.issues[number][0]["blocked_by"])])
            case "GET", "issues", number, "comments":
                return paged(self.issues[number][1])
            case "GET", "pulls":
                pulls = [pull for pull in reversed(self.pulls) if query.get("state", "open") in ("all", pull["state"])]
                return paged([shown(pull) for pull in pulls if query["head"] == f"{owner}:{pull['branch']}"])
            case ("POST", "pulls") | ("PATCH", "pulls", _) if len(body["body"]) > 65_536:
                return refusal(422, "Body is too long")
            case "POST", "pulls" if self.tip(body["head"]):
                # Unlike GitHub it would open a second for one branch, so that a test can see one being asked for.
                self.pulls.append({"number": len(self.pulls) + 1, "state": "open", "branch": body["head"], **body})
                return Reply(201, shown(self.pull))
            case "GET" | "PATCH", "pulls", number:
                self.pulls[number - 1] |= body or {}
                return Reply(body=shown(self.pulls[number - 1]))
            case "GET", "pulls", _, "reviews":
                return paged(self.reviews)
            case "GET", "pulls", _, "comments":
                return paged(self.comments)
            case "GET", "commits", sha, "check-runs":
                return paged([run for run in reversed(self.check_runs) if run["head_sha"] == sha], "check_runs")
            case "GET", "commits", sha, "status":
                latest = {status["context"]: status for status in self.statuses if status["sha"] == sha}
                return paged(list(latest.values()), "statuses")
            case "GET", "check-runs", run, "annotations":
                return paged(self.annotations[run])
            case "GET", "actions", "runs":
                return paged(
                    [run for run in self.workflows[::-1] if run["head_sha"] == query["head_sha"]], "workflow_runs"
                )
            case "GET", "actions", "runs", key, "jobs":
                return paged(next(run["jobs"] for run in self.workflows if run["id"] == key), "jobs")
            case "GET", "actions", "jobs", run, "logs" if self.logs[run]:
                return Reply(302, b"", {"Location": f"http://logs.{HOST}/{run}"})
        return refusal(404, "Not Found")


class _Handler(BaseHTTPRequestHandler):
    def respond(self):
        sent = self.rfile.read(int(self.headers["Content-Length"] or 0))
        while self.headers["Transfer-Encoding"] == "chunked" and (size := int(self.rfile.readline(), 16)):
            sent += self.rfile.read(size + 2)[:-2]
        reply = self.server.github.serve(self.command, urlsplit(self.path), self.headers, sent and json.loads(sent))
        if reply is None:
            return
        is_text = isinstance(reply.body, bytes)
        content = reply.body if is_text else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        kind = "text/plain" if is_text else "application/json; charset=utf-8"
        for name, value in {"Content-Type": kind, "Content-Length": len(content), **reply.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PATCH = respond

    def log_message(self, *args):
        pass
