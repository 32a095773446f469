"""The OpenAPI description, made from the models. `make generated` writes it to docs/openapi.json."""

import json
from importlib.metadata import version
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import JsonSchemaMode, models_json_schema

from duetime.api import problems
from duetime.api.operation import Input, Operation
from duetime.api.operations import OPERATIONS
from duetime.api.problems import Problem

_IN_PATH: dict[str, Any] = {
    "in": "path",
    "required": True,
    "description": "Percent-encoded, slashes too.",
    "schema": {"type": "string", "minLength": 1},
}
_SIGNATURE = {
    "type": "apiKey",
    "in": "header",
    "name": "Authorization",
    "description": "AWS Signature Version 4, for the service `lambda`.",
    "x-amazon-apigateway-authtype": "awsSigv4",
}


def document() -> dict[str, Any]:
    used: list[tuple[type[BaseModel], JsonSchemaMode]] = [(Problem, "serialization")]
    used += [(operation.gives, "serialization") for operation in OPERATIONS]
    used += [(operation.takes, "validation") for operation in OPERATIONS if _has_body(operation)]
    references, schemas = models_json_schema(used, ref_template="#/components/schemas/{model}")
    for schema in schemas["$defs"].values():
        for field in schema.get("properties", {}).values():
            _describe_default(field)
    schema_of = {model: reference for (model, _), reference in references.items()}
    paths: dict[str, dict[str, Any]] = {}
    for operation in OPERATIONS:
        paths.setdefault(operation.path, {})[operation.method.lower()] = _describe(operation, schema_of)
    return {
        "openapi": "3.1.0",
        "info": {"title": "duetime", "version": version("duetime"), "description": "Schedule and control tasks."},
        "security": [{"sigv4": []}],
        "paths": paths,
        "components": {"securitySchemes": {"sigv4": _SIGNATURE}, "schemas": schemas["$defs"]},
    }


def _describe_default(field: dict[str, Any]) -> None:
    """Generators of types take a property that has a `default` to be always present, even in a request."""
    if (default := field.pop("default", None)) is not None and "default" not in field.get("description", ""):
        field["description"] = f"{field.get('description', '')} By default {json.dumps(default)}.".strip()


def _has_body(operation: Operation) -> bool:
    return operation.method != "GET" and operation.takes is not Input


def _describe(operation: Operation, schema_of: dict[Any, Any]) -> dict[str, Any]:
    def content(model: type[BaseModel], media_type: str = "application/json") -> dict[str, Any]:
        return {"content": {media_type: {"schema": schema_of[model]}}}

    responses = {"200": {"description": "Done."} | content(operation.gives)}
    if operation.name == "create":
        responses["200"]["description"] = "The same request was stored before."
        responses["201"] = {"description": "Stored."} | content(operation.gives)
    if operation.method == "PUT":
        responses["201"] = {"description": "Made."} | content(operation.gives)
    responses["default"] = {"description": "Refused or failed."} | content(Problem, problems.MEDIA_TYPE)
    return {
        "operationId": operation.name,
        "summary": operation.summary,
        "parameters": ([{"name": operation.path_field} | _IN_PATH] if operation.path_field else []) + _query(operation),
        **({"requestBody": {"required": True} | content(operation.takes)} if _has_body(operation) else {}),
        "responses": responses,
    }


def _query(operation: Operation) -> list[dict[str, Any]]:
    if operation.method != "GET":
        return []
    properties = operation.takes.model_json_schema(ref_template="#/components/schemas/{model}")["properties"]
    return [{"name": name, "in": "query", "schema": _without_null(schema)} for name, schema in properties.items()]


def _without_null(schema: dict[str, Any]) -> dict[str, Any]:
    """A query has no way to say null."""
    if "anyOf" not in schema:
        return schema
    kept = {key: value for key, value in schema.items() if key != "default"}
    return kept | {"anyOf": [choice for choice in schema["anyOf"] if choice != {"type": "null"}]}
