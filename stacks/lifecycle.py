"""Deploying and destroying a stack, without losing a task to either."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from boto3 import Session

from duetime.config.file import Config
from duetime.config.settings import endpoint_key_name
from duetime.errors import DuetimeError, InvalidInput, StackNotFound
from duetime.model.times import HOUR
from duetime.platform.aws import Aws
from duetime.platform.host import Host
from duetime.storage.dynamo import Dynamo
from duetime.storage.store import Store
from duetime.tasks.config_file import FileChanges, apply_file, missing_calendars

from . import tables
from .attachments import Attachment, outside_attachments
from .buckets import Bucket
from .cloudformation import NEVER_CREATED, STUCK, DeployFailed, ResourceChange, Stack
from .config_file import ConfigFile
from .names import Names
from .package import Note, build_zips
from .plain_template import Template, to_yaml
from .regions import check_region
from .rendering import TABLES, keep_warm_throughput, locate_code, pin_names, render

if TYPE_CHECKING:
    from types_boto3_cloudformation.type_defs import StackTypeDef

# CloudFormation throttles easily, and a deploy would rather wait than stop half way.
ATTEMPTS = 10
# AWS says an hour from being switched off.
TTL_STOPS_WITHIN_MS = 2 * HOUR


@dataclass(frozen=True)
class Deployed:
    changes: list[ResourceChange]
    outputs: dict[str, str]
    schedules: dict[str, str]  # Each name was created, updated or removed.
    calendars: dict[str, str]


class Lifecycle:
    def __init__(self, session: Session, stack: str, note: Note) -> None:
        self._aws, self._note, host = Aws(session, attempts=ATTEMPTS), note, Host()
        self.names = Names.find(Aws(session), stack)  # With few attempts, a wrong setup shows at once.
        self._stack = Stack(self._aws, host, stack, note)
        self._dynamo = Dynamo(self._aws, host)
        self._code = Bucket(self._aws, self.names, self.names.code_bucket)

    def deploy(self, file: ConfigFile, *, dry_run: bool) -> Deployed:
        stack, has_data = self._own_stack(), self._has_data()
        status = stack["StackStatus"] if stack else None
        if status in STUCK:
            remedy = STUCK[status].format(stack=self.names.stack)
            raise DeployFailed(f"Nothing was changed: the stack is {status}, and cannot be updated. {remedy}")
        creating = status is None or status in NEVER_CREATED
        adopting = creating and has_data
        if not file.existed and (adopting or not creating):
            raise InvalidInput(
                f"There is no {file.path} here, and default settings would take away the targets and handlers that "
                f"the tasks of {self.names.stack!r} may need. Run this beside its file, or pass --config."
            )
        check_region(file.config, self.names.region, self._stack.knows_type)
        limits = self._aws.client("lambda").get_account_settings()["AccountLimit"]
        template = render(file.config, limits["UnreservedConcurrentExecutions"])
        pin_names(template, self.names, adopting=adopting)
        planned = FileChanges(
            dict.fromkeys(file.config.schedules, "created"), dict.fromkeys(file.config.calendars, "created")
        )
        if has_data:
            self._keep_warm_throughput(template)
            planned = self._apply_file(file.config, dry_run=True)
        elif problems := missing_calendars(file.config.schedules, file.config.calendars):
            raise DeployFailed("\n".join(["Nothing was changed.", *problems]))
        if dry_run and status == "ROLLBACK_COMPLETE":  # CloudFormation makes no change set for such a stack.
            self._note("The first deploy failed. A deploy would remove what is left of it, and start again.")
            added = [ResourceChange("Add", name, r["Type"]) for name, r in template["Resources"].items()]
            return Deployed(self._shown(added), {}, planned.schedules, planned.calendars)
        template_url = self._upload(template, file)
        if not dry_run and file.save():
            self._note(f"Wrote {file.path}.")
        if stack and status == "ROLLBACK_COMPLETE":
            self._note("Removing what is left of the first deploy, which failed...")
            self._stack.delete(stack["StackId"])
        changes = self._change(template_url, creating=creating, adopting=adopting, dry_run=dry_run)
        if dry_run:
            return Deployed(changes, {}, planned.schedules, planned.calendars)
        self._resume_ttl()
        # The next tick would apply them too, and may have done so already.
        applied = self._apply_file(file.config, dry_run=False)
        schedules, calendars = planned.schedules | applied.schedules, planned.calendars | applied.calendars
        return Deployed(changes, self._stack.outputs(), schedules, calendars)

    def count_waiting(self) -> int:
        has_data = self._has_data()
        if self._stack.describe() is None and not has_data and not self._code.exists():
            raise StackNotFound(f"There is no stack {self.names.stack!r} in {self.names.region}, and no data of one.")
        return tables.count_waiting(self._dynamo, self.names.tasks_table) if has_data else 0

    def attachments(self, *, detach: bool) -> list[Attachment]:
        """Those outside the stack that hold its policies. Raises if they stand in the way of a destroy."""
        found = outside_attachments(self._aws, self._stack) if self._own_stack() else []
        if found and not detach:
            raise DuetimeError(
                "Nothing was destroyed. IAM cannot delete the stack's policies while they are attached. Pass --detach, "
                "or detach them wherever you attached them:\n" + "\n".join(f"  {each.command}" for each in found)
            )
        return found

    def destroy(self, *, waiting: int, delete_data: bool, detach: bool = False) -> None:
        client, names = self._dynamo.client, self.names
        attachments, stack = self.attachments(detach=detach), self._own_stack()
        # With nobody reading the stream, TTL would delete each waiting task for good once it was overdue.
        if waiting and not delete_data and not tables.switch_ttl(client, names.tasks_table, on=False):
            raise DuetimeError(
                "Nothing was destroyed. TTL must be off for the waiting tasks to be kept, and DynamoDB allows one "
                "switch an hour. Try again later, or pass --delete-data."
            )
        for attachment in attachments:
            attachment.detach(self._aws)
        if stack:
            # This is done before the stream's reader goes, and again for rows that were armed in the meantime.
            self._outlast_ttl(keeping=waiting > 0 and not delete_data)
            self._stack.delete(stack["StackId"])
            self._outlast_ttl(keeping=waiting > 0 and not delete_data)
        self._code.delete()
        if not self._has_data():
            return
        failures = Bucket(self._aws, names, names.failure_bucket)
        if delete_data or (failures.exists() and not any(failures.objects())):
            failures.delete()
        if delete_data:
            # The tasks table goes last: it is how a second try would know the rest for duetime's.
            tables.delete_table(client, names.runs_table)
            ssm = self._aws.client("ssm")
            with suppress(ssm.exceptions.ParameterNotFound):  # A stack that never had an endpoint has no key.
                ssm.delete_parameter(Name=endpoint_key_name(names.stack))
            tables.delete_table(client, names.tasks_table)

    def _own_stack(self) -> "StackTypeDef | None":
        """Raises if CDK deploys this name. Its live tables would be taken for those that a destroy had left."""
        if stack := self._stack.settled():
            return stack
        with suppress(StackNotFound):
            if owner := Store.open(self.names.stack, self._aws, self._dynamo.host).settings.cdk_stack:
                raise DeployFailed(f"{self.names.stack!r} is a part of the CDK stack {owner!r}. Change it with CDK.")
        return None

    def _apply_file(self, config: Config, *, dry_run: bool) -> FileChanges:
        store = Store(config.settings(self.names.stack, self.names.account), self._aws, self._dynamo.host)
        synced = apply_file(store, config.schedules, config.calendar_entries, dry_run=dry_run)
        if synced.problems:
            outcome = (
                "Nothing was changed."
                if dry_run
                else "The stack was deployed, but not all of its schedules and calendars."
            )
            raise DeployFailed("\n".join([outcome, *synced.problems]))
        return synced

    def _keep_warm_throughput(self, template: Template) -> None:
        present = {
            (logical_id, index): figures
            for logical_id, table in zip(TABLES, (self.names.tasks_table, self.names.runs_table), strict=True)
            for index, figures in tables.warm_throughput(self._dynamo.client, table).items()
        }
        keep_warm_throughput(template, present)

    def _shown(self, changes: list[ResourceChange]) -> list[ResourceChange]:
        self._note("Changes:")
        for change in changes:
            self._note(f"  {change.action:<8} {change.resource:<32} {change.type}")
        return changes

    def _outlast_ttl(self, *, keeping: bool) -> None:
        if keeping:
            tables.postpone_expiry(self._dynamo, self.names.tasks_table, self._dynamo.host.now() + TTL_STOPS_WITHIN_MS)

    def _has_data(self) -> bool:
        return tables.holds_tasks(self._dynamo.client, self.names.tasks_table)

    def _upload(self, template: Template, file: ConfigFile) -> str:
        with TemporaryDirectory() as scratch:
            zips = build_zips(Path(scratch), file.config, file.path.parent, self._note)
            self._note(f"Uploading to s3://{self._code.name}...")
            self._code.ensure()
            keys = {path.name: self._code.store(path.read_bytes(), ".zip") for path in zips}
        locate_code(template, self._code.name, keys)
        return self._code.url(self._code.store(to_yaml(template).encode(), ".yaml"))

    def _change(self, template_url: str, *, creating: bool, adopting: bool, dry_run: bool) -> list[ResourceChange]:
        change_set = self._stack.propose(template_url, creating=creating, adopting=adopting)
        if change_set is None:
            return []
        self._shown(change_set.changes)
        lost = [c.resource for c in change_set.changes if c.resource in TABLES and c.action in ("Replace", "Remove")]
        if dry_run or lost:
            self._stack.discard(change_set)
        else:
            self._stack.execute(change_set)
        if lost:
            raise DeployFailed(
                f"Nothing was changed: this would swap {' and '.join(lost)} for an empty table. Deploy under another "
                "name with --stack, and move the tasks there."
            )
        return change_set.changes

    def _resume_ttl(self) -> None:
        """CloudFormation takes an adopted table as it finds it, and a destroy left its TTL off."""
        for table in (self.names.tasks_table, self.names.runs_table):
            if not tables.switch_ttl(self._dynamo.client, table, on=True):
                self._note(
                    f"Warning: TTL is off on {table}, and DynamoDB allows one switch an hour. Deploy again in an "
                    "hour. Until then `ttl` tasks wait, and the others run as usual."
                )
