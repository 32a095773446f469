"""Completes template.yaml with the settings in duetime.toml. It touches neither AWS nor the user's files."""

import math
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

import yaml

from duetime.config import published
from duetime.config.bundled import NAMES_VARIABLE
from duetime.config.file import Config
from duetime.config.holiday_dates import holidays_of
from duetime.config.settings import DEFAULT_STACK
from duetime.errors import InvalidInput
from duetime.model.target import parse_target
from duetime.tasks.schedules import plan_schedules

from .call_role import CALL_ROLE, CALL_ROLE_ARN, call_resources
from .handler_resources import handler_arn, handler_resources
from .monitoring import monitoring_resources
from .names import Names
from .permissions import Statement, allow, delivery_statements, document, in_policies, key_statement, literal
from .plain_template import Template, without_sam

BUNDLE = "bundle.zip"
EXECUTORS = ("PollProcessor", "QueueExecutor", "TtlExecutor")
TABLES = ("TasksTable", "RunsTable")
MAX_QUEUE_CONCURRENCY = 200
# The poller, a tick that overlaps it, and the stream's two readers.
SLOTS_KEPT_FREE = 4
SMALL_ACCOUNT_CONCURRENCY = 100
_TAGGED_BY_LIST = (
    "CloudWatch::Alarm",
    "DynamoDB::Table",
    "Events::Rule",
    "IAM::Role",
    "Lambda::EventSourceMapping",
    "Lambda::Function",
    "Logs::LogGroup",
    "S3::Bucket",
    "SNS::Topic",
    "SQS::Queue",
)


def render(config: Config, account_concurrency: int | None = None) -> Template:
    """With no account to ask, the queue's concurrency stays at a value that is safe in any."""
    template: Template = yaml.safe_load(files("duetime.stacks").joinpath("template.yaml").read_text(encoding="utf-8"))
    resources = template["Resources"]
    if config.notify and not config.allows(parse_target(config.notify)):
        raise InvalidInput("notify names a target that the stack may not call. Add it to allow, or add its handler.")
    plan_schedules(config.schedules, config.settings(DEFAULT_STACK))
    _check_holidays(config)
    _set_functions(template, config, account_concurrency)
    _publish_settings(resources, config)
    _set_capacity(resources, config)
    for name, handler in config.handlers.items():
        resources |= handler_resources(name, handler, resources["PollProcessorRole"])
    _grant_delivery(resources, config)
    if config.allowed_calls:
        _add_call_role(template, config)
    if config.kms_key:
        _use_key(resources, config.kms_key)
    if config.http_api:
        properties = {"TargetFunctionArn": {"Ref": "TaskScheduler"}, "AuthType": "AWS_IAM"}
        resources["TaskSchedulerUrl"] = {"Type": "AWS::Lambda::Url", "Properties": properties}
        url = {"Fn::GetAtt": ["TaskSchedulerUrl", "FunctionUrl"]}
        template["Outputs"]["ApiUrl"] = {"Description": "The HTTP API. Sign requests with SigV4", "Value": url}
    _add_monitoring(template, config)
    template = without_sam(template)
    for resource in template["Resources"].values():
        if resource["Type"] == "AWS::Logs::LogGroup":
            resource["Properties"]["RetentionInDays"] = config.log_retention.days
        if resource["Type"] == "AWS::IAM::Role":
            resource["Properties"] |= _role_properties(config)
        if resource["Type"] == "AWS::IAM::ManagedPolicy" and config.role_path:
            resource["Properties"]["Path"] = config.role_path
    _tag(template["Resources"], config.tags)
    return template


def queue_concurrency(config: Config, account_concurrency: int | None) -> int | None:
    chosen = config.queue_concurrency
    if account_concurrency is None:
        return chosen
    most = max(2, account_concurrency - SLOTS_KEPT_FREE)
    if chosen and chosen > most:
        raise InvalidInput(
            f"queue_concurrency = {chosen} could starve the poller: this account may run {account_concurrency} "
            f"Lambda functions at once. Use {most} or less, or ask AWS to raise the limit."
        )
    return chosen or max(2, min(account_concurrency * 2 // 5, MAX_QUEUE_CONCURRENCY))


def pin_names(template: Template, names: Names, *, adopting: bool) -> None:
    """Spell out the names of the data, without which CloudFormation does not adopt what a destroy kept."""
    for logical_id, field, name in (
        ("TasksTable", "TableName", names.tasks_table),
        ("RunsTable", "TableName", names.runs_table),
        ("FailureBucket", "BucketName", names.failure_bucket),
    ):
        resource = template["Resources"][logical_id]
        resource["Properties"][field] = name
        if adopting:  # Not even the rollback of a failed creation may delete it.
            resource["DeletionPolicy"] = "Retain"


def keep_warm_throughput(template: Template, present: Mapping[tuple[str, str | None], Mapping[str, Any]]) -> None:
    """DynamoDB refuses to lower a figure, and raises them by itself. `present` is by table, and index if any."""
    for logical_id in TABLES:
        table = template["Resources"][logical_id]["Properties"]
        for part in (table, *table.get("GlobalSecondaryIndexes", ())):
            if (wanted := part.get("WarmThroughput")) and (now := present.get((logical_id, part.get("IndexName")))):
                names = ("ReadUnitsPerSecond", "WriteUnitsPerSecond")
                part["WarmThroughput"] = {name: max(wanted.get(name, 0), now.get(name, 0)) for name in names}


def locate_code(template: Template, bucket: str, keys: Mapping[str, str]) -> None:
    """Replace the name of each zip with the place that it is uploaded to."""
    for resource in template["Resources"].values():
        if resource["Type"] == "AWS::Lambda::Function":
            resource["Properties"]["Code"] = {"S3Bucket": bucket, "S3Key": keys[resource["Properties"]["Code"]]}


def with_fields(names: Template, fields: Mapping[str, Any]) -> Template:
    """`names` is an Fn::Sub of a JSON object. The result has these fields too."""
    more = f",{literal(published.compact(fields)[1:])}" if fields else "}"
    return {"Fn::Sub": names["Fn::Sub"][:-1] + more}


def _check_holidays(config: Config) -> None:
    for name, calendar in config.calendars.items():
        try:
            holidays_of(calendar.holidays or ())
        except InvalidInput as error:
            raise InvalidInput(f"calendars.{name}.{error}") from None


def _set_functions(template: Template, config: Config, account_concurrency: int | None) -> None:
    function, resources = template["Globals"]["Function"], template["Resources"]
    of_account: dict[str, Any] = {}
    if concurrency := queue_concurrency(config, account_concurrency):
        resources["QueueMapping"]["Properties"]["ScalingConfig"]["MaximumConcurrency"] = concurrency
        of_account["queue_concurrency"] = concurrency
    if (account_concurrency or 0) < SMALL_ACCOUNT_CONCURRENCY:
        of_account["small_account"] = True
    variables = function["Environment"]["Variables"]
    variables[NAMES_VARIABLE] = with_fields(variables[NAMES_VARIABLE], of_account)
    function["MemorySize"] = config.memory
    function["Timeout"] = math.ceil(config.longest_delivery.total_seconds()) + 60
    resources["DelayQueue"]["Properties"]["VisibilityTimeout"] = 6 * function["Timeout"]
    [poller] = resources["MinuteRule"]["Properties"]["Targets"]
    poller["Input"] = published.compact({"schedules": config.tasks_version})


def _publish_settings(resources: Template, config: Config) -> None:
    if "{{" in published.compact(config.behaviour()):
        raise InvalidInput("A setting holds '{{', which Parameter Store refuses. In an address, write it %7B%7B.")
    main, parts = published.split(config.behaviour())
    parameter = resources["SettingsParameter"]
    parameter["Properties"]["Value"] = with_fields(parameter["Properties"]["Value"], main)
    for name, part in parts.items():
        properties = {
            "Name": {"Fn::Sub": published.part_name("${AWS::StackName}", name)},
            "Type": "String",
            "Value": published.compact(part),
        }
        resources[f"SettingsPart{name}"] = {"Type": parameter["Type"], "Properties": properties}
        parameter["DependsOn"].append(f"SettingsPart{name}")


def _set_capacity(resources: Template, config: Config) -> None:
    warm = config.warm_throughput.model_dump(exclude_unset=True) if config.warm_throughput else {}
    for table in (resources[logical_id]["Properties"] for logical_id in TABLES):
        for part in (table, *table.get("GlobalSecondaryIndexes", ())):
            if warm:
                part["WarmThroughput"] = {f"{kind.title()}UnitsPerSecond": units for kind, units in warm.items()}
            if fixed := config.provisioned:
                table["BillingMode"] = "PROVISIONED"
                part["ProvisionedThroughput"] = {"ReadCapacityUnits": fixed.read, "WriteCapacityUnits": fixed.write}


def _role_properties(config: Config) -> Template:
    boundary: str | Template | None = config.permissions_boundary
    if isinstance(boundary, str) and not boundary.startswith("arn:"):
        boundary = {"Fn::Sub": f"arn:${{AWS::Partition}}:iam::${{AWS::AccountId}}:policy/{boundary}"}
    return {name: value for name, value in (("PermissionsBoundary", boundary), ("Path", config.role_path)) if value}


def _own_statements(resources: Template, function: str) -> list[Statement]:
    statements: list[Statement] = resources[f"{function}Role"]["Properties"]["Policies"][0]["PolicyDocument"][
        "Statement"
    ]
    return statements


def _grant_delivery(resources: Template, config: Config) -> None:
    """What does not fit in a role's own policy goes into managed policies, which the executors share."""
    inline, *further = in_policies(delivery_statements(config, [*map(handler_arn, config.handlers)]))
    shared = {f"DeliveryPolicy{number}": statements for number, statements in enumerate(further, 1)}
    for logical_id, statements in shared.items():
        resources[logical_id] = {
            "Type": "AWS::IAM::ManagedPolicy",
            "Properties": {"PolicyDocument": document(statements)},
        }
    for function in EXECUTORS:
        _own_statements(resources, function).extend(inline)
        resources[f"{function}Role"]["Properties"]["ManagedPolicyArns"] += [{"Ref": name} for name in shared]
    if config.time_handler:
        statement = allow(["lambda:InvokeFunction"], [handler_arn(config.time_handler)])
        _own_statements(resources, "TaskScheduler").append(statement)


def _add_call_role(template: Template, config: Config) -> None:
    template["Resources"].update(call_resources(config, EXECUTORS))
    description = "AWS calls are made under this role. Each role under [aws] must trust it"
    template["Outputs"][CALL_ROLE] = {"Description": description, "Value": CALL_ROLE_ARN}
    names = template["Globals"]["Function"]["Environment"]["Variables"][NAMES_VARIABLE]
    names["Fn::Sub"] = f'{names["Fn::Sub"][:-1]},"call_role":"${{{CALL_ROLE}.Arn}}"}}'


def _use_key(resources: Template, key: str) -> None:
    for table in TABLES:
        resources[table]["Properties"]["SSESpecification"] = {
            "SSEEnabled": True,
            "SSEType": "KMS",
            "KMSMasterKeyId": key,
        }
    for queue in (resources[logical_id]["Properties"] for logical_id in ("DelayQueue", "DeadLetterQueue")):
        del queue["SqsManagedSseEnabled"]
        queue["KmsMasterKeyId"] = key
    encryption = {"ServerSideEncryptionByDefault": {"SSEAlgorithm": "aws:kms", "KMSMasterKeyID": key}}
    resources["FailureBucket"]["Properties"]["BucketEncryption"]["ServerSideEncryptionConfiguration"] = [encryption]
    resources["ClientPolicy"]["Properties"]["PolicyDocument"]["Statement"].append(key_statement(key, "dynamodb"))
    for function in (*EXECUTORS, "TaskScheduler"):
        _own_statements(resources, function).append(key_statement(key, "dynamodb", "sqs", "s3"))


def _add_monitoring(template: Template, config: Config) -> None:
    resources, outputs = template["Resources"], template["Outputs"]
    if config.alarm_topic:
        del resources["AlarmTopic"], resources["AlarmTopicPolicy"]
        outputs["AlarmTopic"]["Value"] = config.alarm_topic
    topic = outputs["AlarmTopic"]["Value"]
    resources |= monitoring_resources(topic)
    outputs["Dashboard"] = {"Description": "The CloudWatch dashboard's name", "Value": {"Ref": "Dashboard"}}
    if config.alarm_email:
        subscription = {"TopicArn": topic, "Protocol": "email", "Endpoint": config.alarm_email}
        resources["AlarmEmail"] = {"Type": "AWS::SNS::Subscription", "Properties": subscription}
    if config.monthly_budget:
        budget = {
            "BudgetType": "COST",
            "TimeUnit": "MONTHLY",
            "BudgetLimit": {"Amount": config.monthly_budget, "Unit": "USD"},
            "CostFilters": {"TagKeyValue": [{"Fn::Sub": "aws:cloudformation:stack-name$${AWS::StackName}"}]},
        }
        warnings = [
            {
                "Notification": {"NotificationType": kind, "ComparisonOperator": "GREATER_THAN", "Threshold": 100},
                "Subscribers": [{"SubscriptionType": "EMAIL", "Address": config.alarm_email}],
            }
            for kind in ("FORECASTED", "ACTUAL")
        ]
        properties = {"Budget": budget, "NotificationsWithSubscribers": warnings}
        resources["Budget"] = {"Type": "AWS::Budgets::Budget", "Properties": properties}


def _tag(resources: Template, tags: dict[str, str]) -> None:
    """Tags go on the resources and not on the stack, so that a packaged template carries them too."""
    if not tags:
        return
    listed = [{"Key": key, "Value": value} for key, value in tags.items()]
    forms = {"SSM::Parameter": tags} | dict.fromkeys(_TAGGED_BY_LIST, listed)
    for resource in resources.values():
        if form := forms.get(resource["Type"].removeprefix("AWS::")):
            resource.setdefault("Properties", {})["Tags"] = form
