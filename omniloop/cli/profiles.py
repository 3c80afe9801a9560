"""Fills a command's options from a table under `[profiles]` in the config."""

import click

from omniloop.errors import OmniloopError
from omniloop.home import find_home


def _load(context: click.Context, _: click.Parameter, name: str | None) -> None:
    if name is None or context.resilient_parsing:
        return
    from omniloop.cli.commands.run import run
    from omniloop.config import config_path, load_config

    profiles = load_config(find_home()).profiles
    chosen = next((it for it in profiles if it.lower() == name.strip().lower()), None)
    if chosen is None:
        raise OmniloopError(
            f"{config_path(find_home())} has no [profiles.{name.strip()}]. "
            f"Its profiles: {', '.join(profiles) or 'none'}."
        )
    known = {flag: it for it in run.params for flag in it.opts if flag != "--profile"}
    context.default_map = defaults = {}
    for key, value in profiles[chosen].items():
        option = known.get(f"--{key.strip().lower().replace('_', '-')}")
        if not (isinstance(option, click.Option) and option.name):
            raise OmniloopError(f"profiles.{chosen}.{key} is no option of `omniloop run`.")
        if isinstance(value, list) and not option.multiple:
            raise OmniloopError(f"profiles.{chosen}.{key} takes one value, and no list.")
        values = [str(each) for each in (value if isinstance(value, list) else [value])]
        own = next((it for it in context.command.params if it.name == option.name), option)
        defaults[option.name] = values if own.multiple else values[0]


profile_option = click.option(
    "--profile",
    metavar="NAME",
    is_eager=True,
    expose_value=False,
    callback=_load,
    help="Take the options that you leave out from this profile in the config.",
)


def is_from_profile(name: str) -> bool:
    """Tells whether the running command has an option's value only from its profile."""
    source = click.get_current_context().get_parameter_source(name)
    return source is click.core.ParameterSource.DEFAULT_MAP


def refuse_unused_keys() -> None:
    """Refuses a profile that sets what the running command has no option for."""
    context = click.get_current_context()
    if unused := set(context.default_map or ()) - {it.name for it in context.command.params}:
        words = ", ".join(sorted(unused))
        raise OmniloopError(f"`omniloop {context.info_name}` cannot keep the profile's {words}.")
