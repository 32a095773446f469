from tests.support import wait

URL = "https://hooks.example.com/due"


def test_an_endpoints_life_on_the_command_line(duetime, runtime, web, tmp_path):
    (tmp_path / "headers").write_text("Authorization: Bearer a:b\n\nX-Team: 7\n")
    made = duetime.text(f"endpoint put acme {URL} --max-per-second 5 --secret-header @{tmp_path}/headers")
    secret = duetime.text("endpoint secret acme").strip()
    assert secret.startswith("whsec_") and secret in made
    duetime.run("schedule endpoint:acme --in 1s")
    wait(runtime, "2s")
    assert (web.headers[0]["authorization"], web.headers[0]["x-team"]) == ("Bearer a:b", "7")

    shown = duetime.text("endpoint get acme") + duetime.text("endpoint list") + duetime.text("--json endpoint list")
    assert "Authorization, X-Team" in shown and secret not in shown and "a:b" not in shown
    changed = duetime.json(f"endpoint put acme {URL} --max-per-second none --max-in-flight 2 --no-secret-headers")
    assert (changed["max_per_second"], changed["max_in_flight"], changed["secret_headers"]) == (None, 2, [])
    assert duetime.json("endpoint rotate acme")["secret"] == duetime.json("endpoint secret acme")["secret"] != secret

    assert duetime.json("endpoint list --disabled") == []
    duetime.run("endpoint disable acme --reason Unpaid")
    assert "Unpaid" in duetime.text("endpoint --stack duetime list --disabled")
    assert duetime.json("endpoint enable acme")["disabled"] is False
    duetime.run("endpoint delete acme")
    for command in ("endpoint get acme", "endpoint delete acme", "schedule endpoint:acme --in 1s"):
        assert "There is no endpoint 'acme'" in duetime.error(command)


def test_a_malformed_secret_is_not_quoted(duetime):
    for option in ("--secret-header s3cr3t", "--secret-header 'a s3cr3t: x'", "--secret s3cr3t"):
        assert "s3cr3t" not in duetime.error(f"endpoint put acme {URL} {option}")


def test_an_import_finds_an_unknown_endpoint_before_it_stores_anything(duetime, tmp_path):
    duetime.run(f"endpoint put acme {URL}")
    (tmp_path / "tasks.csv").write_text("id,target,after\na,endpoint:acme,1h\nb,endpoint:acne,1h\n")
    assert "no endpoint 'acne'" in duetime.run(f"import {tmp_path}/tasks.csv", 1).output
    assert duetime.json("list") == []


def test_only_an_export_has_a_tasks_credentials(duetime, tmp_path):
    options = """--target-options '{"headers": {"Authorization": "Bearer s3cr3t"}}'"""
    shown = [duetime.text(f"schedule {URL} --in 1h --id t {options} --json")]
    duetime.run(f"export {tmp_path}/tasks.jsonl")
    assert "Bearer s3cr3t" in (tmp_path / "tasks.jsonl").read_text()
    shown += map(duetime.text, ("show t", "show t --json", "list --json", f"import {tmp_path}/tasks.jsonl --dry-run"))
    assert all("[hidden]" in text and "s3cr3t" not in text for text in shown)
