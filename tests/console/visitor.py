"""Uses the console as its script does, with no browser, on a stack in virtual time."""

from html.parser import HTMLParser

from duetime.console.app import create_app
from duetime.console.guard import Guard
from duetime.console.stack import Stack
from tests.support import wait

PORT = 8123


class Page(HTMLParser):
    """`forms` has each form's values as a browser would first send them, by its action."""

    def __init__(self, markup):
        super().__init__()
        self.markup, self.tags, self.links, self.forms = markup, [], [], {}
        self._words, self._form, self._open = [], {}, None
        self.feed(markup)
        self.text = " ".join("".join(self._words).split())

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        self.tags.append((tag, given))
        self._words.append(" " * (tag not in ("a", "b", "code", "time")))
        if tag == "a":
            self.links.append(given["href"])
        elif tag == "form":
            self._form = self.forms[given["action"]] = {}
        elif tag == "input" and given.get("type") == "checkbox":
            self._form[given["name"]] = "true" * ("checked" in given)
        elif tag == "input" and (given.get("type") != "radio" or "checked" in given):
            self._form[given["name"]] = given.get("value", "")
        elif tag in ("textarea", "select"):
            self._name, self._open = given["name"], tag
            self._form[self._name] = ""
        elif tag == "option" and "selected" in given:
            self._form[self._name], self._open = given.get("value", ""), None if "value" in given else tag

    def handle_endtag(self, tag):
        self._open = None

    def handle_data(self, data):
        self._words.append(data)
        if self._open in ("textarea", "option"):
            self._form[self._name] += data


class Visitor:
    def __init__(self, runtime, *, read_only=False, stack="duetime", new_session=None):
        self.runtime, self.guard = runtime, Guard(PORT, read_only=read_only)
        self.stack = Stack(stack, new_session or (lambda: runtime.session), runtime.host)
        self.app = create_app(self.stack, self.guard)
        self.headers = {"Authorization": f"Bearer {self.guard.token}", "Host": f"127.0.0.1:{PORT}"}

    def request(self, method, address, headers=None, **options):
        sent = {name: value for name, value in (self.headers | (headers or {})).items() if value is not None}
        return self.app.test_client().open(address, method=method, headers=sent, **options)

    def get(self, address, **query):
        reply = self.request("GET", address, query_string=query or None)
        if reply.status_code == 302:
            return self.get(reply.location)
        assert reply.status_code == 200, reply.text
        return Page(reply.text)

    def post(self, address, /, **fields):
        reply = self.request("POST", address, json=fields)
        assert reply.status_code == 200, reply.text
        return reply.json

    def submit(self, page, action, /, **typed):
        """The script leaves out the fields of every kind of schedule but the chosen one."""
        form = page.forms[action] | typed
        others = {"at", "after", "cron", "every", "rrule"} - {form.get("when")} if "when" in form else ()
        return self.post(action, **{name: text for name, text in form.items() if name not in others})

    def follow_job(self, reply):
        wait(self.runtime, "1s")
        return self.get(reply["go"])
