from duetime.model.preview import plan_of, preview
from duetime.model.times import parse_instant


def firings_of(expression, timezone, after, count):
    """The firings that `duetime next` gives for a cron expression."""
    found = preview(plan_of({"cron": expression, "timezone": timezone}), None, after, count, excludes_now=True)
    return [parse_instant(run.at) for run in found.runs]
