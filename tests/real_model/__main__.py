"""Runs each engine on each API of two servers that are not ours: `python -m tests.real_model`."""

import signal
import tempfile
import time
from functools import partial
from pathlib import Path

import click

from omniloop import grammar, v1
from omniloop.errors import OmniloopError
from omniloop.testing import LocalSystem, ScriptedModel
from omniloop.vocabulary import Api
from tests.driver_harness import PNG, write
from tests.plugins.error_lines import errors_in
from tests.real_model import litellm_proxy
from tests.real_model.server import APIS, MODEL_NAME, PATIENCE_SECONDS, LlamaServer
from tests.whole_task import cancel_in_mid_reply, do_whole_task, resume

_ENGINES = ("pi", "in-process", "codex", "claude-code")  # The quick ones come first.
_FINISHED = (v1.TURN_END_REASON_COMPLETED, v1.TURN_END_REASON_MAX_TOKENS)


@click.command()
@click.option("--only", type=click.Choice(["litellm", "llama.cpp"]))
@click.argument("engines", nargs=-1, type=click.Choice(_ENGINES))
def main(only, engines):
    failed = []
    try:
        with tempfile.TemporaryDirectory(prefix="omniloop-real-model-") as scratch:
            for name, run in (("litellm", _on_litellm), ("llama.cpp", _on_llama)):
                if only in (None, name):
                    (folder := Path(scratch, name)).mkdir()
                    failed += [f"{cell} on {name}" for cell in run(engines or _ENGINES, folder)]
    except OmniloopError as error:
        raise click.ClickException(str(error)) from error
    if failed:
        raise click.ClickException(f"These failed: {'; '.join(failed)}.")
    click.echo("Each engine worked on each API.")


def _on_litellm(engines, folder):
    def task(client, engine, api, workspace):
        done = do_whole_task(client, model, engine, f"{api}/{litellm_proxy.MODEL_NAME}", workspace)
        return f"the whole task, in {len(done.requests)} calls"

    with ScriptedModel() as model, litellm_proxy.litellm_proxy(folder, model) as url:
        key_file = write(folder / "key", litellm_proxy.KEY)
        routes = "".join(
            f'[providers.{api}]\napi = "{api}"\napi_key_file = "{key_file}"\n'
            f'base_url = "{url}{"" if api == Api.ANTHROPIC_MESSAGES else "/v1"}"\n'
            for api in APIS
        )
        for engine in engines:
            yield from _failures(engine, model, routes, folder / engine, task)


def _on_llama(engines, folder):
    with LlamaServer(folder / "llama.log") as server:
        for engine in engines:
            config = f"[engines.{engine}]\nstall_seconds = {PATIENCE_SECONDS}\n{server.routes()}"
            yield from _failures(engine, server, config, folder / engine, _talk)


def _talk(client, engine, api, workspace):
    """The model is too small to call tools, see images or be held to a right answer."""
    session_id = client.create_session(engine=engine, cwd=workspace, model=f"{api}/{MODEL_NAME}").id
    first = client.prompt(session_id, "What is the capital of France?", images=[PNG]).result()
    assert first.ended.reason in _FINISHED, first.ended
    cancel_in_mid_reply(client, session_id, "Tell me a long story about it.")
    last = resume(client, session_id, "And the capital of Italy?")
    assert last.ended.reason in _FINISHED, last.ended
    assert all(turn.text.strip() and turn.usage.output_tokens for turn in (first, last))
    grammar.check_log(client.watch(session_id))
    return repr(first.text[:60])


def _failures(engine, server, config, folder, task):
    """Runs the task on each API, prints how it went, and yields what failed."""
    (workspace := folder / "work").mkdir(parents=True)
    with LocalSystem(folder, server, [engine], config) as system, system.client() as client:
        for api in APIS:
            started, say = time.monotonic(), partial(click.echo, nl=False)
            say(f"{folder.parent.name}, {engine}, {api}: ")
            try:
                say(task(client, engine, api, workspace))
            except (AssertionError, TimeoutError, ValueError, StopIteration) as error:
                say(f"FAILED: {error!r}")
                yield f"{engine} over {api}"
            click.echo(f" ({time.monotonic() - started:.0f} s)")
        for service in ("router", engine):
            for error in errors_in(service, system.log(service)):
                click.echo(error.text)
                yield f"the log of {service}"


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Or the servers would stay.
    main()
