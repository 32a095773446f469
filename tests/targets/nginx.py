"""nginx on 127.0.0.1, over TLS. It answers some paths itself, and passes the others to a receiver."""

import os
import re
import shutil
import socket
import subprocess
import time

import pytest

CONFIG = """
{user}
daemon off;
master_process off;
pid nginx.pid;
error_log stderr;
events {{}}
http {{
    access_log off;
    {temporary}
    server {{
        listen 127.0.0.1:{port} ssl;
        ssl_certificate {certificate};
        ssl_certificate_key {certificate};
        add_header X-Connection $connection always;
        proxy_http_version 1.1;
        proxy_buffering off;

        location = /ok {{ return 200 "ok"; }}
        location = /refuse {{ return 503 "Down for repairs."; }}
        location = /hang-up {{ return 444; }}
        location = /brief {{ keepalive_timeout 200ms; return 200 "ok"; }}
        location = /last {{ keepalive_requests 1; return 200 "ok"; }}
        location = /small {{ client_max_body_size 1k; proxy_pass {upstream}; }}
        location = /hints {{ {hints} proxy_pass {upstream}; }}
        location / {{ proxy_pass {upstream}; }}
    }}
}}
"""


def find_nginx():
    if program := shutil.which("nginx"):
        return program
    if os.environ.get("REQUIRE_NGINX"):
        pytest.fail("REQUIRE_NGINX is set, and there is no nginx on PATH.")
    pytest.skip("There is no nginx on PATH.")


class Nginx:
    def __init__(self, folder, certificate, upstream_port):
        self._program, self._folder = find_nginx(), folder
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._port = free.getsockname()[1]
        self.url = f"https://127.0.0.1:{self._port}"
        banner = subprocess.run([self._program, "-v"], capture_output=True, text=True).stderr
        # An older nginx takes a 103 for the reply, and the real reply for its body. Unframed, that is the same bytes.
        knows_hints = tuple(map(int, re.search(r"/(\d+)\.(\d+)", banner).groups())) >= (1, 29)
        kinds = ("client_body", "proxy", "fastcgi", "scgi", "uwsgi")
        config = CONFIG.format(
            user="user root root;" if os.geteuid() == 0 else "",  # Its default group may not exist.
            port=self._port,
            certificate=certificate,
            upstream=f"http://127.0.0.1:{upstream_port}",
            hints="early_hints 1;" if knows_hints else "chunked_transfer_encoding off;",
            temporary=" ".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds),
        )
        (folder / "nginx.conf").write_text(config)

    def start(self):
        log = self._folder / "nginx.log"
        command = [self._program, "-p", str(self._folder), "-c", str(self._folder / "nginx.conf"), "-e", "stderr"]
        with log.open("a") as errors:
            self._process = subprocess.Popen(command, stderr=errors)
        deadline = time.monotonic() + 20
        while self._process.poll() is None and time.monotonic() < deadline:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self._port)) == 0:
                    return
            time.sleep(0.02)
        self.kill()
        pytest.fail(f"nginx did not start.\n{log.read_text()}")

    def kill(self):
        self._process.kill()
        self._process.wait()
