"""`console`."""

import json
import os
import sys
import threading
import webbrowser
from contextlib import ExitStack
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from duetime.cli.common import Cli, until_interrupted
from duetime.console.server import ConsoleServer
from duetime.console.stack import Stack


def console(
    cli: Cli,
    port: Annotated[int, typer.Option(min=0, max=65535, help="On 127.0.0.1; 0 picks a free one.")] = 0,
    no_open: Annotated[bool, typer.Option("--no-open", help="Print the address, and open no browser.")] = False,
    read_only: Annotated[bool, typer.Option("--read-only", help="Refuse every change, and show no secret.")] = False,
    demo: Annotated[bool, typer.Option("--demo", help="Show a made-up local stack. It needs no account.")] = False,
) -> None:
    server, wait = ConsoleServer(port, read_only=read_only), until_interrupted()
    with ExitStack() as at_exit:
        if demo:
            from duetime.console.demo import STACK, start_demo

            cli.note("Running the demo's last hour in virtual time...")
            dev = start_demo(Path(at_exit.enter_context(TemporaryDirectory(ignore_cleanup_errors=True))))
            at_exit.callback(dev.stop)
            stack = Stack(STACK, lambda: dev.runtime.session, dev.runtime.host)
            stack.place = "demo"
        else:
            stack = Stack(cli.stack, lambda: replace(cli).session, cli.host)
        import_module("duetime.console.charts")  # The first page would otherwise wait for Matplotlib.
        server.start(stack)
        log = sys.stderr if cli.as_json else sys.stdout
        print(f"ready on {server.address()} (stack {stack.name}{', read-only' * read_only})", file=log, flush=True)
        if cli.as_json:
            print(json.dumps({"console": server.address(), "stack": stack.name}), flush=True)
        if not no_open:  # Some browsers do not return until they are closed.
            threading.Thread(target=webbrowser.open, args=(server.address(single_use=True),), daemon=True).start()
        wait()
    os._exit(0)  # A request that hangs must not keep the process alive.
