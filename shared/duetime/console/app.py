"""The console as a Flask application."""

from flask import Flask, Response, jsonify, request
from werkzeug.exceptions import HTTPException

from duetime.console import display, forms
from duetime.console.activity import Activity
from duetime.console.context import Console, link, page, zone
from duetime.console.guard import Guard
from duetime.console.screens import actions, bulk, calendars, endpoints, find, overview, task_form, tasks
from duetime.console.stack import MAX_READ, Stack
from duetime.errors import DuetimeError
from duetime.platform.aws import describe

MAX_FORM_BYTES = 8 * 1024 * 1024  # A payload is several times its size once it is indented.


def create_app(stack: Stack, guard: Guard) -> Flask:
    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = MAX_FORM_BYTES
    app.extensions["duetime"] = console = Console(stack, Activity(stack), guard.read_only)
    guard.protect(app)
    for module in (overview, tasks, task_form, actions, bulk, endpoints, calendars, find):
        app.register_blueprint(module.screens)
    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True
    app.jinja_env.filters.update(display.FILTERS, as_text=forms.text_of)
    app.jinja_env.tests["wall_time"] = display.is_wall_time
    app.jinja_env.globals.update(stack=stack, read_only=console.read_only, link=link, zone=zone)
    app.jinja_env.globals.update(zip=zip, MAX_READ=MAX_READ)

    @app.errorhandler(Exception)
    def explain(error: Exception) -> tuple[Response, int]:
        """A refusal that the page explains is a good answer. Under another status, browsers log it as an error."""
        if isinstance(error, DuetimeError):
            problem, status = str(error), 200
        elif isinstance(error, HTTPException):
            problem, status = error.description or error.name, error.code or 500
        else:
            problem, status = f"The console failed: {describe(error)}.", 500
            app.logger.error(problem)
        if request.method == "POST":
            return jsonify(problem=problem), status
        return page("problem", kind=type(error).__name__, problem=problem, error=error), status

    return app
