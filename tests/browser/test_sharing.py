"""The server as others reach it: directly, and through the nginx configuration in the docs."""

import http.client
import shutil
import socket
import ssl
import subprocess
import time
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.browser.driver import PAGES, PATIENCE_S, Dashboard, free_port, serve
from tests.cli import EXAMPLE, ROOT

UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "A" * 22 + "==",
}


@pytest.fixture(scope="module")
def port():
    with serve(EXAMPLE, "--allow-host", "perf.example.com") as (url, _):
        yield urlsplit(url).port


def status(connection, path, **headers):
    with closing(connection):
        connection.request("GET", path, headers=headers)
        return connection.getresponse().status


def test_it_listens_on_loopback_and_answers_only_to_its_names(port):
    def direct(path, **headers):
        return status(http.client.HTTPConnection("127.0.0.1", port), path, **headers)

    assert [direct("/", Host=name) for name in ("localhost", "perf.example.com", "other.example")] == [200, 200, 403]
    assert direct("/_stcore/stream", **UPGRADE, Origin="http://other.example") == 403
    with socket.create_server(("127.0.0.2", port)):  # This would fail if it listened on every address.
        pass


def test_open_to_the_network_it_answers_only_to_addresses_and_its_own_name(tmp_path):
    with serve(tmp_path, "--host", "0.0.0.0") as (url, _):
        names = {"192.0.2.7:80": 200, "[2001:db8::7]": 200, socket.gethostname(): 200, "other.example": 403}
        for name, expected in names.items():
            assert status(http.client.HTTPConnection("127.0.0.1", urlsplit(url).port), "/", Host=name) == expected


@pytest.fixture
def proxy_port(port, tmp_path):
    with proxy(free_port(), port, tmp_path) as chosen:
        yield chosen


@contextmanager
def proxy(chosen, port, tmp_path):
    """nginx on the port `chosen`, as the docs configure it."""
    if not shutil.which("nginx"):
        pytest.skip("nginx is not installed.")
    server = (ROOT / "docs/nginx.conf").read_text().replace("/etc/nginx", str(tmp_path))
    server = server.replace("443", f"127.0.0.1:{chosen}").replace(":8501", f":{port}")
    folders = " ".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    head = "daemon off; master_process off; pid nginx.pid; events {}"
    (tmp_path / "nginx.conf").write_text(f"{head} http {{ access_log off; {folders}\n{server} }}")
    (tmp_path / "perf.htpasswd").write_text("team:{PLAIN}test-password\n")
    keys = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout perf.key -out perf.crt"
    subprocess.run(keys.split(), cwd=tmp_path, check=True, capture_output=True)
    with subprocess.Popen(["nginx", "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]) as nginx:
        deadline = time.monotonic() + PATIENCE_S
        while not (tmp_path / "nginx.pid").exists():
            assert nginx.poll() is None and time.monotonic() < deadline
            time.sleep(0.05)
        try:
            yield chosen
        finally:
            nginx.kill()


def test_nothing_is_served_before_sign_in_and_every_page_after_it(browser, proxy_port, tmp_path):
    trusting = ssl.create_default_context(cafile=tmp_path / "perf.crt")
    for path in ("/", "/sql", "/_stcore/health", "/_stcore/stream", "/media/x.csv"):
        assert status(http.client.HTTPSConnection("localhost", proxy_port, context=trusting), path, **UPGRADE) == 401
    login = {"username": "team", "password": "test-password"}
    with browser.new_context(
        http_credentials=login, ignore_https_errors=True, viewport={"width": 1440, "height": 900}
    ) as context:
        tab = Dashboard(context.new_page(), f"https://localhost:{proxy_port}")
        tab.open("Overview")
        for title in PAGES:
            tab.go(title)
            if title not in ("History", "Notes"):
                expect(tab.main.locator("table").first).to_be_attached()
            assert tab.main.locator(".ts-notice.ts-problem").count() == 0


def test_a_start_says_only_the_store_and_the_address(tmp_path):
    log = tmp_path / "log"
    with log.open("w") as stderr, serve(EXAMPLE, stderr=stderr):
        assert [line.split()[0] for line in log.read_text().splitlines()] == ["Store:", "Dashboard:"]
