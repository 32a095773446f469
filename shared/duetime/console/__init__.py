"""The web console: pages over the API's operations, served on loopback with the user's own credentials."""

from importlib.util import find_spec

from duetime.errors import DuetimeError

if not all(map(find_spec, ("flask", "waitress", "matplotlib"))):
    raise DuetimeError("The console needs duetime's `local` extra. In a clone, run: pip install '.[local]'")
