"""Defines the commands for setting up."""

import click
from click.shell_completion import shell_complete

from omniloop.cli.entry import COMPLETION_VARIABLE
from omniloop.cli.printable import one_line
from omniloop.cli.screen import Screen
from omniloop.errors import OmniloopError
from omniloop.home import engine_token, find_home, router_token
from omniloop.install import PI_VERSION, install_pi, install_sandbox_tools
from omniloop.install.acp_agents import ACP_AGENTS, install_acp_agent
from omniloop.supervisor.systemd import write_user_unit

_INSTALLABLE = ["pi", *ACP_AGENTS, "sandbox", "service", "dsh-plugin"]


@click.command()
@click.option("--profile", metavar="NAME", help="For dsh-plugin: dsh's profile. Default: web.")
@click.option("--remove", is_flag=True, help="For dsh-plugin: take it out again.")
@click.argument("what", type=click.Choice(_INSTALLABLE, case_sensitive=False))
def install(what: str, profile: str | None, remove: bool) -> None:
    """Fetch an engine or the sandbox tools, or set up systemd or dsh.

    "pi", "opencode" and "qwen-code" each come with a Node.js if need be, and try for the sandbox
    tools too. The last two are also added to the config. "sandbox" is bubblewrap. What the system
    already has is used as it is. "service" is a systemd user unit that runs `omniloop up`.
    "dsh-plugin" puts a picker of engines into the dsh of $DSH_HOME.
    """
    if what != "dsh-plugin" and (profile is not None or remove):
        raise click.UsageError("--profile and --remove go with dsh-plugin")
    with Screen() as screen:
        if what == "dsh-plugin":
            screen.out(one_line(_set_up_dsh("web" if profile is None else profile, remove=remove)))
            return
        if what == "service":
            screen.out(one_line(f"Wrote {write_user_unit(find_home())}. To start it, run:"))
            screen.out("systemctl --user daemon-reload && systemctl --user enable --now omniloop")
            return
        if what == "pi":
            install_pi(screen.step)
            screen.out(f"Pi {PI_VERSION} is installed.")
        if what in ACP_AGENTS:
            install_acp_agent(what, screen.step)
            screen.out(one_line(_add_to_config(what)))
        try:
            install_sandbox_tools(screen.step)
        except OmniloopError as error:
            if what == "sandbox":
                raise
            warning = f"Warning: there is no full sandbox yet. {error}"
            screen.note((one_line(warning), "warning"))
        if what == "sandbox":
            screen.out("The sandbox tools are installed.")


def _set_up_dsh(name: str, *, remove: bool) -> str:
    from omniloop.dsh_plugin.install import find_profile, install_plugin, remove_plugin

    profile = find_profile(name)
    if not remove:
        install_plugin(profile)
        return f"The plugin is installed in {profile}. Start dsh again to use it."
    if remove_plugin(profile):
        return f"The plugin is removed from {profile}. Start dsh again."
    return f"{profile} does not have the plugin."


def _add_to_config(name: str) -> str:
    from omniloop.config import config_path, load_config
    from omniloop.config.editing import editing, named_tables

    release, command = ACP_AGENTS[name]
    table = load_config(home := find_home()).engine(name)
    installed = f"{release.title} {release.version} is installed."
    if table.command or table.addresses or table.acp not in ([], command):
        return f"{installed} The config's [engines.{name}] names another, and is left as it is."
    with editing(config_path(home), f"engines.{name}") as document:
        named_tables(document, "engines").setdefault(name, {})["acp"] = command
    return f"{installed} To use it: omniloop run -e {name}"


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"], case_sensitive=False))
def completion(shell: str) -> None:
    """Print the script with which a shell completes commands."""
    root = click.get_current_context().find_root().command
    shell_complete(root, {}, "omniloop", COMPLETION_VARIABLE, f"{shell}_source")


@click.command()
@click.option("--engine", is_flag=True, help="The token that the router gives to engines instead.")
def token(engine: bool) -> None:
    """Print the token that hosts give to the router."""
    click.echo((engine_token if engine else router_token)(find_home(), create=True))
