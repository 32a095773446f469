from duetime.api.direct import answer

URL = "https://acme.example/hook"
PATH = "/endpoints/org%2F7"


def test_an_endpoints_life_over_http(http, stack):
    made = http("PUT", PATH, {"url": URL, "max_per_second": 5, "secret_headers": {"X-Token": "t0ken"}})
    assert (made.status, made.json["target"], made.headers["cache-control"]) == (201, "endpoint:org/7", "no-store")
    assert http("GET", f"{PATH}/secret").json == {"name": "org/7", "secret": made.json["secret"]}
    changed = http("PUT", PATH, {"url": URL, "max_per_second": None})
    assert (changed.status, changed.json["max_per_second"], changed.json["secret"]) == (200, None, None)
    assert http("POST", f"{PATH}/disable", {"reason": "Unpaid."}).json["disabled_reason"] == "Unpaid."
    assert http("POST", f"{PATH}/enable").json["disabled"] is False
    rotated = http("POST", f"{PATH}/rotate").json
    assert rotated["secret"] != made.json["secret"] and rotated["overlap_until"] == "2030-01-08T09:00:00.000Z"

    listed = http("GET", "/endpoints?limit=1")
    assert listed.json == {"endpoints": [http("GET", PATH).json], "cursor": None}
    assert "whsec_" not in listed.text and "t0ken" not in listed.text + made.text
    assert http("POST", "/tasks", {"target": "endpoint:org/7", "after": 5}).status == 201
    assert [delivery.url for delivery in stack.advance("1m")] == [URL]

    assert [http("DELETE", PATH).json["deleted"] for _ in range(2)] == [True, False]
    assert (http("GET", PATH).status, http("GET", PATH).json["code"]) == (404, "EndpointNotFound")
    assert http("POST", "/tasks", {"target": "endpoint:org/7", "after": 5}).status == 400
    assert http("POST", PATH).headers["allow"] == "PUT, GET, DELETE"


def test_a_direct_invoke_names_the_endpoint(stack):
    made = answer({"action": "put_endpoint", "name": "acme", "url": URL})
    assert answer({"action": "get_endpoint_secret", "name": "acme"})["secret"] == made["secret"]


def test_a_tasks_credentials_are_masked(http):
    task = {"id": "t", "target": URL, "after": 5, "target_options": {"headers": {"Authorization": "t0ken"}}}
    texts = [http("POST", "/tasks", task).text, http("GET", "/tasks").text, http("GET", "/tasks/t").text]
    assert all('"Authorization":"[hidden]"' in text and "t0ken" not in text for text in texts)
