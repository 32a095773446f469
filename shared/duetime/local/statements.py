"""Parses each PartiQL text once. MiniStack parses every statement of a batch twice, which is half of its work."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

Parameters = list[dict[str, Any]]
Parse = Callable[[str, Parameters], Any]
Build = Callable[[Parameters], Any]

# Only these writes are known to put their parameters into the parse as they are.
_WRITES = ("INSERT", "UPDATE", "DELETE")


def cached(parse: Parse) -> Parse:
    @lru_cache(maxsize=256)
    def builder_for(text: str, kinds: tuple[str, ...]) -> Build | None:
        placeholders: Parameters = [{kind: "0"} for kind in kinds]
        unplaced = {id(placeholder): position for position, placeholder in enumerate(placeholders)}
        build = _builder(parse(text, placeholders), unplaced)
        return None if unplaced else build

    def parse_cached(text: str, parameters: Parameters) -> Any:
        kinds = tuple(kind for parameter in parameters or () for kind in parameter)
        build = builder_for(text, kinds) if text.startswith(_WRITES) and {*kinds} <= {"S", "N"} else None
        return build(parameters) if build else parse(text, parameters)

    return parse_cached


def remembering_last(parse: Parse) -> Parse:
    """A batch checks a statement and then runs it, with the very same list of parameters."""
    last: tuple[str, Parameters, Any] = "", [], None

    def parse_unless_last(text: str, parameters: Parameters) -> Any:
        nonlocal last
        if parameters is not last[1] or text != last[0]:
            last = text, parameters, parse(text, parameters)
        return last[2]

    return parse_unless_last


def _builder(node: Any, unplaced: dict[int, int]) -> Build:
    """A function that copies the node, with real parameters where the placeholders are."""
    if (position := unplaced.pop(id(node), None)) is not None:
        return lambda parameters: parameters[position]
    if isinstance(node, dict):
        members = [(name, _builder(member, unplaced)) for name, member in node.items()]
        return lambda parameters: {name: build(parameters) for name, build in members}
    if isinstance(node, list | tuple) and _holds_a_dict(node):
        builds = [_builder(member, unplaced) for member in node]
        return lambda parameters: type(node)([build(parameters) for build in builds])
    return lambda _: node


def _holds_a_dict(node: Any) -> bool:
    """Every value is a dict. The rest of a parse is names and operators, which MiniStack never changes."""
    return isinstance(node, dict) or (isinstance(node, list | tuple) and any(map(_holds_a_dict, node)))
