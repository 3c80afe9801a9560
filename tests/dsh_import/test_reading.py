"""Logs and settings that are old, odd or damaged."""

import json

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from omniloop import OmniloopError, grammar, v1
from omniloop.config import load_config
from omniloop.dsh_import.convert import convert
from omniloop.dsh_import.home import open_log, session_folders
from omniloop.dsh_import.outcome import Status
from omniloop.dsh_import.routes import import_routes, redactor_for
from omniloop.kit.redaction import Redactor
from router_service.policy.keys import read_key
from tests.driver_harness import write
from tests.dsh_import.test_real_homes import OLDER_HOME
from tests.support import messages, of_kind, text_of

HEADER = {"type": "session", "version": 4, "id": "s", "createdAt": 1}
REAL_LOG = max(
    (list(open_log(OLDER_HOME, folder).events()) for folder in session_folders(OLDER_HOME)), key=len
)


def said(text, **more):
    data = {"content": [{"type": "text", "text": text}], "source": {"kind": "user"}}
    return {"type": "user/message", "time": 5, "data": data, **more}


def lines(*entries):
    return "".join(json.dumps(entry) + "\n" for entry in entries)


def converted(events):
    result = convert(events, lambda _: None, Redactor())
    for seq, event in enumerate(result.events, 1):
        event.seq = seq
    grammar.check_log(result.events)
    return result


def test_the_newest_generation_is_read_up_to_where_a_crash_cut_it(tmp_path):
    write(tmp_path / "session.jsonl", lines(HEADER, said("old")))
    write(tmp_path / "session.jsonl.loop-engine.json", '{"engine": "pi", "sessionId": "s"}\r\n')
    frames = [zstandard.compress(lines(each).encode()) for each in (HEADER, said("a"), said("b"))]
    (tmp_path / "session.v4.jsonl.zstd").write_bytes(b"".join(frames)[:-9])

    log = open_log(tmp_path, tmp_path)
    events = converted(log.events()).events

    assert log.engine() == "pi"
    assert [text_of(message) for message in of_kind(events, "message")] == ["a"]
    assert events[-1].turn_ended.reason == v1.TURN_END_REASON_INTERRUPTED
    assert events[-1].turn_id == "dsh-1-unfinished"


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("session.v5.jsonl", lines(HEADER | {"version": 5}), "log format 5"),
        ("session.v4.jsonl", lines(HEADER | {"id": "\ud800"}), "does not begin as"),
        ("session.v5.jsonl.zstd", "not compressed", "damaged after line 0"),
        ("session.v5.jsonl", lines(HEADER) + "{]\n" + lines(said("a")), "damaged at line 2"),
        ("session.jsonl.loop-engine.json", "", "is damaged"),
        ("session.jsonl.loop-engine.json", '{"engine": "gemini"}', "names 'gemini'"),
        ("loop-engine/s.json", '{"engine": "pi", "sessionId": "t"}', "another session's"),
    ],
)
def test_damage_is_reported_and_not_guessed_at(tmp_path, name, text, words):
    write(tmp_path / "session.jsonl", lines(HEADER))
    write(tmp_path / name, text)

    def read():
        log = open_log(tmp_path, tmp_path)
        return log.engine(), list(log.events())

    with pytest.raises(OmniloopError, match=words):
        read()


def test_a_call_with_no_message_compaction_and_a_lost_image():
    call = {"callId": "c", "name": "command_execution", "arguments": '{"command": "ls"}'}
    image = {"type": "image", "attachment": {"attachmentId": "sha256:0", "name": "a.png"}}
    block = {"type": "tool-result", "toolCallId": "c", "content": [image], "isError": True}
    result = converted(
        [
            said("first"),
            {"type": "tool/call", "data": call},
            {"type": "tool/result", "data": {"message": {"role": "user", "content": [block]}}},
            said("a summary", surfaceOp={"op": "replace", "startSeq": 0, "endSeq": 2}),
            said("also this"),
            {"type": "turn/end", "data": {"reason": {"kind": "aborted"}}},
        ]
    )

    _, reply, outcome, steer = of_kind(result.events, "message")
    assert reply.content[0].tool_call.title == "ls"
    assert (text_of(outcome), outcome.is_error) == ("[image a.png: not imported]", True)
    assert (text_of(steer), steer.source.kind) == ("also this", "steer")
    assert result.left_out == {"image block": 1}
    assert result.events[-1].turn_ended.reason == v1.TURN_END_REASON_CANCELLED


@given(st.lists(st.sampled_from(REAL_LOG), max_size=30))
def test_a_real_logs_events_in_any_order_keep_the_grammar_and_every_prompt(events):
    prompts = [
        e for e in events if e["type"] == "user/message" and e["data"]["source"]["kind"] == "user"
    ]
    assert len(messages(converted(events).events, v1.ROLE_USER)) == len(prompts)


def routes(home, settings):
    (home / "settings.yaml").write_bytes(settings.encode())
    outcomes = import_routes(home, home / "omniloop.toml", dry_run=False)
    return {name: (status, " ".join(remarks)) for status, name, remarks in outcomes}


def test_routes_refer_to_their_keys_and_say_what_they_leave_out(tmp_path, monkeypatch):
    monkeypatch.delenv("OMNILOOP_CONFIG", raising=False)
    monkeypatch.delenv("NOWHERE", raising=False)
    write(tmp_path / "omniloop.toml", '# Mine\n[providers.mine]\napi = "bedrock"')
    write(tmp_path / ".credentials.yaml", "version: 1\nrefs:\n  ANTHROPIC_API_KEY: 12345678\n")
    write(tmp_path / ".env", '\ufeffexport GATE="from-env-file"\r\nANTHROPIC_API_KEY=weaker\r\n')
    settings = """\ufeff
llm-pi-ai:
  providers:
    anthropic:
    amazon-bedrock: {apiKeyEnv: NOWHERE, headers: {AWS_REGION: eu-west-1}}
    gate:
      api: openai-responses
      baseURL: http://127.0.0.1:1/v1
      apiKeyEnv: GATE
      headers: {X-Team: blue, X-Api-Key: made-up-secret}
      timeoutMs: 5
      models: [{id: 4.10, contextWindow: 9000}, {id: big, contextWindow: 99000}, {id: c}]
    google: {apiKeyEnv: GATE}
    vague: {api: openai-completions, apiKeyEnv: GATE}
    computed: {api: openai-completions, baseURL: !!js process.env.URL }
    odd: {api: google-generative-ai, baseURL: "http://127.0.0.1:1"}
    login: {api: openai-completions, baseURL: "http://me:made-up-secret@127.0.0.1:1"}
    query: {api: openai-completions, baseURL: "http://127.0.0.1:1?key=made-up-secret"}
    mine: {api: openai-completions, baseURL: "http://127.0.0.1:1"}
""".replace("\n", "\r\n")

    outcomes = routes(tmp_path, settings)

    providers = load_config(tmp_path).providers
    assert list(providers) == ["mine", "anthropic", "amazon-bedrock", "gate"]
    assert read_key(providers["anthropic"]) == "12345678"
    assert "eu-west-1" in providers["amazon-bedrock"].base_url
    gate = providers["gate"]
    assert (gate.models, gate.context_window) == (["4.10", "big", "c"], 9000)
    assert (read_key(gate), gate.headers) == ("from-env-file", {"X-Team": "blue"})
    for name, words in {
        "amazon-bedrock": "has no NOWHERE",
        "gate": "X-Api-Key may hold a key, and was not copied. Left out: timeoutMs.",
        "google": "does not know its own",
        "vague": "does not know its own",
        "computed": "got `JavaScript`",
        "odd": "unknown value",
        "login": "holds a password",
        "query": "holds a password or a key",
        "mine": "another route of this name",
    }.items():
        assert words in outcomes[name][1]
    text = (tmp_path / "omniloop.toml").read_text()
    assert text.startswith("# Mine\n")
    assert not any(secret in text for secret in ("12345678", "from-env-file", "made-up-secret"))
    assert routes(tmp_path, settings)["gate"][0] == Status.PRESENT
    assert (tmp_path / "omniloop.toml").read_text() == text


def test_settings_that_do_not_parse_are_named_and_never_quoted(tmp_path):
    status, remark = routes(tmp_path, "a: b\nkey: made-up-secret: c\n")["settings.yaml"]
    assert (status, remark.endswith("is not valid YAML, at line 2.")) == (Status.SKIPPED, True)


def test_every_secret_of_the_home_is_kept_out_of_its_sessions(tmp_path):
    write(tmp_path / ".env", "GATE=made-up-1\nOTHER_TOKEN=made-up-2\nEDITOR=not-a-secret\n")
    logins = "refs: {A: made-up-3}\nrecords: {b: {payload: {refresh: made-up-4, key: made-up-5}}}"
    write(tmp_path / ".credentials.yaml", logins)
    provider = {
        "apiKeyEnv": "GATE",
        "baseURL": "http://127.0.0.1:1?key=made-up-6",
        "headers": {"Authorization": "Bearer made-up-7"},
        "childEnv": {"AWS_SECRET_ACCESS_KEY": "made-up-8"},
    }
    write(tmp_path / "settings.yaml", json.dumps({"llm-pi-ai": {"providers": {"p": provider}}}))

    printed = " ".join(f"made-up-{number}" for number in range(1, 9))

    assert redactor_for(tmp_path).clean(f"{printed} not-a-secret") == (
        "[redacted] " * 8 + "not-a-secret"
    )
