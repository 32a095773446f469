"""One stack's tables, as the client and the functions both see them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from duetime.config.settings import Settings
from duetime.errors import NewerFormat, StackNotFound
from duetime.model.brakes import Brakes
from duetime.platform.aws import Aws
from duetime.platform.host import Host
from duetime.storage.calendars import CalendarStore
from duetime.storage.control import ControlStore, brakes_of
from duetime.storage.dynamo import Dynamo
from duetime.storage.encryption import EndpointKey
from duetime.storage.endpoints import EndpointStore
from duetime.storage.groups import GroupStore
from duetime.storage.hand_off import HandOffStore
from duetime.storage.index import DueIndex
from duetime.storage.listing import Listing
from duetime.storage.rows import Row, read_row
from duetime.storage.runs import RunStore
from duetime.storage.tasks import TaskStore


class Store:
    def __init__(self, settings: Settings, aws: Aws, host: Host) -> None:
        self.settings, self.aws, self.host = settings, aws, host
        self.dynamo = Dynamo(aws, host)
        self.runs = RunStore(self.dynamo, settings)
        self.tasks = TaskStore(self.dynamo, self.runs, settings)
        self.control = ControlStore(self.dynamo, self.runs)
        self.calendars = CalendarStore(self.dynamo, self.runs, self.control)
        self.groups = GroupStore(self.dynamo, self.runs)
        self.hand_off = HandOffStore(self.dynamo, self.runs)
        self.endpoints = EndpointStore(self.dynamo, self.runs)
        self.endpoint_key = EndpointKey(settings, aws, host)
        self.index = DueIndex(self.dynamo, settings)
        self.listing = Listing(self.dynamo, self.tasks, settings)

    @property
    def shards(self) -> int:
        """Rows may be filed under this many. It is up to date once the cursor has been read."""
        return max(self.control.shards_in_use, self.settings.shards)

    @classmethod
    def open(cls, stack: str, aws: Aws, host: Host) -> "Store":
        """Find a stack by the settings that it publishes in Parameter Store."""
        from duetime.config.published import read_published  # Only clients need it.

        ssm = aws.client("ssm")
        try:
            published = read_published(stack, lambda name: ssm.get_parameter(Name=name)["Parameter"]["Value"])
            return cls(Settings.model_validate(published), aws, host)
        except ssm.exceptions.ParameterNotFound:
            raise StackNotFound(
                f"There is no duetime stack {stack!r} in {ssm.meta.region_name}. Check the stack, Region and "
                "profile, or run `duetime deploy`."
            ) from None
        except ValueError:
            raise NewerFormat(f"This duetime cannot read the settings of the stack {stack!r}. Upgrade it.") from None

    def rows_and_brakes(self, task_ids: Sequence[str], in_stream: Mapping[str, Row]) -> tuple[dict[str, Row], Brakes]:
        """Both come from one consistent read, so that checking the brakes costs no request of its own.

        A row of `in_stream` stands in for a missing one, unless its deletion has been handled already.
        """
        deleted = [in_stream[task_id] for task_id in task_ids if task_id in in_stream]
        mark_keys = [self.runs.deletion_mark(row.id, row.deleted_at) for row in deleted]
        control, *items = self.dynamo.read([self.control.brakes_key, *map(self.tasks.key, task_ids), *mark_keys])
        rows = {task_id: read_row(task_id, item) for task_id, item in zip(task_ids, items, strict=False)}
        marks = zip(deleted, items[len(task_ids) :], strict=True)
        rows |= {row.id: row for row, mark in marks if not (mark or rows[row.id].item)}
        brakes = brakes_of(control)
        return {row.id: row for row in self.with_calendars([*rows.values()], brakes.calendars_version)}, brakes

    def with_calendars(self, rows: Sequence[Row], version: str | None = None) -> Sequence[Row]:
        """The rows, each task with its calendar. Those that this process lacks are read together."""
        if not self.calendars.look_up((row.state.options.calendar for row in rows if row.state), version):
            return rows
        return [replace(row, state=row.state and self.calendars.given_to(row.state, version)) for row in rows]
