"""A real S3 server."""

import json
import shutil
import subprocess
from pathlib import Path

from support import free_port, unavailable, until

_IDENTITY = {
    "name": "lab",
    "credentials": [{"accessKey": "key", "secretKey": "secret"}],
    "actions": ["Admin", "Read", "Write", "List"],
}


class S3Server:
    def __init__(self, folder: Path, address: str = "127.0.0.1", prefix: tuple = ()) -> None:
        """`prefix` is a command that enters the network of that address."""
        if not shutil.which("weed"):
            unavailable("an S3 server (SeaweedFS's `weed` on PATH)")
        (folder / "s3.json").write_text(json.dumps({"identities": [_IDENTITY]}))
        parts = ("master", "volume", "filer", "s3")
        options = {f"{part}.port{kind}": free_port() for part in parts for kind in ("", ".grpc")} | {
            "dir": ".",
            "ip": address,
            "ip.bind": address,
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 256,
            "volume.max": 64,
            "filer.localSocket": "filer.sock",
            "s3.localSocket": "s3.sock",
            "s3.port.iceberg": 0,
            "s3.config": "s3.json",
        }
        self.address, self.port = address, options["s3.port"]
        command = [*prefix, "weed", "-logdir=.", "server", "-s3", *(f"-{key}={it}" for key, it in options.items())]
        self.process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        knock = [*prefix, "bash", "-c", f": </dev/tcp/{address}/{self.port}"]
        try:
            until(lambda: not subprocess.run(knock, capture_output=True).returncode)
        except AssertionError:
            self.close()
            raise

    def settings(self, secret: str = "secret") -> dict[str, str]:
        settings = {
            "ENDPOINT_URL": f"http://{self.address}:{self.port}",
            "DEFAULT_REGION": "us-east-1",
            "EC2_METADATA_DISABLED": "true",
            "ACCESS_KEY_ID": secret and "key",
            "SECRET_ACCESS_KEY": secret,
            "SHARED_CREDENTIALS_FILE": "none",
        }
        return {f"AWS_{name}": value for name, value in settings.items()}

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
