"""The addresses of camera streams, whose passwords must appear in no result, log or message."""

import re
from urllib.parse import quote

from rayscreen.errors import InputError

_SCHEME = re.compile(r"rtsps?://", re.IGNORECASE)
_SECRET = re.compile(r"((?:pass\w*|pwd|token|key|auth\w*|secret)=)[^&]*", re.IGNORECASE)  # as some cameras take them


def is_stream(source: object) -> bool:
    """Return whether a source is the URL of an RTSP stream."""
    return isinstance(source, str) and bool(_SCHEME.match(source))


def public_name(url: str) -> str:
    """Return a stream's URL without its user name, its password and any secret parameter."""
    scheme, _, rest = url.partition("://")
    is_ambiguous = "@" in rest.partition("/")[2]  # Then any part of it could belong to a password.
    return f"{scheme.lower()}://" + ("***" if is_ambiguous else _SECRET.sub(r"\1***", rest.rpartition("@")[2]))


def address(url: str) -> str:
    """Return a stream's URL for FFmpeg, with the characters of a password escaped if they were typed as they are.

    An @ after a slash is refused, since it leaves open which host is meant.
    """
    scheme, _, rest = url.strip().partition("://")
    authority, slash, path = rest.partition("/")
    if "@" in path:
        raise InputError("a stream's URL has an @ after a /; write a password's / as %2F, and a path's @ as %40")
    credentials, at, host = authority.rpartition("@")
    if not re.fullmatch(r"([\w.-]+|\[[0-9A-Fa-f:.]+\])(:\d{1,5})?", host):
        raise InputError("a stream's URL has no valid host; it should look like rtsp://USER:PASSWORD@HOST:554/PATH")
    return f"{scheme.lower()}://{quote(credentials, ':%')}{at}{host}{slash}{path}"
