"""`omniloop conformance`, on the real engines, on the example and on a faulty engine."""

import socket

import trustme

from omniloop.testing import Gate, Reply
from omniloop.testing.conformance import PROMISES
from tests.cli.harness import InProcessCli
from tests.conformance.conftest import FAULTY, chat_config, verdicts
from tests.systems import address_of


def test_the_example_passes_over_mutual_tls_and_what_it_lacks_is_skipped(alone, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        pem := tmp_path / "both.pem"
    )
    (tmp_path / "token").write_text("its-own-token\r\n")
    table = f'token_file = "{tmp_path}/token"\n[engines.chat.tls]\nca_file = "{tmp_path}/ca.pem"\n'
    address, cli = alone(
        "chat", chat_config(more=f'{table}cert_file = "{pem}"\nkey_file = "{pem}"')
    )
    tls = ("--ca-file", "ca.pem", "--cert-file", pem, "--key-file", pem)
    command = ("conformance", address, "--token-file", "token")

    output = cli(*command, *tls).stdout

    skipped = verdicts(output, "skipped")
    assert skipped["A prompt's image reaches the model"] == "It does not declare images."
    assert "no bash tool" in skipped["A tool call's result reaches both the log and the model"]
    assert output.endswith(f"Promises: {len(PROMISES) - 21} kept, 0 broken, 21 skipped.\n")
    assert cli(*command, *tls).stdout == output
    assert "No engine service answers" in cli.error(*command, *tls[:2])
    wrong = {"OMNILOOP_ENGINE_TOKEN": "wrong"}
    assert "refused the token" in cli.error("conformance", address, *tls, env=wrong)


def test_each_fault_of_a_faulty_engine_is_named(alone):
    address, cli = alone("chat", chat_config(FAULTY))

    broken = verdicts(cli("conformance", address, status=1).stdout, "broken")

    expected = [
        ("Every call needs the token", "Describe with a wrong token was not refused"),
        ("A turn logs its prompt", "joined deltas equal the final block"),
        ("A turn's usage", "(231, 7, 0), not (31, 7, 200)"),
        ("A refused key", "The key is in an event"),
        ("A session keeps its context", "did not get its earlier answer"),
        ("A history with no native state", "ended as completed, not as failed"),
        ("A steer reaches the model", "without the model having read the steer"),
        ("A prompt's image", "The model got no image"),
        ("A fork is cut", "a turn from after its checkpoint"),
        ("Deleting a session", "ended as completed, not as failed"),
    ]
    assert len(broken) == len(expected), broken
    for (promise, why), (start, words) in zip(broken.items(), expected, strict=True):
        assert promise.startswith(start)
        assert words in why


def test_a_service_that_a_router_uses_is_refused_and_loses_nothing(
    start_system, model, phrase, workspace
):
    system, gate = start_system(["chat"], chat_config()), Gate()
    model.on(phrase, Reply("Before, ", gate, "after."))
    cli, address = InProcessCli(system, workspace), address_of(system, "chat")
    with system.client() as client:
        session = client.create_session(engine="chat", cwd=workspace, model="completions/gpt-4.1")
        assert "A router is using" in cli.error("conformance", address)
        turn = client.prompt(session.id, phrase)
        gate.wait_reached()

        system.kill("router")
        assert "A router is using" in cli.error("conformance", address)
        system.start("router")

        gate.open()
        assert turn.result().text == "Before, after."


def test_a_bad_target_gets_one_line(alone):
    address, cli = alone("chat", chat_config())
    assert "not a folder" in cli.error("conformance", address, "--cwd", "/no/such/folder")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        closed = f"127.0.0.1:{unused.getsockname()[1]}"
        assert f"No engine service answers at {closed}" in cli.error("conformance", closed)
    assert "HOST:PORT" in cli.error("conformance", "nowhere", status=2)
    assert "go together" in cli.error("conformance", closed, "--key-file", "k", status=2)
