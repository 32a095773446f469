"""What is made from the models and kept in the repository. `make generated` writes it again."""

import json
import re
from datetime import timedelta
from enum import Enum
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

from duetime.api.openapi import document
from duetime.model.filters import Filters
from duetime.model.options import Time, ZoneName
from duetime.model.preview import PREVIEWED
from duetime.model.request import NOT_UPDATED, Request
from duetime.model.retry import Retry
from duetime.model.scheduler_definition import SchedulerDefinition
from duetime.model.status import Change

ROOT = Path(__file__).parents[1]
KEYWORDS = '''\
"""The keywords of `schedule`, `list`, `update` and `preview`, for type checkers. `make generated` writes this file."""

from collections.abc import Mapping
from typing import Any, TypedDict
from zoneinfo import ZoneInfo

from duetime.model.retry import Retry
from duetime.model.times import Instant, Length
'''
# A field of one of these types accepts more than that type.
ACCEPTED = {
    Any: "Any",
    Time: "Instant",
    ZoneName: "str | ZoneInfo",
    timedelta: "Length",
    Retry: "Retry | Mapping[str, Any] | int",
    SchedulerDefinition: "Mapping[str, Any]",
    dict[str, Any]: "Mapping[str, Any]",
}


def accepted(annotation):
    if known := next((text for kind, text in ACCEPTED.items() if kind == annotation), None):
        return known
    if get_origin(annotation) is Literal:
        return "str"
    if get_origin(annotation) is Annotated or type(None) in get_args(annotation):
        return accepted(get_args(annotation)[0])
    return "str" if issubclass(annotation, Enum) else annotation.__name__


def typed_dict(name, model, without=()):
    hints = get_type_hints(model, include_extras=True)
    fields = [f"    {field}: {accepted(hints[field])} | None\n" for field in model.model_fields if field not in without]
    return f"\n\nclass {name}(TypedDict, total=False):\n{''.join(fields)}"


def with_status_diagram(page):
    moves = [
        f"  {source} --> {change.result}: {change.cause}\n" for change in Change for source in change.sources or ["[*]"]
    ]
    return re.sub(r"(?<=stateDiagram-v2\n)[^`]*", "".join(moves), page)


def files():
    keywords = typed_dict("ScheduleKeywords", Request, ("target", "payload")) + typed_dict("FilterKeywords", Filters)
    keywords += typed_dict("UpdateKeywords", Request, NOT_UPDATED)
    keywords += typed_dict("PreviewKeywords", Request, Request.model_fields.keys() - PREVIEWED)
    design = ROOT / "docs" / "how-it-works.md"
    return {
        ROOT / "shared" / "duetime" / "client" / "keywords.py": KEYWORDS + keywords,
        ROOT / "docs" / "openapi.json": json.dumps(document(), indent=1) + "\n",
        design: with_status_diagram(design.read_text(encoding="utf-8")),
    }


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text, encoding="utf-8")
