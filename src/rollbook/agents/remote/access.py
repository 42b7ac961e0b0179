"""Who may use a policy server. Loopback alone is no protection on a machine that is shared."""

import hmac
import ipaddress
import os
import socket
import sys
from pathlib import Path
from typing import Any

KEY_VARIABLE = "ROLLBOOK_API_KEY"
_ESTABLISHED = "01"  # in any other state, the kernel may list a socket under root


def authorization() -> str | None:
    """Give the `Authorization` header for the key in the environment, in openpi's form."""
    key = os.environ.get(KEY_VARIABLE)
    return f"Api-Key {key}" if key else None


def refusal(connection: socket.socket, headers: list[str], *, is_local: bool) -> str | None:
    """Say why a client is refused, or give None to let it in.

    Args:
        connection: The server's end of the client's connection.
        headers: The `Authorization` headers that the client sent.
        is_local: Whether the server listens on loopback alone.

    """
    if wanted := authorization():
        given = ",".join(headers).encode(errors="replace")
        if not hmac.compare_digest(given, wanted.encode(errors="replace")):
            return f"this server needs the key that it was started with, in {KEY_VARIABLE}"
    elif is_local and _peer_user(connection) != os.geteuid():
        return (
            "this server answers only the user who started it, whom only Linux can tell; "
            f"to share it, or on another system, set {KEY_VARIABLE} for the server and its clients"
        )
    return None


def is_loopback(listener: socket.socket) -> bool:
    """Tell whether only this machine can reach a listening socket."""
    return ipaddress.ip_address(listener.getsockname()[0]).is_loopback


def _peer_user(connection: socket.socket) -> int | None:
    """Look up who owns the other end of a loopback connection, in Linux's tables of sockets."""
    wanted = [_plain(*end[:2]) for end in (connection.getpeername(), connection.getsockname())]
    port = f":{wanted[0][1]:04X}"
    for table in Path("/proc/net").glob("tcp*"):
        for line in table.read_text().splitlines()[1:]:
            _, local, remote, state, _, _, _, user, *_ = line.split()
            is_candidate = state == _ESTABLISHED and local.endswith(port)
            if is_candidate and [_parsed(local), _parsed(remote)] == wanted:
                return int(user)
    return None


def _parsed(end: str) -> tuple[Any, int]:
    """Read `ADDRESS:PORT` in hex, where the address is 32-bit words in the machine's byte order."""
    address, port = end.split(":")
    words = (int(address[n : n + 8], 16) for n in range(0, len(address), 8))
    return _plain(b"".join(word.to_bytes(4, sys.byteorder) for word in words), int(port, 16))


def _plain(address: str | bytes, port: int) -> tuple[Any, int]:
    """Give an IPv4 address alike, whether or not an IPv6 socket holds it."""
    parsed = ipaddress.ip_address(address)
    return getattr(parsed, "ipv4_mapped", None) or parsed, port
