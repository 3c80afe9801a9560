"""Has each engine finish a turn on the real model: `python -m tests.real_model [ENGINE ...]`."""

import signal
import tempfile
import time
from pathlib import Path

import click

from omniloop import grammar, v1
from omniloop.errors import OmniloopError
from omniloop.testing import LocalSystem
from omniloop.vocabulary import Api
from tests.plugins.error_lines import errors_in
from tests.real_model.server import MODEL_NAME, PATIENCE_SECONDS, LlamaServer

# The quick ones come first. Between them, the four use each of the server's APIs.
_API_OF = {
    "pi": Api.OPENAI_COMPLETIONS,
    "in-process": Api.ANTHROPIC_MESSAGES,
    "codex": Api.OPENAI_RESPONSES,
    "claude-code": Api.ANTHROPIC_MESSAGES,
}
_PROMPT = "What is the capital of France?"
_FINISHED = (v1.TURN_END_REASON_COMPLETED, v1.TURN_END_REASON_MAX_TOKENS)
# Claude Code has limits of its own on a silent model.
_CLAUDE_LIMITS = ("API_TIMEOUT_MS", "CLAUDE_STREAM_IDLE_TIMEOUT_MS")
_ENV = {
    "OMNILOOP_PASS_ENV": ",".join(_CLAUDE_LIMITS),
    **dict.fromkeys(_CLAUDE_LIMITS, str(PATIENCE_SECONDS * 1000)),
}


@click.command()
@click.argument("engines", nargs=-1, type=click.Choice(_API_OF))
def main(engines):
    """The model is too small to be held to a right answer, so any text will do."""
    try:
        with (
            tempfile.TemporaryDirectory(prefix="omniloop-real-model-") as scratch,
            LlamaServer(Path(scratch, "llama.log")) as server,
        ):
            failed = [e for e in engines or _API_OF if not _try_engine(e, server, Path(scratch, e))]
    except OmniloopError as error:
        raise click.ClickException(str(error)) from error
    if failed:
        raise click.ClickException(f"No sound turn on: {', '.join(failed)}.")
    click.echo("Each engine finished its turn.")


def _try_engine(engine, server, folder):
    """Runs one turn, prints how it went, and returns whether it was sound."""
    click.echo(f"{engine}, over {_API_OF[engine]}: {_PROMPT}")
    config = f"[engines.{engine}]\nstall_seconds = {PATIENCE_SECONDS}\n{server.routes()}"
    (workspace := folder / "work").mkdir(parents=True)
    started = time.monotonic()
    with LocalSystem(folder, server, [engine], config, _ENV) as system, system.client() as client:
        model = f"{_API_OF[engine]}/{MODEL_NAME}"
        session = client.create_session(engine=engine, cwd=workspace, model=model)
        result = client.prompt(session.id, _PROMPT).result()
        grammar.check_log(client.watch(session.id))
    usage = result.usage
    click.echo(
        f"  {result.text!r}\n"
        f"  {v1.TurnEndReason.Name(result.ended.reason)} in {time.monotonic() - started:.0f} s, "
        f"with {usage.input_tokens} tokens in and {usage.output_tokens} out"
    )
    logs = {service: system.log(service) for service in ("router", engine)}
    problems = [error.text for name, log in logs.items() for error in errors_in(name, log)]
    if result.ended.reason not in _FINISHED:
        problems.append(f"The turn did not finish. {result.ended.failure.message}")
    elif not (result.text.strip() and usage.output_tokens):
        problems.append("The turn has no text, or counted no tokens.")
    for problem in problems:
        click.echo(f"  {problem}")
    return not problems


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Or the server would stay.
    main()
