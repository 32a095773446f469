"""Runs the scenarios, prints each figure beside its target, and fails if any is missed."""

import argparse
import json
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from benchmarks.isolation import backlog, endpoints, hanging, outage
from benchmarks.isolation.figures import Figure
from duetime.local.shape.limits import Shape


class Scenario(NamedTuple):
    shape: Shape
    run: Callable[[bool], list[Figure]]  # It is told whether to use the smaller sizes.


SCENARIOS = {
    "hanging": Scenario(hanging.SHAPE, partial(hanging.burst, 1)),
    "hanging_50_sites": Scenario(hanging.SHAPE, partial(hanging.burst, 50)),
    "hanging_trickle": Scenario(hanging.SHAPE, hanging.trickle),
    "hanging_trickle_short_notice": Scenario(hanging.SHAPE, partial(hanging.trickle, short_notice=True)),
    "endpoints": Scenario(endpoints.SHAPE, endpoints.run),
    "outage": Scenario(outage.SHAPE, outage.run),
    "backlog": Scenario(backlog.SHAPE, partial(backlog.run, backlog.SHAPE)),
    "backlog_slow_aws": Scenario(backlog.SLOW_SHAPE, partial(backlog.run, backlog.SLOW_SHAPE)),
}


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.isolation", description=__doc__)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--only", action="append", choices=SCENARIOS, help="Run this scenario. It may be repeated.")
    parser.add_argument("--quick", action="store_true", help="Use smaller sizes.")
    options = parser.parse_args(arguments)
    report: dict[str, Any] = {}
    printed_shape = None
    for name in options.only or SCENARIOS:
        shape, run = SCENARIOS[name]
        figures = run(options.quick)
        report[name] = {
            "shape": shape.describe().splitlines(),
            "figures": {figure.name: figure.value for figure in figures},
            "targets": {figure.name: figure.target for figure in figures if figure.target},
            "missed": [figure.name for figure in figures if figure.missed],
        }
        if not options.json:
            if shape != printed_shape:
                print(shape.describe(), end="\n\n")
                printed_shape = shape
            print(f"{name} (simulated)", *figures, "", sep="\n", flush=True)
    if options.json:
        print(json.dumps({"kind": "simulated", "quick": options.quick, "scenarios": report}, indent=2))
    return int(any(result["missed"] for result in report.values()))


if __name__ == "__main__":
    sys.exit(main())
