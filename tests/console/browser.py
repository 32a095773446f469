"""Chromium, and duetime as its wheel installs it. `make test` skips what needs a browser, and .ci/run does not."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from benchmarks.console import CHROMIUM_FLAGS
from tests.dev.servers import PATIENCE_SECONDS

ROOT = Path(__file__).parents[2]
SOURCES = ("pyproject.toml", "README.md", "LICENSE", "shared", "functions", "stacks")


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium")):
        if os.environ.get("REQUIRE_BROWSER"):
            pytest.fail("REQUIRE_BROWSER is set, and there is no chromium on PATH.")
        pytest.skip("There is no chromium on PATH.")
    expect.set_options(timeout=20_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=CHROMIUM_FLAGS)


@pytest.fixture(scope="module")
def wheel_env(browser, tmp_path_factory):
    """With this environment, Python takes duetime from the wheel and not from the clone."""
    folder = tmp_path_factory.mktemp("wheel")
    for name in SOURCES:  # A build leaves files beside its sources.
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__", "*.egg-info"))
        else:
            shutil.copy(ROOT / name, folder)
    built = subprocess.run([sys.executable, "-m", "pip", "wheel", "--no-deps", "."], cwd=folder, capture_output=True)
    assert built.returncode == 0, built.stderr
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "installed")
    env = {"PYTHONPATH": str(folder / "installed")}
    where = [sys.executable, "-c", "import duetime.console; print(duetime.console.__file__)"]
    assert subprocess.check_output(where, env=os.environ | env, text=True).startswith(env["PYTHONPATH"])
    return env


@pytest.fixture
def new_page(browser):
    """Opens an address in a browser profile of its own. Its log must stay empty, and its requests on that origin."""
    contexts, complaints = [], []

    def open_at(address, **options):
        origin = re.match(r"http://[^/]+", address)[0]
        contexts.append(context := browser.new_context(base_url=origin, **options))
        context.on("console", lambda message: complaints.append(message.text))
        context.on("weberror", lambda error: complaints.append(str(error.error)))
        context.on("request", lambda request: request.url.startswith(f"{origin}/") or complaints.append(request.url))
        page = context.new_page()
        page.goto(address)
        page.wait_for_selector("h1")
        return page

    yield open_at
    for context in contexts:
        context.close()
    assert complaints == []


class Served:
    """`duetime console` as a process. In place of a browser, it starts a program that prints the address."""

    def __init__(self, folder, env, *arguments):
        self._log = folder / "console.log"
        with self._log.open("w") as log:
            command = [sys.executable, "-m", "duetime", "console", *arguments]
            env = os.environ | env | {"TMPDIR": str(folder), "BROWSER": "echo opened %s"}
            self._process = subprocess.Popen(command, cwd=folder, env=env, stdout=log, stderr=log)

    @property
    def output(self):
        return self._log.read_text()

    @property
    def address(self):
        return self.printed(r"^ready on (\S+) ")

    def printed(self, pattern):
        deadline = time.monotonic() + 2 * PATIENCE_SECONDS
        while not (found := re.search(pattern, self.output, re.MULTILINE)):
            assert self._process.poll() is None and time.monotonic() < deadline, self.output
            time.sleep(0.05)
        return found[1]

    def stop(self, number=signal.SIGTERM):
        self._process.send_signal(number)
        return self._process.wait(PATIENCE_SECONDS)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop(signal.SIGKILL)
