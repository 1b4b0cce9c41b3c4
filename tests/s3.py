"""A real S3 server on loopback: SeaweedFS, or moto's server where that is missing."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from pyarrow import fs

BUCKET = "trtscope-tests"
ACCESS_KEY, SECRET_KEY = "test-access-key", "test-secret-key"

_INSTALLED_BY_MAKE = Path(__file__).parents[1] / ".tools/seaweedfs/bin"
SEAWEEDFS = shutil.which("weed") or shutil.which("weed", path=_INSTALLED_BY_MAKE)

_PATIENCE_S = 120


@contextmanager
def s3_server(folder):
    """Start a server that holds BUCKET. Yields the environment variables that lead a client to it, and nowhere else."""
    port, *more_ports = _free_ports(8)
    if SEAWEEDFS:
        command = _seaweedfs_command(folder, port, more_ports)
    else:
        command = [sys.executable, "-m", "moto.server", "--host", "127.0.0.1", "--port", str(port)]
    settings = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }
    log = folder / "server.log"
    with log.open("wb") as output:
        # SeaweedFS would wait 15 s before it made a second volume.
        environment = {"PATH": os.defpath, "HOME": str(folder), "WEED_MASTER_VOLUME_GROWTH_COPY_1": "1", **settings}
        server = subprocess.Popen(command, cwd=folder, env=environment, stdout=output, stderr=output)
    try:
        _make_bucket(settings["AWS_ENDPOINT_URL"], server, log)
        yield settings
    finally:
        server.kill()
        server.wait()
        for number in more_ports:
            for leftover in Path("/tmp").glob(f"seaweedfs-*-grpc-{number}.sock"):
                leftover.unlink()


def _free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def _seaweedfs_command(folder, port, more_ports):
    credentials = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
    identity = {"name": "tests", "credentials": credentials, "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [
        "s3.port.grpc",
        *(f"{part}.port{kind}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")),
    ]
    return [
        *(SEAWEEDFS, "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"),
        *("-master.peers=none", "-volume.minFreeSpace=0"),
        *("-s3", f"-s3.port={port}", "-s3.config=s3.json", "-s3.port.iceberg=0"),
        *("-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock"),
        *(f"-{name}={number}" for name, number in zip(names, more_ports, strict=True)),
    ]


def _make_bucket(endpoint, server, log):
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    client = fs.S3FileSystem(
        access_key=ACCESS_KEY,
        secret_key=SECRET_KEY,
        region="us-east-1",
        endpoint_override=endpoint,
        allow_bucket_creation=True,
        retry_strategy=fs.AwsStandardS3RetryStrategy(max_attempts=1),
    )
    deadline = time.monotonic() + _PATIENCE_S
    while server.poll() is None and time.monotonic() < deadline:
        try:
            client.create_dir(BUCKET)
            with client.open_output_stream(f"{BUCKET}/ready") as stream:
                stream.write(b"ready")
        except OSError:
            time.sleep(0.2)
        else:
            return
    raise RuntimeError(f"The S3 server did not start:\n{log.read_text()[-2000:]}")
