"""Completes template.yaml with the settings in duetime.toml. It touches neither AWS nor the user's files."""

import json
import math
import re
from collections.abc import Mapping
from copy import deepcopy
from importlib.resources import files
from typing import Any

import yaml

from duetime.config.file import Config, HandlerConfig
from duetime.config.settings import for_clients
from duetime.errors import InvalidInput
from duetime.model.digest import digest
from duetime.model.target import parse_target

from .monitoring import monitoring_resources
from .names import Names
from .permissions import Statement, allow, delivery_statements, document, key_statement, literal

Template = dict[str, Any]

BUNDLE = "bundle.zip"
HANDLER_MODULE = "duetime_handler"
HANDLER_VARIABLE = "DUETIME_HANDLER"
EXECUTORS = ("PollProcessor", "QueueExecutor", "TtlExecutor")
TABLES = ("TasksTable", "RunsTable")
# A function's variables have 4,096 bytes together. The rest is kept for names that only CloudFormation knows.
MAX_SETTINGS_BYTES = 3_650
MAX_QUEUE_CONCURRENCY = 200
# The poller, a tick that overlaps it, and the stream's two readers.
SLOTS_KEPT_FREE = 4
_TAGGED_BY_LIST = (
    "CloudWatch::Alarm",
    "DynamoDB::Table",
    "Events::Rule",
    "IAM::Role",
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
    if concurrency := queue_concurrency(config, account_concurrency):
        resources["QueueMapping"]["Properties"]["ScalingConfig"]["MaximumConcurrency"] = concurrency
        config = config.model_copy(update={"queue_concurrency": concurrency})
    _set_settings(template, config)
    _set_capacity(resources, config)
    for name, handler in config.handlers.items():
        _add_handler(resources, name, handler)
    _grant_delivery(resources, config)
    if config.kms_key:
        _use_key(resources, config.kms_key)
    if config.http_api:
        resources["TaskScheduler"]["Properties"]["FunctionUrlConfig"] = {"AuthType": "AWS_IAM"}
        url = {"Fn::GetAtt": ["TaskSchedulerUrl", "FunctionUrl"]}
        template["Outputs"]["ApiUrl"] = {"Description": "The HTTP API. Sign requests with SigV4", "Value": url}
    _add_monitoring(template, config)
    for resource in resources.values():
        if resource["Type"] == "AWS::Logs::LogGroup":
            resource["Properties"]["RetentionInDays"] = config.log_retention.days
    _tag(resources, config.tags)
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


def locate_code(template: Template, bucket: str, keys: Mapping[str, str]) -> None:
    """Replace the name of each zip with the place that it was uploaded to."""
    for properties in (resource.get("Properties", {}) for resource in template["Resources"].values()):
        if "CodeUri" in properties:
            properties["CodeUri"] = f"s3://{bucket}/{keys[properties['CodeUri']]}"
        if "Code" in properties:
            properties["Code"] = {"S3Bucket": bucket, "S3Key": keys[properties["Code"]]}


def to_yaml(template: Template) -> str:
    """Going through JSON copies shared values, because CloudFormation refuses YAML aliases."""
    return yaml.safe_dump(json.loads(json.dumps(template)), sort_keys=False, width=120)


def handler_zip(name: str) -> str:
    return f"handler-{name}.zip"


def _set_settings(template: Template, config: Config) -> None:
    chosen = json.dumps(config.behaviour(), separators=(",", ":"))
    if len(chosen) > MAX_SETTINGS_BYTES:
        raise InvalidInput(
            f"The settings that the functions read take {len(chosen):,} bytes, and Lambda has room for "
            f"{MAX_SETTINGS_BYTES:,}. Shorten allow and targets by using * in patterns."
        )
    if "{{" in chosen:
        raise InvalidInput("A setting holds '{{', which Parameter Store refuses. In an address, write it %7B%7B.")
    function, resources = template["Globals"]["Function"], template["Resources"]
    parameter = resources["SettingsParameter"]["Properties"]
    names = parameter["Value"]["Fn::Sub"]

    def with_names(behaviour: str) -> dict[str, str]:
        return {"Fn::Sub": names if behaviour == "{}" else f"{names[:-1]},{literal(behaviour[1:])}"}

    parameter["Value"] = with_names(json.dumps(for_clients(config.behaviour()), separators=(",", ":")))
    function["Environment"]["Variables"]["DUETIME_SETTINGS"] = with_names(chosen)
    function["MemorySize"] = config.memory
    function["Timeout"] = math.ceil(config.longest_delivery.total_seconds()) + 60
    resources["DelayQueue"]["Properties"]["VisibilityTimeout"] = 6 * function["Timeout"]


def _set_capacity(resources: Template, config: Config) -> None:
    for table in (resources[logical_id]["Properties"] for logical_id in TABLES):
        for part in (table, *table.get("GlobalSecondaryIndexes", ())):
            if warm := config.warm_throughput:
                part["WarmThroughput"] = {"ReadUnitsPerSecond": warm.read, "WriteUnitsPerSecond": warm.write}
            if fixed := config.provisioned:
                table["BillingMode"] = "PROVISIONED"
                part["ProvisionedThroughput"] = {"ReadCapacityUnits": fixed.read, "WriteCapacityUnits": fixed.write}


def _handler_id(name: str) -> str:
    """Logical ids are alphanumeric, so the digest keeps `a-b` apart from `a_b`."""
    return f"Handler{re.sub('[-_]', '', name.title())}{digest(name, size=3)}"


def _handler_arn(name: str) -> Template:
    return {"Fn::GetAtt": [_handler_id(name), "Arn"]}


def _add_handler(resources: Template, name: str, handler: HandlerConfig) -> None:
    """It is a plain Lambda function, because a SAM one would inherit the stack's settings from Globals."""
    logical_id, function_name = _handler_id(name), f"${{AWS::StackName}}-handler-{name}"
    log_group = {"Fn::Sub": f"/aws/lambda/{function_name}"}
    resources[f"{logical_id}Logs"] = {"Type": "AWS::Logs::LogGroup", "Properties": {"LogGroupName": log_group}}
    logs = allow(["logs:CreateLogStream", "logs:PutLogEvents"], [{"Fn::GetAtt": [f"{logical_id}Logs", "Arn"]}])
    statements = [logs, *(allow(grant.actions, grant.resources) for grant in handler.policy)]
    role = resources[f"{logical_id}Role"] = deepcopy(resources["PollProcessorRole"])
    role["Properties"]["Policies"][0]["PolicyDocument"] = document(statements)
    role["Properties"]["ManagedPolicyArns"] = handler.managed_policies
    variables = {"DUETIME_STACK": {"Ref": "AWS::StackName"}, HANDLER_VARIABLE: handler.function}
    resources[logical_id] = {
        "Type": "AWS::Lambda::Function",
        "Properties": {
            "FunctionName": {"Fn::Sub": function_name},
            "Runtime": "python3.13",
            "Architectures": ["arm64"],
            "Code": handler_zip(name),
            "Handler": f"{HANDLER_MODULE}.handler",
            "Role": {"Fn::GetAtt": [f"{logical_id}Role", "Arn"]},
            "LoggingConfig": {"LogGroup": {"Ref": f"{logical_id}Logs"}},
            "MemorySize": handler.memory,
            "Timeout": math.ceil(handler.timeout.total_seconds()),
            "Environment": {"Variables": variables | handler.environment},
        },
        # `Code` is a path until the template is packaged, as the SAM functions' CodeUri is.
        "Metadata": {"cfn-lint": {"config": {"ignore_checks": ["W3002"]}}},
    }


def _own_statements(resources: Template, function: str) -> list[Statement]:
    statements: list[Statement] = resources[f"{function}Role"]["Properties"]["Policies"][0]["PolicyDocument"][
        "Statement"
    ]
    return statements


def _grant_delivery(resources: Template, config: Config) -> None:
    for function in EXECUTORS:
        _own_statements(resources, function).extend(delivery_statements(config, [*map(_handler_arn, config.handlers)]))
    if config.time_handler:
        statement = allow(["lambda:InvokeFunction"], [_handler_arn(config.time_handler)])
        _own_statements(resources, "TaskScheduler").append(statement)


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
    forms = dict.fromkeys(("Serverless::Function", "SSM::Parameter"), tags) | dict.fromkeys(_TAGGED_BY_LIST, listed)
    for resource in resources.values():
        if form := forms.get(resource["Type"].removeprefix("AWS::")):
            resource.setdefault("Properties", {})["Tags"] = form
