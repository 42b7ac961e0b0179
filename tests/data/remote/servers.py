"""A web server and a stand-in for the Hugging Face Hub, both on loopback."""

import base64
import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

TOKEN = "hf_secret_of_the_lab"


@contextmanager
def serving(handler, **state):
    """Give a running server, whose `sent` lists each download's path, first byte and length."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
    server.url = f"http://127.0.0.1:{server.server_port}"
    vars(server).update({"sent": [], "cuts": {}, "alter": lambda path, data: data, **state})
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    server.stop = lambda: (server.shutdown(), server.server_close())
    try:
        yield server
    finally:
        server.stop()


class Handler(SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def answer(self, body=b"", status=200, **headers):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def send_file(self, path, data, takes_ranges=True):
        """The connection drops once, after the number of bytes that `cuts` has for the path."""
        headers = {"ETag": f'"{hashlib.sha1(data).hexdigest()}"', "Content_Type": "x/data"}
        start, status = 0, 200
        if takes_ranges and (asked := re.match(r"bytes=(\d+)-(\d*)", self.headers["Range"] or "")):
            start, end = int(asked[1]), int(asked[2] or len(data) - 1)
            headers["Content_Range"] = f"bytes {start}-{end}/{len(data)}"
            data, status = data[start : end + 1], 206
        headers["Content_Length"] = len(data)
        if self.command == "GET":
            data = self.server.alter(path, data)[: self.server.cuts.pop(path, None)]
            self.server.sent.append((path, start, len(data)))
        self.answer(data, status, **headers)


class Web(Handler):
    """Serves `folder` with indexes. Its state also has `login` and `takes_ranges`."""

    def do_GET(self):
        self.directory, login = str(self.server.folder), self.server.login
        wanted = f"Basic {base64.b64encode(login.encode()).decode()}"
        if login and self.headers["Authorization"] != wanted:
            return self.answer(status=401)
        if (file := Path(self.translate_path(self.path))).is_file():
            name = file.relative_to(self.directory).as_posix()
            return self.send_file(name, file.read_bytes(), self.server.takes_ranges)
        return super().do_GET() if self.command == "GET" else super().do_HEAD()

    do_HEAD = do_GET  # noqa: N815


class Repository:
    def __init__(self, is_private):
        self.is_private, self.commits, self.branches, self.tags = is_private, {}, {}, {}
        self.commit({".gitattributes": b"*.mp4 filter=lfs\n"})

    def commit(self, files, branch="main"):
        name = hashlib.sha1(repr((len(self.commits), files)).encode()).hexdigest()
        self.commits[name], self.branches[branch] = files, name
        return name

    def resolve(self, revision):
        return (self.branches | self.tags).get(revision, revision)

    def files(self, revision="main"):
        return self.commits[self.resolve(revision)]


def _is_large(path):
    return path.endswith((".mp4", ".parquet", ".safetensors", ".hdf5"))


def _entry(path, data):
    blob = hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()
    entry = {"type": "file", "path": path, "size": len(data), "oid": blob}
    large = {"size": len(data), "oid": hashlib.sha256(data).hexdigest(), "pointerSize": 130}
    return entry | {"lfs": large} if _is_large(path) else entry


class Hub(Handler):
    """The calls of huggingface_hub's `hf_api.py` and `lfs.py`, with large files in Git LFS.

    Its state has `repositories`, the large `objects`, their `uploads`, and `refuses_commits`.
    """

    def do_GET(self):
        self.body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        self.is_owner = self.headers["Authorization"] == f"Bearer {TOKEN}"
        path = urlsplit(self.path).path
        if path == "/api/validate-yaml":
            return self.answer({"errors": [], "warnings": []})
        if path.startswith("/uploads/"):
            self.server.objects[hashlib.sha256(self.body).hexdigest()] = self.body
            self.server.uploads.append(len(self.body))
            return self.answer()
        if self.command != "GET" and self.command != "HEAD" and not self.is_owner:
            return self.answer({"error": "Invalid credentials"}, 401)
        if path == "/api/repos/create":
            return self.create(json.loads(self.body))
        path = path.removeprefix("/api").removeprefix("/models")
        found = re.fullmatch(
            r"/((?:datasets/)?[^/]+/[^/]+?)(?:\.git)?/([a-z]+)/?([^/]*)/?(.*)", path
        )
        if not found:
            return self.answer({}, 404)
        name, action, revision, rest = map(unquote, found.groups())
        repository = self.server.repositories.get(name)
        if repository is None or (repository.is_private and not self.is_owner):
            return self.answer({}, 404 if self.is_owner else 401, X_Error_Code="RepoNotFound")
        if (
            action in ("revision", "tree")
            and repository.resolve(revision) not in repository.commits
        ):
            return self.answer({}, 404, X_Error_Code="RevisionNotFound")
        self.name = name
        return getattr(self, action)(repository, revision, rest)

    do_HEAD = do_POST = do_PUT = do_DELETE = do_GET  # noqa: N815

    def create(self, asked):
        prefix = "datasets/" if asked.get("type") == "dataset" else ""
        name = f"{prefix}{asked['organization']}/{asked['name']}"
        status = 409 if name in self.server.repositories else 200
        is_private = asked.get("private") or asked.get("visibility") == "private"
        self.server.repositories.setdefault(name, Repository(is_private))
        self.answer({"url": f"{self.server.url}/{name}"}, status)

    def revision(self, repository, revision, rest):
        self.answer({"id": self.name, "sha": repository.resolve(revision)})

    def tree(self, repository, revision, folder):
        files = repository.files(revision).items()
        if entries := [_entry(*each) for each in files if each[0].startswith(folder)]:
            return self.answer(entries)
        return self.answer({}, 404, X_Error_Code="EntryNotFound")

    def resolve(self, repository, revision, path):
        self.send_file(path, repository.files(revision)[path])

    def refs(self, repository, revision, rest):
        listed = {
            kind: [{"name": k, "ref": k, "targetCommit": v} for k, v in refs.items()]
            for kind, refs in {"branches": repository.branches, "tags": repository.tags}.items()
        }
        self.answer({**listed, "converts": []})

    def tag(self, repository, revision, rest):
        if self.command == "DELETE":
            del repository.tags[revision]
        elif (name := json.loads(self.body)["tag"]) in repository.tags:
            return self.answer({}, 409)
        else:
            repository.tags[name] = repository.resolve(revision)
        return self.answer({})

    def branch(self, repository, name, rest):
        status = 409 if name in repository.branches else 200
        repository.branches.setdefault(name, repository.branches["main"])
        self.answer({}, status)

    def preupload(self, repository, revision, rest):
        paths = [each["path"] for each in json.loads(self.body)["files"]]
        files = [
            {"path": p, "uploadMode": "lfs" if _is_large(p) else "regular", "shouldIgnore": False}
            for p in paths
        ]
        self.answer({"files": files})

    def info(self, repository, revision, rest):
        objects = json.loads(self.body)["objects"]
        for each in objects:
            if each["oid"] not in self.server.objects:
                each["actions"] = {"upload": {"href": f"{self.server.url}/uploads/{each['oid']}"}}
        self.answer({"transfer": "basic", "objects": objects})

    def commit(self, repository, branch, rest):
        header, *operations = map(json.loads, self.body.splitlines())
        parent = header["value"].get("parentCommit", repository.branches[branch])
        if self.server.refuses_commits or parent != repository.branches[branch]:
            return self.answer({"error": "refused"}, self.server.refuses_commits or 412)
        files = dict(repository.files(branch))
        for kind, value in ((each["key"], each["value"]) for each in operations):
            if kind == "deletedFile":
                del files[value["path"]]
            elif kind == "lfsFile":
                files[value["path"]] = self.server.objects[value["oid"]]
            else:
                files[value["path"]] = base64.b64decode(value["content"])
        name = repository.commit(files, branch)
        url = f"{self.server.url}/{self.name}/commit/{name}"
        return self.answer({"commitUrl": url, "commitOid": name})
