"""Who may send requests, and how many may be in the service at once."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any

from fastapi import Depends, HTTPException
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from rayscreen.service.config import Limits
from rayscreen.service.tokens import ROLES, Caller, Right, Tokens

RETRY_AFTER_S = 1

Reserve = Callable[[int], None]  # takes the bytes that have arrived of a request
Guard = Callable[[Right], Any]  # gives a route's dependency, whose value is a `Caller` with that right


def guard(tokens: Callable[[], Tokens]) -> Guard:
    """Return the guard that checks each request against the tokens of the moment."""

    async def identify(
        sent: Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))],
    ) -> Caller:
        if sent and (caller := tokens().caller(sent.credentials)):
            return caller
        raise HTTPException(401, "send the token as `Authorization: Bearer <token>`", {"WWW-Authenticate": "Bearer"})

    def needs(right: Right) -> Any:
        async def authorised(caller: Annotated[Caller, Depends(identify)]) -> Caller:
            return authorise(caller, right)

        return Depends(authorised)

    return needs


def authorise(caller: Caller, right: Right) -> Caller:
    """Return the caller, or raise a 403 error if it lacks the right."""
    if right not in caller.rights:
        roles = " or ".join(role for role, rights in ROLES.items() if right in rights)
        raise HTTPException(403, f"this needs a token with the role {roles}, and yours has the role {caller.role}")
    return caller


def require_within(most_bytes: int, size: int) -> None:
    """Raise a 413 error if a request's size is over a limit."""
    if size > most_bytes:
        raise HTTPException(413, f"the request is over the limit of {most_bytes:,} bytes")


def unavailable(cause: str) -> HTTPException:
    """Return a 503 error that tells the client when to retry."""
    return HTTPException(503, f"{cause}; try again", {"Retry-After": str(RETRY_AFTER_S)})


class Admission:
    """Admission control, which limits the bytes that requests hold and the number that await an answer.

    An upload counts only the bytes that have arrived, so one that stalls does not block others.
    """

    def __init__(self) -> None:
        self.requests = self.bytes = 0

    @contextmanager
    def upload(self, declared: int, limits: Limits) -> Iterator[Reserve]:
        """Yield a function that reserves room for the bytes received so far, and release that room at the end.

        A request whose `declared` size cannot fit is refused before it is read.
        """
        mine = 0

        def require_room(size: int) -> None:
            require_within(limits.request_bytes, size)
            if self.bytes + size - mine > limits.queued_bytes or self.requests >= limits.queued_requests:
                raise unavailable("the queue is full")

        def reserve(size: int) -> None:
            nonlocal mine
            require_room(size)
            self.bytes, mine = self.bytes + size - mine, size

        try:
            require_room(declared)
            yield reserve
        finally:
            self.bytes -= mine

    @contextmanager
    def place(self, limits: Limits) -> Iterator[None]:
        """Hold a place in the queue for a request that has arrived whole."""
        if self.requests >= limits.queued_requests:
            raise unavailable("the queue is full")
        self.requests += 1
        try:
            yield
        finally:
            self.requests -= 1
