"""Checks a live stack, and says how to mend what it finds. It changes nothing."""

from collections.abc import Callable
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING

from duetime.model.canary import LOOK_INTERVAL_MS
from duetime.model.filters import Filters
from duetime.model.target import AWS_CALL
from duetime.model.times import DAY, HOUR, MINUTE, SECOND, to_datetime
from duetime.platform.aws import Aws
from duetime.storage.notes import canary_note
from duetime.storage.queue import waiting_messages
from duetime.storage.store import Store
from duetime.tasks import brakes, calendars, query
from duetime.tasks.overview import waiting_lines
from duetime.tasks.schedules import out_of_step

from . import monitoring, tables
from .buckets import Bucket
from .cloudformation import STUCK, Stack
from .findings import Check, Finding, length, run_check
from .lookups import Presence, look_up_secret, look_up_target
from .names import Names
from .rendering import SMALL_ACCOUNT_CONCURRENCY

if TYPE_CHECKING:
    from types_boto3_cloudformation.type_defs import StackResourceSummaryTypeDef, StackTypeDef

# Two ticks can be two minutes apart, and one more may go missing.
MAX_TICK_SILENCE_MS = 4 * MINUTE
HOLIDAYS_NOTICE_MS = 366 * DAY
MAX_CURSOR_LAG_MS = 10 * MINUTE
COUNT_LIMIT = 100
NAMED_LIMIT = 3
SLOW_TTL_MS = 2 * HOUR


class Doctor:
    def __init__(self, store: Store) -> None:
        self._store, self._aws, self._host, self.settings = store, store.aws, store.host, store.settings
        self._dynamodb, self._table_names = store.dynamo.client, (self.settings.tasks_table, self.settings.runs_table)

    def examine(self) -> list[Check]:
        checks = [self._tables, self._poller, self._brakes, self._destinations, self._failed_tasks, self._schedules]
        checks += [self._calendars]
        if not self.settings.local:  # `duetime dev` has no control plane.
            checks += [self._stack_status, self._ttl, self._backups, self._rule, self._mappings]
            checks += [self._canary, self._concurrency]
            checks += [self._dead_letters, self._failed_batches, self._targets, self._alarms, self._subscribers]
        return [run_check(check) for check in checks]

    def examine_triggers(self) -> list[Check]:
        return [] if self.settings.local else [run_check(self._rule), run_check(self._mappings)]

    def _tables(self) -> Finding:
        for table in self._table_names:
            try:
                status = self._dynamodb.describe_table(TableName=table)["Table"]["TableStatus"]
            except self._dynamodb.exceptions.ResourceNotFoundException:
                return Finding("fail", f"{table} does not exist.", "Restore it from its backup, under the same name.")
            if status not in ("ACTIVE", "UPDATING"):
                return Finding("fail", f"{table} is {status}.", "If it has a KMS key, see that the key is enabled.")
        return Finding("ok", f"{' and '.join(self._table_names)} are active.")

    def _poller(self) -> Finding:
        now, cursor = self._host.now(), self._store.control.read_cursor()
        logs = (
            f"Mend any finding on the rule, then read the log group /aws/lambda/{self.settings.stack}-poll-processor."
        )
        if cursor is None or not cursor.ticked_at:
            if self.settings.local or self._age() < MAX_CURSOR_LAG_MS:
                return Finding("ok", "The stack is new, and the first tick is still to come.")
            return Finding("fail", "The poller has never run.", logs)
        if (silence := now - cursor.ticked_at) > MAX_TICK_SILENCE_MS:
            return Finding("fail", f"The last tick was {length(silence)} ago.", logs)
        if (lag := now - cursor.sweeps[0] * MINUTE) > MAX_CURSOR_LAG_MS:
            remedy = "It is working through a backlog. If the lag grows, raise queue_concurrency or the capacity."
            return Finding("warn", f"The cursor is {length(lag)} behind.", remedy)
        return Finding("ok", f"The last tick was {length(silence)} ago, and the cursor is current.")

    def _brakes(self) -> Finding:
        if applied := brakes.applied(self._store):
            held = ", ".join(f"{pattern} (since {since:%Y-%m-%d %H:%M}Z)" for pattern, since in applied.items())
            return Finding(
                "warn", f"Deliveries are held for {held}.", "When it is safe: duetime resume --target PATTERN"
            )
        return Finding("ok", "None is on.")

    def _destinations(self) -> Finding:
        if lines := waiting_lines(self._store, only_closed=True):
            named = ", ".join(f"{line.name} ({line.gate}, {line.waiting:,} waiting)" for line in lines[:NAMED_LIMIT])
            more = f" and {len(lines) - NAMED_LIMIT:,} more" if len(lines) > NAMED_LIMIT else ""
            remedy = "See the errors with `duetime status`. The tasks follow within minutes of a recovery."
            return Finding("warn", f"Tasks wait for {named}{more}.", remedy)
        return Finding("ok", "None is failing.")

    def _failed_tasks(self) -> Finding:
        if count := len([*islice(query.find(self._store, Filters(status="failed")), COUNT_LIMIT)]):
            remedy = "See why with `duetime list --status failed`, and send them again with `duetime retry --all`."
            return Finding("warn", f"{_counted(count)} failed.", remedy)
        return Finding("ok", "None.")

    def _schedules(self) -> Finding:
        if found := out_of_step(self._store):
            remedy = (
                "`duetime deploy` restores a cancelled one that has no max_runs, and names any conflict. "
                "To stop one, use `duetime pause ID` or remove it from duetime.toml."
            )
            return Finding("warn", f"Not running: {', '.join(f'{n} ({why})' for n, why in found.items())}.", remedy)
        return Finding("ok", "None of the file's is cancelled or displaced.")

    def _calendars(self) -> Finding:
        soon = to_datetime(self._host.now() + HOLIDAYS_NOTICE_MS).date()
        ending = [c for c in calendars.find(self._store) if c.holidays_until and c.holidays_until < soon]
        if ending:
            names = ", ".join(f"{calendar.name} ({calendar.holidays_until})" for calendar in ending)
            remedy = "Upgrade the holidays package, then put each again or deploy. After that date, its tasks fail."
            return Finding("warn", f"The known holidays end within a year: {names:.500}.", remedy)
        return Finding("ok", "No calendar's holidays end within a year.")

    def _canary(self) -> Finding:
        now, canary = self._host.now(), canary_note(self._store).read()
        last = "The catch-all has yet to be seen working."
        if canary.worked_at:
            last = f"The catch-all last worked {length(now - canary.worked_at)} ago, {length(canary.took_ms)} late."
        if canary.lost_at:
            remedy = (
                "Mend any finding on the mappings, then read the log group "
                f"/aws/lambda/{self.settings.stack}-ttl-executor. Meanwhile the audit restores tasks, hours late."
            )
            return Finding("fail", f"TTL deleted the canary, and nothing restored it. {last}", remedy)
        if canary.due and now - canary.looked_at > 3 * LOOK_INTERVAL_MS:
            remedy = f"Read the log group /aws/lambda/{self.settings.stack}-poll-processor."
            return Finding("warn", f"The poller has not looked for {length(now - canary.looked_at)}. {last}", remedy)
        if canary.due and now - canary.due > SLOW_TTL_MS:
            detail = f"TTL has left the canary for {length(now - canary.due)}, and `ttl` tasks are as late. {last}"
            remedy = "Mend any finding on TTL. If it is on, it is slow, which AWS permits."
            return Finding("fail" if canary.undeleted(now) else "warn", detail, remedy)
        return Finding("ok", last)

    def _stack_status(self) -> Finding:
        status = self._description["StackStatus"]
        if status in STUCK:
            return Finding("fail", f"The last change ended as {status}.", STUCK[status].format(stack=self._stack.name))
        if "FAILED" in status or "ROLLBACK" in status:
            remedy = "The stack's events in the CloudFormation console give the cause. Mend it, and deploy again."
            return Finding("fail" if "FAILED" in status else "warn", f"The last change ended as {status}.", remedy)
        return Finding("ok", f"{status}.")

    def _ttl(self) -> Finding:
        if off := [table for table in self._table_names if not tables.ttl_is_on(self._dynamodb, table)]:
            return Finding("fail", f"TTL is off on {' and '.join(off)}.", "Run `duetime deploy`, which turns it on.")
        return Finding("ok", "TTL is on for both tables.")

    def _backups(self) -> Finding:
        for table in self._table_names:
            backups = self._dynamodb.describe_continuous_backups(TableName=table)["ContinuousBackupsDescription"]
            if backups["PointInTimeRecoveryDescription"]["PointInTimeRecoveryStatus"] != "ENABLED":
                remedy = (
                    f"aws dynamodb update-continuous-backups --table-name {table} "
                    "--point-in-time-recovery-specification PointInTimeRecoveryEnabled=true"
                )
                return Finding("warn", f"{table} has no point-in-time recovery.", remedy)
        return Finding("ok", "Both tables have point-in-time recovery.")

    def _rule(self) -> Finding:
        events, rule = self._aws.client("events"), self._physical_id("MinuteRule")
        if events.describe_rule(Name=rule)["State"] == "DISABLED":
            return Finding("fail", "The minute rule is disabled.", f"aws events enable-rule --name {rule}")
        return Finding("ok", "The minute rule is enabled.")

    def _mappings(self) -> Finding:
        for name in ("DeletionsMapping", "WritesMapping", "QueueMapping"):
            mapping = self._aws.client("lambda").get_event_source_mapping(UUID=self._physical_id(name))
            if mapping["State"] not in ("Enabled", "Enabling", "Updating"):
                remedy = f"aws lambda update-event-source-mapping --uuid {mapping['UUID']} --enabled"
                return Finding("fail", f"{name} is {mapping['State'].lower()}.", remedy)
            if (result := mapping.get("LastProcessingResult", "")).startswith("PROBLEM"):
                function = mapping["FunctionArn"].rpartition(":")[2]
                return Finding("fail", f"{name} reports {result}", f"Read the log group /aws/lambda/{function}.")
        return Finding("ok", "Both stream readers and the queue's are enabled.")

    def _concurrency(self) -> Finding:
        limit = self._aws.client("lambda").get_account_settings()["AccountLimit"]["UnreservedConcurrentExecutions"]
        detail = f"The account may run {limit:,} functions at once."
        if limit < SMALL_ACCOUNT_CONCURRENCY:
            remedy = "Ask for more of Lambda's 'Concurrent executions' in Service Quotas, then deploy again."
            return Finding("warn", f"{detail} A burst of tasks will run late.", remedy)
        return Finding("ok", detail)

    def _dead_letters(self) -> Finding:
        if count := waiting_messages(self._aws, url := self._physical_id("DeadLetterQueue")):
            remedy = (
                f"The poller runs their tasks. Find the cause in /aws/lambda/{self.settings.stack}-queue-executor, "
                f"then: aws sqs purge-queue --queue-url {url}"
            )
            return Finding("warn", f"{count:,} of the delay queue's messages failed five times.", remedy)
        return Finding("ok", "None.")

    def _failed_batches(self) -> Finding:
        names = Names.find(self._aws, self.settings.stack)
        if count := len([*islice(Bucket(self._aws, names, names.failure_bucket).objects(), COUNT_LIMIT)]):
            detail = f"{_counted(count)} in s3://{names.failure_bucket}. Their tasks are not running."
            return Finding("fail", detail, "duetime recover")
        return Finding("ok", "None.")

    def _targets(self) -> Finding:
        settings = self.settings
        named: dict[str, Callable[[Aws, str], Presence]]
        named = dict.fromkeys(filter(None, [*settings.allow, settings.dead_letter_queue]), look_up_target)
        named |= dict.fromkeys(settings.secret_references(), look_up_secret)
        found = dict(zip(named, self._host.gather(lambda name: named[name](self._aws, name), [*named]), strict=True))
        if missing := [name for name in found if found[name] is Presence.MISSING]:
            return Finding("fail", f"Not found: {', '.join(missing)}", "Create each, or correct it in duetime.toml.")
        if hidden := [name for name in found if found[name] is Presence.HIDDEN]:
            remedy = "For one in another account, see that its policy admits this stack's executor roles."
            return Finding("warn", f"These credentials may not look at: {', '.join(hidden)}", remedy)
        calls = [pattern for pattern in settings.allow if pattern.startswith(AWS_CALL.prefixes)]
        if calls and not (settings.granted_services or settings.call_roles):
            remedy = "Add policy under [aws] in duetime.toml, and deploy."
            return Finding("warn", f"The role for calls has no grant, so {calls[0]} would be denied.", remedy)
        present = sum(presence is Presence.PRESENT for presence in found.values())
        return Finding("ok", f"{present} found. Patterns and addresses are not looked up.")

    def _alarms(self) -> Finding:
        own = {alarm.logical_id for alarm in monitoring.alarms()}  # A CDK stack may have others.
        names = [r["PhysicalResourceId"] for r in self._resources if r["LogicalResourceId"] in own]
        pages = self._aws.client("cloudwatch").get_paginator("describe_alarms").paginate(AlarmNames=names)
        alarms = {alarm["AlarmName"]: alarm for page in pages for alarm in page["MetricAlarms"]}
        if mute := [name for name in names if not alarms.get(name, {}).get("ActionsEnabled")]:
            remedy = f"aws cloudwatch enable-alarm-actions --alarm-names {' '.join(mute)}"
            return Finding("warn", f"Muted or deleted: {', '.join(mute)}", remedy)
        # An alarm that has never had data has sent no message either.
        sounding = ("ALARM", "INSUFFICIENT_DATA") if self._age() > MAX_CURSOR_LAG_MS else ("ALARM",)
        if ringing := [alarm for alarm in alarms.values() if alarm["StateValue"] in sounding]:
            remedy = " ".join(alarm.get("AlarmDescription", "") for alarm in ringing)
            return Finding("warn", f"In alarm: {', '.join(alarm['AlarmName'] for alarm in ringing)}", remedy)
        return Finding("ok", f"All {len(names)} are quiet.")

    def _subscribers(self) -> Finding:
        topic = self._stack.outputs()["AlarmTopic"]
        pages = self._aws.client("sns").get_paginator("list_subscriptions_by_topic").paginate(TopicArn=topic)
        subscriptions = [entry["SubscriptionArn"] for page in pages for entry in page["Subscriptions"]]
        if confirmed := sum(arn.startswith("arn:") for arn in subscriptions):
            return Finding("ok", f"Alarms reach {confirmed} confirmed.")
        remedy = "Follow the link in AWS's email." if subscriptions else "Set alarm_email in duetime.toml, and deploy."
        return Finding("warn", f"Alarms reach nobody: {topic} has no confirmed subscription.", remedy)

    @cached_property
    def _stack(self) -> Stack:
        return Stack(self._aws, self._host, self.settings.cdk_stack or self.settings.stack, note=lambda text: None)

    @cached_property
    def _description(self) -> "StackTypeDef":
        return self._aws.client("cloudformation").describe_stacks(StackName=self._stack.name)["Stacks"][0]

    @cached_property
    def _resources(self) -> "list[StackResourceSummaryTypeDef]":
        return self._stack.resources()

    def _age(self) -> float:
        return self._host.now() - self._description["CreationTime"].timestamp() * SECOND

    def _physical_id(self, logical_id: str) -> str:
        return next(r["PhysicalResourceId"] for r in self._resources if r["LogicalResourceId"] == logical_id)


def _counted(count: int) -> str:
    return f"{count} or more" if count == COUNT_LIMIT else str(count)
