"""Serve a site on loopback, to those who have its token."""

import hmac
import logging
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

from werkzeug import Request, Response
from werkzeug.exceptions import Forbidden, HTTPException, MethodNotAllowed, NotFound
from werkzeug.serving import BaseWSGIServer, make_server
from werkzeug.utils import redirect, send_file

from rollbook.core.errors import RollbookError, UsageError

Site = Callable[[Request], Response]
LOOPBACK = "127.0.0.1"
_OWN_NAMES = ("localhost", LOOPBACK, "[::1]")
_MOST_POSTED = 16 * 1024 * 1024  # bytes: enough for the numbers of a million episodes
_HEADERS = {
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Content-Security-Policy": "default-src 'self' 'unsafe-inline' data:; frame-ancestors 'none'",
}


def folder_site(folder: Path) -> Site:
    """Serve the files in a folder. A link that leads out of it, or a hidden file, is not found."""
    root = folder.resolve()

    def site(request: Request) -> Response:
        if request.method == "POST":
            raise MethodNotAllowed
        try:
            path = (root / request.path.lstrip("/")).resolve()
            if path.is_dir() and path.is_relative_to(root):
                if not request.path.endswith("/"):
                    return redirect(
                        f"./{quote(path.name)}/?{request.query_string.decode()}".rstrip("?")
                    )
                path = (path / "index.html").resolve()
            is_hidden = any(part.startswith(".") for part in path.relative_to(root).parts)
            if is_hidden or not path.is_file():
                raise NotFound
            return send_file(path, request.environ, max_age=0)
        except (ValueError, OSError, RuntimeError):
            raise NotFound from None

    return site


@contextmanager
def serving(site: Site, port: int, token: str) -> Iterator[BaseWSGIServer]:
    """Listen on loopback, and answer only requests that carry `token`. Port 0 takes a free one.

    As with Jupyter, the token comes as `?token=...`, as the header `Authorization: token ...`, or
    in the cookie that an earlier answer set.
    """
    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    try:
        listener = socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise UsageError(
            f"cannot listen on port {port} ({error.strerror}); name another with --port"
        ) from None
    with listener:
        server = make_server(
            LOOPBACK,
            listener.getsockname()[1],
            _guarded(site, token),
            threaded=True,
            fd=listener.fileno(),
        )
        try:
            yield server
        finally:
            server.server_close()


def _has_token(request: Request, token: str) -> bool:
    offered = (
        request.args.get("token", ""),
        request.headers.get("Authorization", "").removeprefix("token "),
        request.cookies.get(_cookie_name(request), ""),
    )
    return any(
        hmac.compare_digest(given.encode(errors="replace"), token.encode()) for given in offered
    )


def _cookie_name(request: Request) -> str:
    """Name it by the port that the browser sees, since all ports of a host share their cookies."""
    port = request.headers.get("Host", "").rpartition(":")[2]
    return f"rollbook-view-{port if port.isascii() and port.isdigit() else 80}"


def _guarded(site: Site, token: str) -> Any:
    @Request.application
    def application(request: Request) -> Response:
        is_admitted = False
        try:
            # Another name is a web page's, whose DNS points here. A tunnel may have any port.
            name = request.headers.get("Host", "").lower()
            head, _, port = name.rpartition(":")
            if (head if port.isdigit() else name) not in _OWN_NAMES:
                raise Forbidden("rollbook view answers only to localhost and 127.0.0.1")
            if not (is_admitted := _has_token(request, token)):
                raise Forbidden(
                    "rollbook view needs its token: open the whole address that it printed"
                )
            if request.method not in ("GET", "HEAD", "POST"):
                raise MethodNotAllowed
            # Pages on other ports share the cookie. Unasked, a browser lets them post only forms.
            if request.method == "POST" and not request.is_json:
                raise MethodNotAllowed
            request.max_content_length = _MOST_POSTED
            response = site(request)
            if response.is_sequence:
                response.make_conditional(
                    request, accept_ranges=True, complete_length=response.content_length
                )
        except HTTPException as error:
            response = Response(
                error.description,
                error.code,
                error.get_headers(),
                content_type="text/plain; charset=utf-8",
            )
        except (RollbookError, OSError) as error:
            response = Response(str(error).encode(errors="replace"), 422, mimetype="text/plain")
        response.headers.update(_HEADERS)
        if is_admitted and "token" in request.args:
            response.set_cookie(_cookie_name(request), token, httponly=True, samesite="Strict")
        return response

    return application
