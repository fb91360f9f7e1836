"""Object stores on 127.0.0.1, and a proxy that counts, delays or fails their requests."""

import http.client
import json
import os
import random
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer

import fsspec

from tests.support.lakes import script

BUCKET = "bucket"
KEY, SECRET = "dummy-key", "dummy-secret"
NO_LOOKUPS = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_GCE_CHECK": "true",
    "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",
    "NO_PROXY": "127.0.0.1",
}


def free_port():
    """Below the ephemeral range, with room for the port 10000 higher that SeaweedFS also takes."""
    while True:
        port = random.SystemRandom().randrange(10_000, 20_000)
        with suppress(OSError), socket.socket() as low, socket.socket() as high:
            low.bind(("127.0.0.1", port))
            high.bind(("127.0.0.1", port + 10_000))
            return port


def wait_until(attempt, seconds=90):
    deadline = time.monotonic() + seconds
    while True:
        try:
            return attempt()
        except Exception:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.3)


@contextmanager
def _serving(command, port, folder=None):
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, cwd=folder)
    try:
        wait_until(lambda: socket.create_connection(("127.0.0.1", port)).close())
        yield
    finally:
        process.kill()
        process.wait()


def s3_options(port):
    return {"endpoint_url": f"http://127.0.0.1:{port}", "key": KEY, "secret": SECRET}


def gcs_options(port):
    return {"endpoint_url": f"http://127.0.0.1:{port}", "token": "anon", "project": "test"}


def _make_bucket(port):
    fs = fsspec.filesystem("s3", **s3_options(port))
    wait_until(lambda: fs.makedirs(BUCKET, exist_ok=True))
    wait_until(lambda: fs.pipe_file(f"{BUCKET}/ready", b"yes"))


@contextmanager
def moto():
    port = free_port()
    with _serving([sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)], port):
        _make_bucket(port)
        yield port


@contextmanager
def gcs_emulator(folder):
    port = free_port()
    flags = f"start -H 127.0.0.1 --port {port} -M -q --default-bucket {BUCKET}"
    with _serving([script("gcp-storage-emulator"), *flags.split()], port, folder):
        yield port


@contextmanager
def seaweedfs(folder):
    port = free_port()
    identity = {"name": "test", "credentials": [{"accessKey": KEY, "secretKey": SECRET}]}
    (folder / "keys.json").write_text(
        json.dumps({"identities": [identity | {"actions": ["Admin", "Read", "Write", "List"]}]})
    )
    flags = (
        "server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.volumeSizeLimitMB=256 "
        f"-volume.max=32 -master.port={free_port()} -volume.port={free_port()} -filer.port={free_port()} "
        f"-s3 -s3.port={port} -s3.port.iceberg=0 -s3.config=keys.json"
    )
    with _serving([shutil.which("weed"), *flags.split()], port, folder):
        _make_bucket(port)
        yield port


class _Files(SimpleHTTPRequestHandler):
    def send_head(self):
        return self.send_error(403) if "expired" in self.path else super().send_head()

    def log_message(self, *_):
        pass


@contextmanager
def web_server(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Files, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


class _Forwarder(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def forward(self):
        proxy = self.server
        size = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(size)
        if len(body) < size:  # the client was killed
            return
        time.sleep(proxy.latency)
        fails = proxy.dice.random() < proxy.failure_rate
        status, headers, data = 503, [], b"<Error><Code>SlowDown</Code><Message>Slow down</Message></Error>"
        if refusal := proxy.refusal(self.command, self.path):
            fails, (status, code) = True, refusal
            data = f"<Error><Code>{code}</Code><Message>{code}</Message></Error>".encode()
        # Half of the failures come after the store has acted, as a lost reply does.
        elif not fails or proxy.dice.random() < 0.5:
            upstream = http.client.HTTPConnection("127.0.0.1", proxy.upstream)
            upstream.request(self.command, self.path, body, {k: v for k, v in self.headers.items() if k != "Expect"})
            reply = upstream.getresponse()
            answer = reply.status, reply.getheaders(), reply.read()
            upstream.close()
            if not fails:
                status, headers, data = answer
        proxy.requests.append((self.command, self.path, status, len(data)))
        proxy.bodies[self.path] = body[:1000]
        self.send_response_only(status)
        kept = {k.lower(): v for k, v in headers if k.lower() not in ("connection", "transfer-encoding")}
        kept |= proxy.added_headers(self.path)
        if self.command != "HEAD" or fails:
            kept["content-length"] = str(len(data))
        for name, value in kept.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward


class Proxy(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, upstream, failure_rate=0.0, latency=0.0):
        super().__init__(("127.0.0.1", 0), _Forwarder)
        self.upstream, self.failure_rate, self.latency = upstream, failure_rate, latency
        self.port, self.dice = self.server_address[1], random.Random(0)
        self.refusal = lambda method, path: None  # or a status and its code
        self.added_headers = lambda path: {}
        self.requests = []  # method, path, status and bytes returned
        self.bodies = {}  # the start of the last request to each path
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def forbid_lookups():
    os.environ.update(NO_LOOKUPS)
