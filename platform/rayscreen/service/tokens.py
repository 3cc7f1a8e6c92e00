"""Who holds a token, and what each role may do. Only digests of tokens are stored."""

import hashlib
import hmac
import json
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

from rayscreen.artifacts.migrations import Format
from rayscreen.errors import InputError, require, some
from rayscreen.io import storage
from rayscreen.io.outputs import claim_file

Right = Literal["submit", "review", "supervise"]
Role = Literal["scanner", "operator", "supervisor"]
ROLES: dict[Role, tuple[Right, ...]] = {
    "scanner": ("submit",),
    "operator": ("submit", "review"),
    "supervisor": ("submit", "review", "supervise"),
}
_FORMAT = Format("tokens")
_MAX_NAME = 64


@dataclass(frozen=True)
class Caller:
    """The holder of a token. The service's own token has no name."""

    name: str | None
    role: Role

    @property
    def rights(self) -> tuple[Right, ...]:
        """Return what the caller may do."""
        return ROLES[self.role]


def new_token() -> str:
    """Return a new random bearer token."""
    return secrets.token_hex(24)


def token_digest(token: str) -> str:
    """Return the SHA-256 digest of a token."""
    return hashlib.sha256(token.encode()).hexdigest()


@dataclass(frozen=True)
class Tokens:
    """A site's file of named tokens, and the service's own token. The file is read anew each time it is needed."""

    url: str
    own_digest: str = ""

    def named(self) -> dict[str, Caller] | None:
        """Return the holders of named tokens by their digests, or None if the site has never made one."""
        if not storage.exists(self.url):
            return None
        try:
            stored = _FORMAT.migrate(json.loads(storage.read_bytes(self.url)), self.url)
            callers = {digest: Caller(**caller) for digest, caller in stored["tokens"].items()}
            if all(caller.role in ROLES for caller in callers.values()):
                return callers
        except json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError, AttributeError:
            pass
        raise InputError("is not a file of tokens that `rayscreen add-token` wrote", self.url)

    def caller(self, token: str) -> Caller | None:
        """Return who holds a token, if anyone. The service's own may only submit once there are named ones."""
        digest, named = token_digest(token), self.named()
        if hmac.compare_digest(digest, self.own_digest):
            return Caller(None, "supervisor" if named is None else "scanner")
        return (named or {}).get(digest)

    def add(self, name: str, role: Role) -> str:
        """Make a token for a new name, and return it."""
        require(role in ROLES, f"--role is one of {', '.join(ROLES)}, not {role!r}")
        is_plain = 0 < len(name) <= _MAX_NAME and name.isprintable() and name == name.strip()
        require(is_plain, f"a token's name is 1 to {_MAX_NAME} printable characters, with no space at either end")
        with self._edited() as named:
            is_new = all((caller.name or "").casefold() != name.casefold() for caller in named.values())
            require(is_new, f"{name} has a token already; remove that one first")
            named[token_digest(token := new_token())] = Caller(name, role)
        return token

    def remove(self, name: str) -> None:
        """Revoke a name's token. A running service refuses it from then on."""
        with self._edited() as named:
            digests = {caller.name: digest for digest, caller in named.items()}
            require(name in digests, f"no token is named {name}; the names are {some([*digests], 20) or 'none'}")
            del named[digests[name]]

    @contextmanager
    def _edited(self) -> Iterator[dict[str, Caller]]:
        with claim_file(self.url, lambda _: self.named() is not None):
            yield (named := self.named() or {})
            tokens = {digest: vars(caller) for digest, caller in named.items()}
            stored = {"format_version": _FORMAT.version, "tokens": tokens}
            storage.write(self.url, json.dumps(stored, indent=1).encode(), private=True)
