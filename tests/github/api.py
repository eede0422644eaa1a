"""The few endpoints of GitHub's API that the workflows' scripts use, on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

TOKEN = "token-for-the-mock"
BOT = "github-actions[bot]"


class GitHub(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.pulls, self.comments, self.environments, self.admitted = [], [], {}, {}
        self.read_only, self.newest = False, "c0ffee"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def comment(self, body, author=BOT, number=7):
        entry = {"id": len(self.comments), "on": number, "user": {"login": author}, "body": body}
        self.comments.append(entry)
        return entry

    def environment(self, name, admits=("branch main",), reviewers=0, self_review=False):
        """`admits` lists the selected branches and tags, or is `all` or `protected`."""
        policy = {"protected_branches": admits == "protected"}
        policy["custom_branch_policies"] = not isinstance(admits, str)
        review = {
            "reviewers": [{"type": "Team"}] * reviewers,
            "prevent_self_review": not self_review,
        }
        self.environments[name] = {
            "name": name,
            "deployment_branch_policy": None if admits == "all" else policy,
            "protection_rules": [{"type": "wait_timer"}, {"type": "required_reviewers", **review}],
        }
        self.admitted[name] = [] if isinstance(admits, str) else [each.split() for each in admits]

    def answer(self, method, path, query, body):
        if method != "GET" and self.read_only:
            return 403, {"message": "Resource not accessible by integration"}
        if len(body.get("body", "")) > 65_536:
            return 422, {"message": "Body is too long"}
        match method, *path.removeprefix("/repos/cloud/fleet/").split("/"):
            case "GET", "pulls":
                found = [each for each in self.pulls if each["head"]["label"] == query["head"]]
            case "GET", "issues", number, "comments":
                found = [each for each in self.comments if each["on"] == int(number)]
            case "POST", "issues", number, "comments":
                return 201, self.comment(body["body"], number=int(number))
            case "PATCH", "issues", "comments", id:
                self.comments[int(id)].update(body)
                return 200, self.comments[int(id)]
            case "GET", "environments", name if name in self.environments:
                return 200, self.environments[name]
            case "GET", "environments", name, "deployment-branch-policies":
                listed = [{"type": kind, "name": ref} for kind, ref in self.admitted[name]]
                return 200, {"total_count": len(listed), "branch_policies": listed}
            case "GET", "git", "ref", "heads", "main":
                return 200, {"object": {"sha": self.newest}}
            case _:
                return 404, {"message": "Not Found"}
        size, page = int(query.get("per_page", 30)), int(query.get("page", 1))
        return 200, found[size * (page - 1) : size * page]


class _Handler(BaseHTTPRequestHandler):
    def respond(self):
        url = urlsplit(self.path)
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        status, answer = 401, {"message": "Bad credentials"}
        if self.headers["Authorization"] == f"Bearer {TOKEN}":
            query = dict(parse_qsl(url.query))
            status, answer = self.server.answer(self.command, url.path, query, body)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_GET = do_POST = do_PATCH = respond

    def log_message(self, *_):
        pass
