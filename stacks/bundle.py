"""Builds the code of the stack's four functions for Lambda, on any machine and without Docker."""

import ast
import gzip
import json
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

from duetime.config.bundled import SCHEDULES_FILE, SETTINGS_FILE
from duetime.config.file import Config
from duetime.config.holiday_dates import TABLE_FILE, whole_table
from duetime.errors import InvalidInput
from duetime.model.target import KINDS

from .packing import copy_file, install, precompile

PACKAGE = Path(str(files("duetime")))
FUNCTIONS = Path(str(files("duetime.functions")))
REQUIREMENTS = Path(__file__).with_name("requirements.txt")
SERVICES = {
    "dynamodb",
    "dynamodbstreams",
    "s3",
    "sqs",
    "ssm",
    "secretsmanager",
    *(kind.service for kind in KINDS if kind.service),
}


def build_bundle(folder: Path, machine: str = "aarch64", calls: Mapping[str, set[str]] | None = None) -> None:
    """Fill an empty folder with what Lambda would unpack. `machine` is aarch64 or x86_64.

    `calls` has the actions that tasks may call, by service.
    """
    install(REQUIREMENTS, folder, "--no-deps", machine=machine)
    _trim_sdk(folder, calls or {})
    for source in FUNCTIONS.rglob("*"):
        if source.is_file() and "__pycache__" not in source.parts:
            copy_file(source, folder / "duetime" / "functions" / source.relative_to(FUNCTIONS))
    copy_modules(folder, FUNCTIONS.rglob("*.py"))
    precompile(folder, "unchecked-hash")


def add_settings(folder: Path, config: Config) -> None:
    _write_json(folder / "duetime" / "config" / SETTINGS_FILE, config.behaviour())
    schedules = {"version": config.tasks_version, "schedules": config.schedules, "calendars": config.calendar_entries}
    _write_json(folder / "duetime" / "config" / SCHEDULES_FILE, schedules)


def copy_modules(folder: Path, importers: Iterable[Path]) -> None:
    """Copy the modules of duetime that these files import, at any depth. That leaves out the CLI and its tools.

    A table of dates takes the place of the `holidays` library, which is 25 times its size.
    """
    found: set[Path] = set()
    unread = [*importers]
    while unread:
        new = {source for name in _imports(unread.pop()) for source in _sources(name)} - found
        found |= new
        unread += new
    for source in found:
        copy_file(source, folder / "duetime" / source.relative_to(PACKAGE))
    (folder / "duetime" / "config" / TABLE_FILE.name).write_bytes(whole_table())


def _trim_sdk(folder: Path, calls: Mapping[str, set[str]]) -> None:
    """A cold start parses botocore's data, so keep only the services that a function can use, less their prose."""
    shutil.rmtree(folder / "boto3" / "data")
    data = folder / "botocore" / "data"
    if missing := [service for service in calls if not (data / service).is_dir()]:
        raise InvalidInput(f"The functions' botocore does not know {missing[0]} yet. Call it from a handler.")
    whole = SERVICES | {"sts"} if calls else SERVICES
    for service in [*data.iterdir()]:
        if service.is_dir() and service.name not in (*whole, *calls):
            shutil.rmtree(service)
    prefixes = set()
    for packed in [*data.glob("*/*/service-2.json.gz")]:
        model = json.loads(gzip.decompress(packed.read_bytes()), object_hook=_without_prose)
        if (name := packed.parts[-3]) not in whole:
            _keep_only(model, calls[name])
        for parameter in model.get("clientContextParams", {}).values():
            parameter["documentation"] = ""  # botocore requires it here.
        prefixes.add(model["metadata"]["endpointPrefix"])
        _write_json(packed.with_suffix(""), model)
        packed.unlink()
    endpoints = json.loads((data / "endpoints.json").read_bytes())
    for partition in endpoints["partitions"]:
        partition["services"] = {name: entry for name, entry in partition["services"].items() if name in prefixes}
    _write_json(data / "endpoints.json", endpoints)


def _keep_only(model: dict[str, Any], actions: set[str]) -> None:
    """EC2's whole model would take a cold executor a third of a second."""
    model["operations"] = {name: its for name, its in model["operations"].items() if name in actions}
    shapes, kept, unread = model["shapes"], {}, [model["operations"]]
    while unread:
        for name in re.findall(r'"shape": "([^"]+)"', json.dumps(unread.pop())):
            if name not in kept:
                kept[name] = shapes[name]
                unread.append(shapes[name])
    model["shapes"] = kept


def _write_json(path: Path, value: object) -> None:
    path.write_bytes(json.dumps(value, separators=(",", ":")).encode())


def _without_prose(node: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in node.items() if not (key == "documentation" and isinstance(value, str))}


def _imports(source: Path) -> Iterator[str]:
    for node in ast.walk(ast.parse(source.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def _sources(name: str) -> Iterator[Path]:
    """The files that run when this dotted name is imported."""
    top, *parts = name.split(".")
    for depth in range(len(parts) + 1 if top == "duetime" else 0):
        path = PACKAGE.joinpath(*parts[:depth])
        # Names are matched against the listing, since `Scheduler` would find scheduler.py where case is ignored.
        siblings = [*path.parent.glob("*.py"), *path.glob("__init__.py")] if depth else [path / "__init__.py"]
        yield from (file for file in siblings if file.parent == path or file.stem == path.name)
