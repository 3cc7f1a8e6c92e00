"""Who may send requests, and how many may be in the service at once."""

import hashlib
import hmac
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from fastapi import HTTPException

from rayscreen.service.config import Limits

RETRY_AFTER_S = 1

Reserve = Callable[[int], None]  # takes the bytes that a request is now known to have


def token_digest(token: str) -> bytes:
    return hashlib.sha256(token.encode()).digest()


def check_token(token: str | None, digest: bytes) -> None:
    if token is None or not hmac.compare_digest(token_digest(token), digest):
        raise HTTPException(401, "send the token as `Authorization: Bearer <token>`", {"WWW-Authenticate": "Bearer"})


def unavailable(cause: str) -> HTTPException:
    return HTTPException(503, f"{cause}; try again", {"Retry-After": str(RETRY_AFTER_S)})


class Admission:
    """It bounds the requests between their first byte and their answer, and with them every queue behind it."""

    def __init__(self) -> None:
        self.requests = self.bytes = 0

    @contextmanager
    def place(self, declared: int, limits: Limits) -> Iterator[Reserve]:
        mine = 0

        def reserve(size: int) -> None:
            nonlocal mine
            if size > limits.request_bytes:
                raise HTTPException(413, f"the request is over the limit of {limits.request_bytes:,} bytes")
            if size > mine:
                if self.bytes + size - mine > limits.queued_bytes:
                    raise unavailable("the queue is full")
                self.bytes, mine = self.bytes + size - mine, size

        self.requests += 1
        try:
            reserve(declared)
            if self.requests > limits.queued_requests:
                raise unavailable("the queue is full")
            yield reserve
        finally:
            self.requests, self.bytes = self.requests - 1, self.bytes - mine
