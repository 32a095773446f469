"""One thing that the API can do."""

from collections.abc import Callable, Container
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, create_model

from duetime.engine.services import current
from duetime.model.request import Request
from duetime.platform.aws import as_duetime_error
from duetime.storage.store import Store

Fields = dict[str, Any]


class Input(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


def some_options(title: str, doc: str, names: Container[str], base: type[Input] = Input) -> type[Input]:
    """This model only describes a body. The options are checked later, as those of a whole request."""
    fields: dict[str, Any] = {
        name: (Annotated[declared.rebuild_annotation() | None, Field(description=declared.description)], None)
        for name, declared in Request.model_fields.items()
        if name in names
    }
    return create_model(title, __base__=base, __doc__=doc, **fields)


@dataclass(frozen=True)
class Operation:
    name: str
    method: str
    path: str
    summary: str
    takes: type[BaseModel]  # This is the query of a GET, and the body of any other request.
    gives: type[BaseModel]
    run: Callable[[Store, Fields], BaseModel]

    def perform(self, fields: Fields) -> BaseModel:
        with as_duetime_error():
            return self.run(current().store, fields)

    @property
    def path_field(self) -> str | None:
        """The field that the path carries: a task's `id`, or an endpoint's or a calendar's `name`."""
        return self.path.partition("{")[2].partition("}")[0] or None

    def path_with(self, text: str) -> str:
        return self.path.format(id=text, name=text)
