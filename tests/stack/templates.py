"""Reads a rendered template as CloudFormation and IAM would."""

import json
import re
from collections import defaultdict
from fnmatch import fnmatchcase

from duetime.stacks.rendering import locate_code, render
from samtranslator.parser.parser import Parser
from samtranslator.translator.translator import Translator

from duetime.config.file import Config

# The longest that each can be.
STACK, REGION, ACCOUNT = "s" * 25, "ap-southeast-1", "123456789012"
ARN = f"arn:aws:{{}}:{REGION}:{ACCOUNT}:{{}}"

EVERYTHING = Config(
    allow=["log:", "https://example.com/${id}/*", ARN.format("sqs", "orders-*"), "arn:aws:sns:*"],
    targets={"https://example.com/*": {"signing_secrets": ["ssm:/hooks/key"], "max_per_second": 5}},
    handlers={
        "a-b": {"function": "jobs:run", "policy": [{"actions": ["ses:SendEmail"], "resources": ["*"]}]},
        "a_b": {"function": "jobs:run", "timeout": "14m", "environment": {"MODE": "${x}"}},
        "h" * 30: {"function": "jobs:run", "managed_policies": ["arn:aws:iam::aws:policy/AmazonS3ReadOnlyAccess"]},
    },
    time_handler="a-b",
    dead_letter_queue=ARN.format("sqs", "dead"),
    http_api=True,
    memory=2048,
    warm_throughput={"write": 20_000},
    kms_key=ARN.format("kms", "key/1234abcd-12ab-34cd-56ef-1234567890ab"),
    target_kms_keys=[ARN.format("kms", "key/2234abcd-12ab-34cd-56ef-1234567890ab")],
    alarm_email="ops@example.com",
    monthly_budget=20,
    log_retention="90d",
    tags={"team": "payments"},
)
_REFS = {
    "AWS::StackName": STACK,
    "AWS::Region": REGION,
    "AWS::AccountId": ACCOUNT,
    "AWS::Partition": "aws",
    "TasksTable": f"{STACK}-tasks",
    "RunsTable": f"{STACK}-runs",
    "DelayQueue": f"https://sqs.{REGION}.amazonaws.com/{ACCOUNT}/{'q' * 80}",
}


def expand(config):
    """The resources after SAM's transform."""
    template = json.loads(json.dumps(render(config)))
    locate_code(template, "code", defaultdict(lambda: "key.zip"))
    return Translator({}, Parser()).translate(template, {})["Resources"]


def of_type(resources, kind):
    return {name: r.get("Properties", {}) for name, r in resources.items() if r["Type"] == f"AWS::{kind}"}


def resolve(value):
    """An attribute of a resource comes out as its own name, such as `TasksTable.Arn`."""
    match value:
        case {"Fn::Sub": text}:
            return re.sub(r"\$\{([^!}]+)\}", lambda found: _REFS.get(found[1], found[1]), text).replace("${!", "${")
        case {"Fn::GetAtt": parts}:
            return ".".join(parts)
    return value


def statements(resources, holder):
    """All that a role or a managed policy grants."""
    properties = resources[holder]["Properties"]
    own = [s for policy in properties.get("Policies", [properties]) for s in policy["PolicyDocument"]["Statement"]]
    managed = [policy["Ref"] for policy in properties.get("ManagedPolicyArns", []) if "Ref" in policy]
    return own + [statement for policy in managed for statement in statements(resources, policy)]


def permits(resources, holder, action, resource, leading_key=None, attributes=(), overwrite=False):
    """`attributes` are all that the request names: in its key, its changes and its condition."""
    context = {
        "dynamodb:LeadingKeys": [leading_key] if leading_key else [],
        "dynamodb:Attributes": attributes,
        "ssm:Overwrite": ["true"] if overwrite else [],
        "lambda:InvokedViaFunctionUrl": [],
        "s3:ResourceAccount": [{"Ref": "AWS::AccountId"}],
    }

    def holds(operator, given, wanted):
        match operator:
            case "ForAllValues:StringEquals":  # As in IAM, this holds when nothing is given.
                return set(given) <= set(wanted)
            case "ForAllValues:StringLike":
                return all(any(fnmatchcase(value, pattern) for pattern in wanted) for value in given)
            case "StringNotEquals":
                return given != [wanted]
            case "Null":
                return (not given) == (wanted == "true")
            case "StringEquals" | "Bool":
                return given == [wanted]
        raise NotImplementedError(operator)

    def covers(statement):
        patterns = statement["Resource"] if isinstance(statement["Resource"], list) else [statement["Resource"]]
        conditions = statement.get("Condition", {}).items()
        met = (holds(operator, context[key], wanted) for operator, keys in conditions for key, wanted in keys.items())
        named = any(fnmatchcase(resource, resolve(pattern)) for pattern in patterns)
        return action in statement["Action"] and named and all(met)

    return any(map(covers, statements(resources, holder)))
