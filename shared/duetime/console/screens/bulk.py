"""Changing every task that matches: the count, the confirmation and the progress."""

from flask import Blueprint, Response, jsonify, request

from duetime.console.activity import Job
from duetime.console.context import console, link, page, typed
from duetime.model.filters import Filters
from duetime.tasks.matching import DONE, checked

screens = Blueprint("bulk", __name__)


@screens.post("/change")
def count() -> Response:
    fields = {name: text for name, text in typed().items() if text.strip()}
    checked(fields, console().stack.host.now())  # A mistake is then explained in the form that holds it.
    return _show(console().activity.count(fields))


@screens.post("/change/confirm")
def confirm() -> Response:
    activity = console().activity
    activity.confirm(job := activity.job(typed().get("id", "")))
    return _show(job)


@screens.post("/change/stop")
def stop() -> Response:
    job = console().activity.job(typed().get("id", ""))
    job.stopping = True
    return _show(job)


@screens.get("/change")
def change() -> Response:
    job = console().activity.job(request.args.get("id", ""))
    filters = {name: text for name, text in job.fields.items() if name in Filters.model_fields}
    scans = job.fields["change"] != "retry" and Filters.of(filters).scans
    return page("change", job=job, filters=filters, scans=scans, done=DONE[job.fields["change"]])


@screens.get("/activity")
def activity() -> Response:
    its = console().activity
    return page("activity", entries=[*its.entries], running=[job for job in its.jobs.values() if job.busy])


def _show(job: Job) -> Response:
    return jsonify(go=link("/change", id=job.id))
