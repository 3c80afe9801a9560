"""Defines the commands that say what there is to choose from, and what is chosen by default."""

import click

from omniloop import v1
from omniloop.cli import options
from omniloop.cli.output import print_json, print_table
from omniloop.cli.router import connect
from omniloop.cli.screen import Piece
from omniloop.failures import describe_problem
from omniloop.vocabulary import NATIVE_ROUTE


@click.command()
@options.json_option
def engines(as_json: bool) -> None:
    """List the engines, and whether each can take a session."""
    with connect(every_engine=True) as router:
        found = router.all_engines()
        if as_json:
            print_json(found)
            return
        default = router.client.get_settings().default_engine
        rows = [_engine_row(engine, default) for engine in found]
        print_table(router.screen, ("engine", "product", "version", "turns", "state"), rows)


@click.command()
@options.json_option
def models(as_json: bool) -> None:
    """List the routes' models, and the engines that can use each.

    The prices are US dollars for a million tokens.
    """
    with connect(every_engine=True) as router:
        router.all_engines()
        found = router.client.list_models()
        if as_json:
            print_json(found)
        elif found:
            default = router.client.get_settings().default_model
            rows = [_model_row(model, default) for model in found]
            print_table(router.screen, ("model", "api", "engines", "context", "$ in/out"), rows)
        else:
            router.screen.note(
                "No route lists a model, so each engine uses its own login. To add one, run "
                "`omniloop init`, or put a [providers.NAME] table in omniloop.toml."
            )


@click.command()
@options.json_option
def mcp_servers(as_json: bool) -> None:
    """List the MCP servers that a session can name with --mcp."""
    with connect() as router:
        found = router.client.list_mcp_servers()
        if as_json:
            print_json(found)
        elif found:
            rows: list[list[Piece]] = [
                [(each.name, "accent"), each.transport, (each.problem.message, "bad")]
                for each in found
            ]
            print_table(router.screen, ("server", "transport", "problem"), rows)
        else:
            router.screen.note("There are none. Add an [mcp_servers.NAME] table to omniloop.toml.")


@click.command()
@options.json_option
@options.session_argument
def commands(session_id: str, as_json: bool) -> None:
    """List a session's slash commands, skills and instruction files."""
    with connect() as router:
        session = router.session(session_id)
        router.require_engine(session.engine)
        router.screen.activity("Opening the session")
        found = router.client.list_commands(session.id)
        router.screen.activity("")
        if as_json:
            print_json([found])
            return
        rows = map(_command_row, found.commands)
        print_table(router.screen, ("command", "scope", "description"), rows, cut=True)
        if found.context_files:
            router.screen.out()
            files = [(file.scope, file.path) for file in found.context_files]
            print_table(router.screen, ("scope", "instructions in force"), files)


@click.command()
@click.option("-e", "--default-engine", metavar="ID", help="For sessions that name none.")
@click.option(
    "-m",
    "--default-model",
    metavar="ROUTE/MODEL",
    help="For sessions that name none. '' for each engine's own login.",
)
@click.option(
    "--show-picker/--hide-picker", default=None, help="Whether hosts let people pick the engine."
)
@options.json_option
def settings(
    default_engine: str | None, default_model: str | None, show_picker: bool | None, as_json: bool
) -> None:
    """Show or change the default engine and model.

    A change takes effect at once, and only on new sessions.
    """
    with connect() as router:
        if (default_engine, default_model, show_picker) == (None, None, None):
            stored = router.client.get_settings()
        else:
            stored = router.client.update_settings(
                default_engine=default_engine,
                default_model=default_model,
                show_engine_picker=show_picker,
            )
        if as_json:
            print_json([stored])
            return
        facts = {
            "Default engine": stored.default_engine,
            "Default model": stored.default_model or f"{NATIVE_ROUTE} (each engine's own login)",
            "Engine picker": "shown" if stored.show_engine_picker else "hidden",
        }
        print_table(router.screen, (), [[(name, "faint"), value] for name, value in facts.items()])


def _engine_row(engine: v1.Engine, default: str) -> list[Piece]:
    state: Piece = ("ready", "good")
    if not engine.available:
        state = (describe_problem(engine.problem), "bad")
    elif engine.description.warnings:
        state = ("ready, with warnings: see `omniloop doctor`", "warning")
    turns = str(sum(instance.running_turns for instance in engine.instances))
    description = engine.description
    name = _marked(engine.id, default)
    return [name, description.display_name, description.runtime_version, turns, state]


def _model_row(model: v1.Model, default: str) -> list[Piece]:
    users: Piece = ", ".join(model.engines) or ("none", "warning")
    if model.HasField("problem"):
        users = (describe_problem(model.problem), "bad")
    window, prices = model.description.context_window, model.description.prices
    price = f"{prices[0].input:g}/{prices[0].output:g}" if prices else "unknown"
    context = f"{window:,}" if window else "unknown"
    return [_marked(model.id, default), model.api, users, context, price]


def _command_row(command: v1.Command) -> list[Piece]:
    scope = f"{command.scope} skill" if command.is_skill else command.scope
    hint = f" Takes: {command.argument_hint}" if command.argument_hint else ""
    return [(f"/{command.name}", "accent"), scope, command.description + hint]


def _marked(name: str, default: str) -> Piece:
    return (f"{name} (default)" if name == default else name, "accent")
