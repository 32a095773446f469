"""One stack's tables, as the client and the functions both see them."""

from collections.abc import Sequence

from pydantic import ValidationError

from duetime.config.settings import Settings, parameter_name
from duetime.errors import NewerFormat, StackNotFound
from duetime.model.brakes import Brakes
from duetime.platform.aws import Aws
from duetime.platform.host import Host
from duetime.storage.control import ControlStore, brakes_of
from duetime.storage.dynamo import Dynamo
from duetime.storage.encryption import EndpointKey
from duetime.storage.endpoints import EndpointStore
from duetime.storage.index import DueIndex
from duetime.storage.listing import Listing
from duetime.storage.rows import Row, read_row
from duetime.storage.runs import RunStore
from duetime.storage.tasks import TaskStore


class Store:
    def __init__(self, settings: Settings, aws: Aws, host: Host) -> None:
        self.settings, self.aws, self.host = settings, aws, host
        self.dynamo = Dynamo(aws, host)
        self.tasks = TaskStore(self.dynamo, settings)
        self.runs = RunStore(self.dynamo, settings)
        self.control = ControlStore(self.dynamo, self.runs)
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
        ssm = aws.client("ssm")
        try:
            published = ssm.get_parameter(Name=parameter_name(stack))["Parameter"]["Value"]
            return cls(Settings.model_validate_json(published), aws, host)
        except ssm.exceptions.ParameterNotFound:
            raise StackNotFound(
                f"There is no duetime stack {stack!r} in {ssm.meta.region_name}. Check the stack, Region and "
                "profile, or run `duetime deploy`."
            ) from None
        except ValidationError:
            raise NewerFormat(f"This duetime cannot read the settings of the stack {stack!r}. Upgrade it.") from None

    def rows_and_brakes(self, task_ids: Sequence[str]) -> tuple[dict[str, Row], Brakes]:
        """Both come from one consistent read, so that checking the brakes costs no request of its own."""
        *items, brakes = self.dynamo.read([*map(self.tasks.key, task_ids), self.control.brakes_key])
        rows = {task_id: read_row(task_id, item) for task_id, item in zip(task_ids, items, strict=True)}
        return rows, brakes_of(brakes)
