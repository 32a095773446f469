"""docs/tutorial.md, followed as it is printed. The steps that need AWS are only parsed."""

import os
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import urllib3
from duetime.stacks.rendering import render

from duetime.config.file import load_config
from duetime.platform.endpoint import DEFAULT_PORT
from tests.cli.test_printed_commands import parse
from tests.dev.servers import PATIENCE_SECONDS, Dev

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "tutorial.md").read_text()
DUETIME = [sys.executable, "-m", "duetime"]
# The reader has set no endpoint, so `--local` must find `dev` by its folder.
READERS_ENV = {name: value for name, value in os.environ.items() if name != "AWS_ENDPOINT_URL"}


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)


INSTALL, DEV, SCHEDULE, CONSOLE, RUN_SCRIPT, DEPLOY, DESTROY = blocks("sh")
HANDLER, SCRIPT = blocks("python")
[SETTINGS] = blocks("toml")


def quoted(text):
    """What the page tells its reader to expect, or to name a file."""
    assert f"`{text}`" in PAGE
    return text


def locally(block):
    program, *arguments = shlex.split(block)
    assert program == "duetime" and "--local" in arguments
    return [*DUETIME, *arguments]


def run(command, folder, env):
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    for name, text in {"reminders.py": HANDLER, "orders.py": SCRIPT, "duetime.toml": SETTINGS}.items():
        (folder / quoted(name)).write_text(text)
    return folder


@pytest.fixture(scope="module")
def dev(project):
    assert DEV == "duetime dev\n"
    dev = Dev(project)
    try:
        yield dev.ready()
    finally:
        dev.kill_group()


def test_a_task_fires_and_the_console_finds_it(dev, project):
    assert quoted("delivered hello") in run(locally(SCHEDULE), project, READERS_ENV)
    dev.until(lambda: "delivered hello" in dev.output)

    command = [*locally(CONSOLE), "--no-open"]
    with subprocess.Popen(command, cwd=project, env=READERS_ENV, stdout=subprocess.PIPE, text=True) as console:
        try:
            address, token = re.match(r"ready on (\S+)#token=(\S+)", console.stdout.readline()).groups()
            found = urllib3.request("GET", f"{address}find?q=hello", headers={"Authorization": f"Bearer {token}"})
        finally:
            console.kill()
    assert found.status == 200 and b"delivered" in found.data.lower()


def test_one_reminder_is_cancelled_and_the_other_reaches_the_handler(dev, project):
    line = RUN_SCRIPT.replace("\\\n", "").replace(f"http://127.0.0.1:{DEFAULT_PORT}", dev.url)
    *variables, program, script = shlex.split(line)
    env = os.environ | dict(variable.split("=") for variable in variables)
    assert (program, env["AWS_ENDPOINT_URL"]) == ("python", dev.url)

    assert run([sys.executable, script], project, env) == quoted("cancelled") + "\n"
    assert dev.finished("remind-42").status == "done"
    assert quoted("Order 42 is still unpaid.") in dev.output and "Order 41" not in dev.output
    assert quoted("delivered") in run(locally(f"{DEPLOY.splitlines()[-1]} --local"), project, READERS_ENV)


def test_the_settings_load_and_give_the_handler_its_log_group(project):
    resources = render(load_config(project / "duetime.toml"))["Resources"].values()
    groups = [one["Properties"]["LogGroupName"] for one in resources if one["Type"] == "AWS::Logs::LogGroup"]
    named = quoted("/aws/lambda/duetime-handler-remind")
    assert {"Fn::Sub": named.replace("duetime", "${AWS::StackName}")} in groups


def test_the_extra_exists_and_the_commands_for_aws_parse():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert re.search(r"pip install '\S+\[(\w+)\]'", INSTALL)[1] in extras
    deploy, script, show = DEPLOY.splitlines()
    assert script == "python orders.py"
    for command in deploy, show, DESTROY.strip():
        parse(command)
