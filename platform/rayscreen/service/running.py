"""The service's life under `rayscreen serve`: start, replace, stop."""

import ipaddress
import logging
import os
import socket
import ssl
from dataclasses import dataclass

from rayscreen.config import require
from rayscreen.distributed import cluster
from rayscreen.io import storage
from rayscreen.io.errors import InputError
from rayscreen.service.config import Limits
from rayscreen.service.site import Site

APPLICATION = "rayscreen"

_PRIVATE_SWITCHES = {
    "SERVE_SOCKET_REUSE_PORT_ENABLED": "0",  # or two services would silently share one port's requests
    "RAY_SERVE_LOG_TO_STDERR": "0",
}


@dataclass(frozen=True)
class Address:
    host: str = "127.0.0.1"
    port: int = 8000
    tls_cert: str | None = None
    tls_key: str | None = None

    def __post_init__(self) -> None:
        require(0 < self.port < 2**16, "--port must be 1 to 65535")
        require(bool(self.tls_cert) == bool(self.tls_key), "give both --tls-cert and --tls-key, or neither")

    @property
    def url(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"http{'s' * bool(self.tls_cert)}://{host}:{self.port}"

    @property
    def exposed(self) -> bool:
        """Whether other machines could read its traffic."""
        try:
            return not (self.tls_cert or ipaddress.ip_address(self.host).is_loopback)
        except ValueError:
            return self.host != "localhost"

    def check(self) -> None:
        """Here, since Serve would take minutes to give up."""
        try:
            family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
            socket.create_server((self.host, self.port), family=family).close()
        except OSError as error:
            raise InputError(f"cannot listen on {self.url}: {error.strerror or error}") from None
        if self.tls_cert:
            try:
                ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(self.tls_cert, self.tls_key, password="")
            except OSError as error:
                raise InputError(f"--tls-cert and --tls-key are not a PEM certificate and its key: {error}") from None


def connect(address: Address, limits: Limits | None = None) -> None:
    """To the cluster in RAY_ADDRESS, whose head then has the address, or to a private one with room for the queue."""
    if not os.environ.get("RAY_ADDRESS"):
        address.check()
    os.environ.update(_PRIVATE_SWITCHES)
    cluster.connect(object_bytes=2 * (limits or Limits()).queued_bytes)


def start(site: Site, address: Address) -> None:
    connect(address, site.config.limits)
    from ray import serve

    logging.getLogger("ray.serve").disabled = True
    files = {"ssl_certfile": address.tls_cert, "ssl_keyfile": address.tls_key}
    options = {"host": address.host, "port": address.port} | {k: storage.absolute(v) for k, v in files.items() if v}
    try:
        serve.start(proxy_location="HeadOnly", http_options=options)
    except Exception as error:
        raise InputError(f"cannot serve on {address.url}: {_last_line(error)}") from None
    deploy(site)


def deploy(site: Site) -> None:
    """It returns once all requests go to this site's models. Earlier ones are answered meanwhile."""
    from ray import serve

    from rayscreen.service.graph import build

    try:
        serve.run(build(site), name=APPLICATION)
    except RuntimeError as error:
        raise InputError(f"the service could not start: {_last_line(error)}") from None


def stop() -> None:
    """Requests that have been admitted are answered first."""
    from ray import serve

    serve.delete(APPLICATION)
    if os.environ.get("RAY_ADDRESS") and not serve.status().applications:
        serve.shutdown()


def _last_line(error: Exception) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[-1]
