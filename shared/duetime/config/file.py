"""duetime.toml: the one file that describes a stack, read by `deploy` and `dev`. docs/settings.md explains it."""

import re
import tomllib
from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_validator, model_validator

from duetime.config.schedules import MAX_SCHEDULES, check_entries, version_of
from duetime.config.settings import Behaviour, HandlerName, Settings, TargetSettings
from duetime.config.sigv4 import check_grants
from duetime.errors import InvalidInput
from duetime.model.calendar_request import CalendarRequest
from duetime.model.options import CalendarName
from duetime.model.patterns import matches
from duetime.model.target import AWS_CALL, ENDPOINT, HANDLER, Target, actions_for, parse_target
from duetime.model.times import DAY, Duration, format_duration, millis
from duetime.model.validation import validate, written_as

CONFIG_FILE = "duetime.toml"
LONGEST_HANDLER = timedelta(minutes=14)
# CloudWatch Logs accepts only these.
LOG_DAYS = (1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1096, 1827, 2192, 2557, 2922, 3288, 3653)

_RESERVED_VARIABLE = re.compile(
    r"AWS_(REGION|DEFAULT_REGION|ACCESS_KEY.*|SECRET.*|SESSION.*|LAMBDA_.*)|DUETIME_HANDLER"
)


def _target_pattern(pattern: str) -> str:
    actions_for(pattern)
    return pattern


def _boundary(policy: str) -> str:
    if not re.fullmatch(r"(arn:aws[a-z-]*:iam::(aws|\d{12}):policy/)?([\w+=,.@-]+/)*[\w+=,.@-]+", policy, re.ASCII):
        raise ValueError(f"{policy!r:.120} is not a managed policy. Give its ARN, or its name in this account.")
    return policy


def _role_path(path: str) -> str:
    if len(path) > 512 or not re.fullmatch(r"/([\w+=,.@-]+/)*", path, re.ASCII):
        raise ValueError(f"{path!r:.80} is not a path in IAM. Start and end it with a slash, as in /teams/payments/.")
    return path


Memory = Annotated[int, Field(ge=128, le=10_240)]
TagText = Annotated[
    str,
    Field(max_length=256),
    written_as(r"[\w .:/=+@-]+", "one or more letters, digits, spaces or any of _ . : / = + @ -"),
]
KeyArn = Annotated[
    str, written_as(r"arn:aws[a-z-]*:kms:[a-z0-9-]+:\d{12}:key/[\w-]+", "a KMS key's ARN, and not an alias")
]


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class TargetConfig(TargetSettings):
    model_config = ConfigDict(extra="forbid")


class Grant(_Section):
    actions: list[Annotated[str, written_as(r"[a-z0-9-]+:[\w*]+", "an IAM action, as in ses:SendEmail")]] = Field(
        min_length=1
    )
    resources: list[Annotated[str, written_as(r"(\*|arn:.+)", "an ARN, or *")]] = Field(min_length=1)


class Grants(_Section):
    policy: list[Grant] = Field(default_factory=list)
    managed_policies: list[
        Annotated[str, written_as(r"arn:aws[a-z-]*:iam::\w+:policy/.+", "a managed policy's ARN")]
    ] = Field(default_factory=list)


class AwsCalls(Grants):
    """What the role for `aws:SERVICE:Action` may do, and which other roles a call may name."""

    roles: list[Annotated[str, written_as(r"arn:aws[a-z-]*:iam::(\d{12}|\*):role/[\w+=,.@/*-]+", "a role's ARN")]] = (
        Field(default_factory=list)
    )

    @property
    def services(self) -> list[str]:
        """What a managed policy grants is not known here."""
        prefixes = {action.partition(":")[0] for grant in self.policy for action in grant.actions}
        return ["*"] if self.managed_policies else sorted(prefixes)


class Vpc(_Section):
    subnets: list[Annotated[str, written_as(r"subnet-[0-9a-f]+", "a subnet's id, as in subnet-0a1b2c3d")]] = Field(
        min_length=1, max_length=16
    )
    security_groups: list[Annotated[str, written_as(r"sg-[0-9a-f]+", "a security group's id, as in sg-0a1b2c3d")]] = (
        Field(min_length=1, max_length=5)
    )


class HandlerConfig(Grants):
    function: Annotated[str, written_as(r"[\w.]+:\w+", "module:function, as in jobs:send")]
    path: str = Field(default=".", description="The folder to import it from, relative to duetime.toml.")
    exclude: list[str] = Field(default_factory=list, description="Names or paths in that folder, with * for any text.")
    requirements: str | None = Field(default=None, description="A requirements file, relative to duetime.toml.")
    timeout: Duration = timedelta(seconds=30)
    memory: Memory = 512
    environment: dict[
        Annotated[str, written_as(r"[A-Za-z]\w+", "a letter and then at least one more letter, digit or _")], str
    ] = Field(default_factory=dict)
    vpc: Vpc | None = None
    client: bool = Field(default=False, description="Deploy duetime's client with it, and grant it ClientPolicy.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not timedelta(seconds=1) <= self.timeout <= LONGEST_HANDLER:
            raise ValueError(f"timeout must be from 1s to {format_duration(LONGEST_HANDLER)}.")
        if reserved := next(filter(_RESERVED_VARIABLE.fullmatch, self.environment), None):
            raise ValueError(f"The variable {reserved} is reserved. Remove it from environment.")
        return self


class Capacity(_Section):
    """Each table and each index has this many units a second."""

    read: int = Field(ge=1)
    write: int = Field(ge=1)


class WarmThroughput(_Section):
    """A new on-demand table has these least values already. A figure that is not given stays as it is."""

    read: int = Field(default=12_000, ge=12_000)
    write: int = Field(default=4_000, ge=4_000)


class Config(Behaviour):
    model_config = ConfigDict(frozen=True, extra="forbid")

    allow: list[Annotated[str, AfterValidator(_target_pattern)]] = Field(default_factory=lambda: ["log:"])
    targets: Mapping[str, TargetConfig] = Field(default_factory=dict)
    sigv4: Annotated[dict[str, str], AfterValidator(check_grants)] = Field(default_factory=dict)
    aws: AwsCalls = AwsCalls()
    handlers: dict[HandlerName, HandlerConfig] = Field(default_factory=dict)
    schedules: Annotated[dict[str, dict[str, Any]], AfterValidator(check_entries)] = Field(default_factory=dict)
    calendars: dict[CalendarName, CalendarRequest] = Field(default_factory=dict, max_length=MAX_SCHEDULES)
    http_api: bool = False
    permissions_boundary: Annotated[str, AfterValidator(_boundary)] | None = None
    role_path: Annotated[str, AfterValidator(_role_path)] | None = None
    memory: Memory = 1024
    warm_throughput: WarmThroughput | None = None
    provisioned: Capacity | None = None
    kms_key: KeyArn | None = None
    target_kms_keys: list[KeyArn] = Field(default_factory=list)
    alarm_topic: (
        Annotated[str, written_as(r"arn:aws[a-z-]*:sns:[a-z0-9-]+:\d{12}:[\w-]+", "a standard SNS topic's ARN")] | None
    ) = None
    alarm_email: Annotated[str, written_as(r"[^@\s]+@[^@\s]+\.[^@\s]+", "an email address")] | None = None
    monthly_budget: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    log_retention: Duration = timedelta(days=30)
    tags: dict[Annotated[TagText, Field(max_length=128)], TagText] = Field(default_factory=dict, max_length=40)

    @field_validator("log_retention")
    @classmethod
    def _check_log_retention(cls, retention: timedelta) -> timedelta:
        if millis(retention) / DAY not in LOG_DAYS:
            raise ValueError(f"CloudWatch Logs keeps logs for one of {', '.join(f'{days}d' for days in LOG_DAYS)}.")
        return retention

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        if self.warm_throughput and self.provisioned:
            raise ValueError("Set warm_throughput or provisioned, not both.")
        if self.monthly_budget and not self.alarm_email:
            raise ValueError("monthly_budget needs alarm_email, to which its warnings go.")
        if self.time_handler and self.time_handler not in self.handlers:
            raise ValueError(f"time_handler names no handler. Add [handlers.{self.time_handler}].")
        if self.notify and parse_target(self.notify).kind is AWS_CALL:
            raise ValueError("notify cannot be an AWS call, which takes only its own arguments. Name a queue or topic.")
        if "delivery_timeout" in self.model_fields_set and self.longest_delivery > self.delivery_timeout:
            raise ValueError(
                f"delivery_timeout must cover the longest handler timeout, {format_duration(self.longest_delivery)}. "
                "Raise it, or remove it to have it follow."
            )
        for pattern, target in self.targets.items():
            if pattern.startswith(ENDPOINT.prefixes) and (target.signing_secrets or target.secret_headers):
                raise ValueError(f"{pattern!r} cannot take the stack's secrets. Give each endpoint its own, with put.")
        if reserved := next((key for key in self.tags if key.lower().startswith("aws:")), None):
            raise ValueError(f"The tag {reserved!r} starts with aws:, which AWS reserves. Rename it.")
        return self

    def allows(self, target: Target) -> bool:
        if target.kind is HANDLER:
            return target.name in self.handlers
        return target.kind is ENDPOINT or any(matches(pattern, target.text) for pattern in self.allow)

    @property
    def allowed_calls(self) -> list[str]:
        return [pattern for pattern in self.allow if pattern.startswith(AWS_CALL.prefixes)]

    @property
    def calendar_entries(self) -> dict[str, dict[str, Any]]:
        return {name: request.model_dump(exclude_none=True) for name, request in self.calendars.items()}

    @property
    def tasks_version(self) -> str:
        """It changes with the schedules and the calendars."""
        return version_of(self.schedules, self.calendar_entries)

    @property
    def longest_delivery(self) -> timedelta:
        return max([self.delivery_timeout, *(handler.timeout for handler in self.handlers.values())])

    def behaviour(self) -> dict[str, Any]:
        """What the running scheduler needs of this file, as fields of `Settings`."""
        chosen = self.model_dump(mode="json", include=set(Behaviour.model_fields), exclude_unset=True)
        if self.handlers:
            chosen |= {"handlers": [*self.handlers], "delivery_timeout": format_duration(self.longest_delivery)}
        calls = {"call_roles": self.aws.roles, "granted_services": self.aws.services}
        return chosen | {name: value for name, value in calls.items() if value}

    def settings(self, stack: str, account: str = "0" * 12) -> Settings:
        """The settings that a deploy would give the stack. They serve for its tables and for checks, not its queue."""
        names = {"tasks_table": f"{stack}-tasks", "runs_table": f"{stack}-runs", "queue_url": f"/{account}/"}
        return Settings.model_validate(self.behaviour() | names | {"stack": stack})


def read_config_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InvalidInput(f"{path}: {error}") from None


def parse_config(text: str, path: Path) -> Config:
    try:
        return validate(Config, tomllib.loads(text))
    except (InvalidInput, tomllib.TOMLDecodeError) as error:
        raise InvalidInput(f"{path}: {error}") from None


def load_config(path: Path) -> Config:
    """A file that does not exist gives the defaults."""
    return parse_config(read_config_text(path) if path.exists() else "", path)
