"""Random calendars and tasks on the whole scheduler, held against a walk that looks at every quarter of an hour."""

import os
import random
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, timedelta
from zoneinfo import ZoneInfo

import pytest

from duetime import TaskConflict
from duetime.testing import VirtualStack

SEEDS = range(*map(int, os.environ.get("CALENDAR_SEEDS", "0,4").split(",")))
STEP, MINUTE, DAY = timedelta(minutes=15), timedelta(minutes=1), timedelta(days=1)
DAYS = ["MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN"]
ZONES = ["UTC", "Europe/London", "America/New_York", "Asia/Kathmandu", "Australia/Lord_Howe"]
HOURS = [None, [(9, 17.5)], [(8, 21)], [(22, 6)], [(9, 12), (13.5, 17)], [(6, 10), (18, 0.5)]]
# The clocks change in one of the zones within days of each of these.
STARTS = ["2031-03-05T04:07Z", "2031-03-26T13:07Z", "2031-04-02T20:07Z", "2031-10-22T09:07Z", "2031-10-29T23:07Z"]


@dataclass
class Walk:
    """A calendar that shares no code with the scheduler's."""

    timezone: str | None
    days: list[int]
    hours: list | None
    closed: set = field(default_factory=set)

    @classmethod
    def random(cls, dice, start):
        closed = {(start + dice.randrange(12) * DAY).date() for _ in range(dice.randrange(4))}
        days = dice.choice([[0, 1, 2, 3, 4], [*range(7)], dice.sample(range(7), 3)])
        return cls(dice.choice([None, *ZONES]), days, dice.choice(HOURS), closed)

    def put(self, scheduler, name):
        hours = self.hours and ["-".join(f"{int(h):02d}:{int(h % 1 * 60):02d}" for h in ends) for ends in self.hours]
        days = [DAYS[day] for day in self.days]
        scheduler.calendars.put(name, timezone=self.timezone, days=days, hours=hours, closed=self.closed)

    def day_of(self, moment, zone):
        """The day whose hours hold this moment, if any."""
        local = moment.astimezone(ZoneInfo(self.timezone or zone))
        hour = local.hour + local.minute / 60
        for opens, closes in self.hours or [(0, 24)]:
            if opens <= hour < (closes if closes > opens else 24):
                return local.date()
            if hour < closes < opens:
                return local.date() - DAY
        return None

    def works_on(self, day):
        return day is not None and day.weekday() in self.days and day not in self.closed

    def is_open(self, moment, zone):
        return self.works_on(self.day_of(moment, zone))

    def landing(self, moment, zone, if_closed):
        if self.is_open(moment, zone) or if_closed == "skip":
            return moment if self.is_open(moment, zone) else None
        direction = 1 if if_closed == "next" else -1
        if day := self.day_of(moment, zone):
            local = moment.astimezone(ZoneInfo(self.timezone or zone)).replace(fold=0)
            while not self.works_on(day):
                day, local = day + direction * DAY, local + direction * DAY
            moment = local.astimezone(UTC)
            while moment.astimezone(local.tzinfo).time() != local.time() and is_after_gap(moment, local.tzinfo):
                moment -= STEP
            return moment
        while not self.is_open(moment, zone):
            moment += direction * STEP
        return moment if direction == 1 else moment + STEP - MINUTE


def is_after_gap(moment, zone):
    return (moment - STEP).astimezone(zone).utcoffset() == moment.astimezone(zone).utcoffset()


def random_task(dice, start):
    """Its options, and the times that they ask for. No schedule names an hour that the clocks skip or repeat."""
    zone, end = dice.choice(ZONES), start + 9 * DAY
    first = start.replace(minute=0) + 4 * STEP
    quarters = [first + step * STEP for step in range((end - first) // STEP + 1)]
    options = {"timezone": zone, "if_closed": dice.choice(["next", "next", "previous", "skip"])}
    options["precision"] = dice.choice(["exact", "exact", "poll"])
    kind = dice.choice(["at", "cron", "rrule", "every"])
    if kind == "at":
        return options | {"at": (at := dice.choice(quarters))}, [at]
    options |= {"start": first, "end": end, "missed": dice.choice(["once", "all", "skip"])}
    if kind == "every":
        steps = dice.choice([27, 40, 96, 150])
        return options | {"every": steps * STEP}, quarters[::steps]
    hours, days = dice.sample([0, *range(4, 24)], dice.randint(1, 3)), dice.sample(range(7), dice.choice([1, 2, 7]))
    local = {at: at.astimezone(ZoneInfo(zone)) for at in quarters}
    times = [at for at, wall in local.items() if wall.minute == 30 and wall.hour in hours and wall.weekday() in days]
    listed = ",".join(map(str, hours))
    if kind == "cron":
        return options | {"cron": f"30 {listed} * * {','.join(DAYS[day] for day in days)}"}, times
    rule = f"FREQ=WEEKLY;BYHOUR={listed};BYMINUTE=30;BYDAY={','.join(DAYS[day][:2] for day in days)}"
    return options | {"rrule": rule}, times


def fill(stack, dice, calendars, count, **more):
    tasks = {}
    for name, calendar in calendars.items():
        calendar.put(stack.scheduler, name)
    while len(tasks) < count:
        options, times = random_task(dice, stack.now)
        options |= {"calendar": dice.choice([*calendars]), "id": f"t{len(tasks)}"} | {
            k: v(dice) for k, v in more.items()
        }
        calendar = calendars[options["calendar"]]
        if options["if_closed"] == "previous":  # One that would have run before it was made is not owed.
            times = [at for at in times if calendar.landing(at, options["timezone"], "previous") > stack.now]
        if times:
            tasks[options["id"]] = options, times
            stack.scheduler.schedule(f"https://example.com/{options['id']}", **options)
    return tasks


@pytest.mark.parametrize("seed", SEEDS)
def test_each_run_is_sent_where_the_walk_puts_it(seed):
    dice = random.Random(seed)
    with VirtualStack(start=dice.choice(STARTS), retention="90d") as stack:
        calendars = {name: Walk.random(dice, stack.now) for name in "abc"}
        tasks = fill(stack, dice, calendars, 16, group=lambda _: "all")
        foreseen = stack.scheduler.upcoming("30d", group="all")
        stack.advance("30d")

        for task_id, (options, times) in tasks.items():
            calendar, zone = calendars[options["calendar"]], options["timezone"]
            expected = sorted({calendar.landing(at, zone, options["if_closed"]) for at in times} - {None})
            sent = [each for each in stack.deliveries if each.id == task_id]
            assert [each.due_at for each in sent] == expected, (options, calendar)
            assert [run.at for run in foreseen if run.id == task_id] == expected
            assert all(
                calendar.is_open(each.at, zone) and each.due_at <= each.at <= each.due_at + MINUTE for each in sent
            )
            task = stack.scheduler.get(task_id)
            assert task.status == "done"
            if task.recurrence:
                assert (task.recurrence.runs, task.recurrence.skipped) == (len(sent), len(times) - len(sent))


@pytest.mark.parametrize("seed", SEEDS)
def test_through_failures_pauses_and_changed_calendars_nothing_is_sent_while_closed_or_lost(seed):
    dice = random.Random(seed)
    with VirtualStack(start=dice.choice(STARTS), retention="90d") as stack:
        scheduler, start = stack.scheduler, stack.now
        calendars = {name: Walk.random(dice, start) for name in "ab"}
        retry = {"attempts": 4, "backoff": "2h"}
        tasks = fill(stack, dice, calendars, 12, retry=lambda _: retry, spread=lambda d: d.choice([None, "3h"]))

        def advance(length):
            before = len(stack.attempts)
            stack.advance(length)
            for attempt in stack.attempts[before:]:
                options = tasks[attempt.id][0]
                assert calendars[options["calendar"]].is_open(attempt.at, options["timezone"]), (attempt, options)
                assert attempt.at >= attempt.due_at

        for _ in range(40):
            advance(timedelta(minutes=dice.randrange(600), seconds=dice.randrange(60)))
            task_id, action = dice.choice([*tasks]), dice.choice(["fail", "fail", "change", "pause", "brake", "update"])
            try:
                if action == "fail":
                    stack.fail(f"https://example.com/{task_id}", times=dice.randint(1, 5))
                elif action == "change":
                    calendars[name := dice.choice([*calendars])] = Walk.random(dice, start)
                    calendars[name].put(scheduler, name)
                elif action == "pause":
                    scheduler.pause(task_id)
                    advance(timedelta(hours=dice.randrange(30)))
                    scheduler.resume(task_id)
                elif action == "brake":
                    scheduler.hold(f"https://example.com/{task_id}")
                    advance(timedelta(hours=dice.randrange(20)))
                    scheduler.release(f"https://example.com/{task_id}")
                else:
                    scheduler.update(task_id, payload=dice.random())
            except TaskConflict:
                continue
        advance("45d")

        failed = defaultdict(set)
        for run in scheduler.list(status="failed"):
            failed[run.run_of or run.id].add(run.run_id)
        for task_id, (options, times) in tasks.items():
            attempts, task = [each for each in stack.attempts if each.id == task_id], scheduler.get(task_id)
            delivered = [each.run_id for each in attempts if each.error is None]
            assert len({(each.run_id, each.due_at) for each in attempts}) == len({each.run_id for each in attempts})
            assert sorted([*delivered, *failed[task_id]]) == sorted({each.run_id for each in attempts}), options
            ended = len(delivered) + len(failed[task_id])
            if task.recurrence:
                assert task.recurrence.runs == ended
                assert ended + task.recurrence.skipped == len(times), options
            else:
                assert ended == 1 or (options["if_closed"], task.error) == ("skip", "Skipped: its calendar was closed.")
