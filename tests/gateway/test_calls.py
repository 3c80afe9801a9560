"""The gateway has every RPC, with the router's tokens, limits and errors."""

import json
import ssl
import subprocess
from urllib.request import Request, urlopen

import jsonschema_rs
import pytest
import trustme

from omniloop.gateway.routes import SERVICE
from omniloop.limits import MAX_PROMPT_BYTES
from omniloop.service.port_marks import is_omniloops
from tests.cli.harness import Cli
from tests.driver_harness import PNG
from tests.gateway.conftest import ORIGIN
from tests.gateway.harness import data_in, gateway
from tests.systems import fake_config

pytestmark = pytest.mark.xdist_group("gateway")


def test_curl_makes_a_session_and_reads_a_turn(http, workspace):
    def curl(path, body):
        words = ["curl", "-sSN", "--noproxy", "*", "-H", f"Authorization: Bearer {http.token}"]
        done = subprocess.run(
            [*words, http.url + path, "-d", json.dumps(body)], capture_output=True, check=True
        )
        return done.stdout

    made = curl("/v1/sessions", {"engine": "fake", "cwd": str(workspace), "title": "é 中"})
    session = json.loads(made)["session"]
    text = curl(f"/v1/sessions/{session['id']}/prompt", {"content": [{"text": "say a\nb"}]})

    accepted, *events = data_in(text.splitlines(keepends=True))
    assert (session["title"], accepted["event"]) == ("é 中", "accepted")
    assert [event["id"] for event in events] == [str(seq + 1) for seq in range(len(events))]
    assert "".join(it["data"].get("chunk", {}).get("textDelta", "") for it in events) == "a\nb"
    assert events[-1]["data"]["turnEnded"]["reason"] == "TURN_END_REASON_COMPLETED"


def test_every_rpc_has_a_route_that_needs_the_token_and_answers_as_documented(
    http, client, session
):
    client.prompt(session, "tool; todo pending").result()
    document = http.json("GET", "/v1/openapi.json")
    found, checked = set(), 0
    for template, operations in document["paths"].items():
        path = template.format(session_id=session, turn_id="none", attachment_id="none")
        for verb, operation in operations.items():
            found.add(operation["operationId"])
            for header in (None, "Bearer wrong", "Bearer é"):
                refusal = http.json(verb.upper(), path, None, {"Authorization": header}, 401)
                assert refusal["reason"] == "BAD_TOKEN"
            content = operation["responses"]["200"]["content"]
            if verb == "get" and "application/json" in content:
                with http.send("GET", path) as response:
                    described = (
                        content
                        if response.status == 200
                        else operation["responses"]["default"]["content"]
                    )
                    schema = {**document, **described["application/json"]["schema"]}
                    jsonschema_rs.validate(schema, json.load(response))
                checked += response.status == 200
    assert found >= {rpc.name for rpc in SERVICE.methods}
    assert checked >= 10


@pytest.mark.parametrize(
    ("verb", "path", "body", "status", "reason", "words"),
    [
        ("GET", "/v1/sessions/none", None, 404, "SESSION_NOT_FOUND", "none"),
        ("GET", "/v1/nothing", None, 404, "NOT_SUPPORTED", "openapi.json"),
        ("PUT", "/v1/sessions", None, 405, "NOT_SUPPORTED", "POST or GET"),
        ("GET", "/v1/sessions?colour=red", None, 400, "INVALID_FIELD", "pageSize"),
        ("GET", "/v1/sessions?pageSize=-1", None, 400, "INVALID_FIELD", "range"),
        ("POST", "/v1/sessions", b"{", 400, "INVALID_FIELD", "not JSON"),
        ("POST", "/v1/sessions", b"[" * 100_000, 400, "INVALID_FIELD", "not JSON"),
        ("POST", "/v1/sessions", b'{"title": "\xff"}', 400, "INVALID_FIELD", "not JSON"),
        ("POST", "/v1/sessions", [], 400, "INVALID_FIELD", "JSON object"),
        ("POST", "/v1/sessions", {"engin": "fake"}, 400, "INVALID_FIELD", "engin"),
        ("POST", "/v1/sessions", {"engine": "x", "cwd": "/"}, 400, "UNKNOWN_ENGINE", "fake"),
        ("GET", "/v1/sessions/{}/events?afterSeq=9", None, 400, "CURSOR_BEYOND_LOG", ""),
        (
            "POST",
            "/v1/sessions/{}/prompt",
            {"content": [{"text": "x" * (MAX_PROMPT_BYTES + 1)}]},
            400,
            "INVALID_FIELD",
            "1,000,000",
        ),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_refusal_has_its_status_and_reason(
    http, session, verb, path, body, status, reason, words
):
    refusal = http.json(verb, path.format(session), body, status=status)
    assert refusal["reason"] == reason
    assert words in refusal["message"]


def test_a_body_past_the_limit_is_refused_before_it_is_read(http):
    refusal = http.json("POST", "/v1/attachments", b"", {"Content-Length": str(10**10)}, 400)
    assert "32 MiB" in refusal["message"]


def test_a_body_that_cannot_be_decoded_is_refused(http):
    refusal = http.json("POST", "/v1/sessions", b"xx", {"Content-Encoding": "gzip"}, 400)
    assert "Content-Encoding" in refusal["message"]


def test_queries_take_lists_and_maps_in_either_spelling(http, new_session, phrase):
    mine, _ = new_session(labels={"team": phrase}), new_session(labels={"team": "other"})
    query = f"labels[team]={phrase}&states=SESSION_STATE_IDLE&states=2&page_size=5&byActivity"
    assert [it["id"] for it in http.json("GET", f"/v1/sessions?{query}")["sessions"]] == [mine]


def test_an_image_goes_up_and_comes_down_as_bytes(http):
    stored = http.json("POST", "/v1/attachments", PNG, {"Content-Type": "image/png"})["attachment"]
    path = f"/v1/attachments/{stored['id']}?alt=media&access_token={http.token}"
    with http.send("GET", path, headers={"Authorization": None}) as response:
        assert (response.headers["Content-Type"], response.read()) == ("image/png", PNG)
    path = f"/v1/attachments?access_token={http.token}"
    http.json("POST", path, PNG, {"Authorization": None}, 401)


def test_only_the_named_origins_may_call(http):
    asking = {"Authorization": None, "Origin": ORIGIN, "Access-Control-Request-Method": "PATCH"}
    with http.send("OPTIONS", "/v1/settings", headers=asking) as preflight:
        assert preflight.status == 204
        assert "PATCH" in preflight.headers["Access-Control-Allow-Methods"]
        assert "Last-Event-ID" in preflight.headers["Access-Control-Allow-Headers"]
    for origin, token, status, allowed in (
        (ORIGIN, http.token, 200, ORIGIN),
        (ORIGIN, "wrong", 401, ORIGIN),
        (f"{ORIGIN}.example.org", http.token, 403, None),
        ("null", http.token, 403, None),
    ):
        headers = {"Origin": origin, "Authorization": f"Bearer {token}"}
        with http.send("GET", "/v1/settings", headers=headers) as response:
            assert (response.status, response.headers["Access-Control-Allow-Origin"]) == (
                status,
                allowed,
            )


def test_no_sandbox_can_reach_its_port(running):
    assert is_omniloops("127.0.0.1", int(running.url.rpartition(":")[2]))


def test_it_needs_tls_off_loopback_and_says_what_is_wrong_with_its_options(
    system, running, tmp_path
):
    cli = Cli(system, system.root)
    assert "needs TLS" in cli.error("gateway", "--listen", "0.0.0.0:0")
    assert "must be like https://" in cli.error("gateway", "--origin", "*")
    assert "[gateway]" in cli.error("gateway", "--listen", running.url.removeprefix("http://"))

    authority = trustme.CA()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        pem := tmp_path / "pem"
    )
    system.write_config(
        f'{fake_config()}[gateway]\ntls = {{ cert_file = "{pem}", key_file = "{pem}" }}'
    )
    try:
        with gateway(system) as secure:
            authority.configure_trust(trust := ssl.create_default_context())
            headers = {"Authorization": f"Bearer {system.token}"}
            with urlopen(
                Request(f"{secure.url}/v1/settings", None, headers), context=trust
            ) as answer:
                assert "defaultEngine" in json.load(answer)["settings"]
            assert secure.url.startswith("https://")
    finally:
        system.write_config(fake_config())
