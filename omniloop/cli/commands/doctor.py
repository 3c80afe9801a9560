"""Defines `omniloop doctor`."""

import platform
import sys
from collections.abc import Sequence
from importlib.metadata import version
from textwrap import wrap

import click

from omniloop import v1
from omniloop.cli.exits import Exit
from omniloop.cli.output import describe_usage, print_table
from omniloop.cli.router import RouterConnection, connect
from omniloop.cli.screen import Piece, Style, width_of
from omniloop.config import PermissionsConfig, config_path, load_config
from omniloop.content.text import count, public_url
from omniloop.permissions import ALL_REGISTRIES, read_network
from omniloop.supervisor.locks import Lock

_NAME_COLUMNS = 24


@click.command()
@click.option("--call", is_flag=True, help="Also make one small call on each route.")
def doctor(call: bool) -> None:
    """Check versions, sandboxes and routes, and say what to fix.

    Without --call it calls no model. The exit status is 1 if there is a problem, and 0 if there
    are only warnings.
    """
    with connect(every_engine=True) as router:
        engines = router.all_engines()
        routes = _routes(router)
        sections = [_system(router, engines, routes), *(_engine(e, routes) for e in engines)]
        if call:
            sections.append(_calls(router, routes))
        for section in sections:
            router.screen.out(*section.title)
            print_table(router.screen, (), section.rows, indent="  ")
            router.screen.out()
        problems = sum(section.problems for section in sections)
        verdict = f"Found {count(problems, 'problem')}." if problems else "Found no problem."
        router.screen.out((verdict, "bad" if problems else "good"))
    raise click.exceptions.Exit(Exit.ERROR if problems else 0)


class _Section:
    def __init__(self, *title: Piece) -> None:
        self.title = title
        self.rows: list[list[Piece]] = []
        self.problems = 0

    def fact(self, name: str, value: str, style: Style = "plain") -> None:
        width = width_of(sys.stdout)
        # Neither a path nor a fix is broken, so that they can be copied.
        lines = [value] if value else []
        if width and name != "Fix":
            room = max(width - _NAME_COLUMNS, _NAME_COLUMNS)
            lines = wrap(value, room, break_long_words=False, break_on_hyphens=False)
        for number, line in enumerate(lines):
            self.rows.append([("" if number else name, "faint"), (line, style)])

    def warn(self, problem: v1.Problem) -> None:
        self.fact("Warning", problem.message, "warning")
        self.fact("Fix", problem.fix, "strong")

    def fault(self, problem: v1.Problem) -> None:
        self.problems += 1
        self.fact("Problem", problem.message, "bad")
        self.fact("Fix", problem.fix, "strong")


def _routes(router: RouterConnection) -> dict[str, v1.Model]:
    """Returns one model of each route, since a model carries its route's API, URL and problem."""
    routes: dict[str, v1.Model] = {}
    for model in router.client.list_models():
        routes.setdefault(model.id.partition("/")[0], model)
    if router.home:  # The router does not name a route that lists no model.
        for name, route in load_config(router.home).providers.items():
            routes.setdefault(name, v1.Model(api=route.api, base_url=public_url(route.base_url)))
    return routes


def _system(
    router: RouterConnection, engines: Sequence[v1.Engine], routes: dict[str, v1.Model]
) -> _Section:
    section = _Section(("omniloop", "strong"))
    section.fact("Version", f"{version('omniloop')}, Python {platform.python_version()}")
    section.fact("Environment", sys.prefix)
    where = router.client.address
    if router.home:
        path = config_path(router.home)
        section.fact("Home", str(router.home))
        section.fact("Config", str(path) if path.exists() else f"none (it would be {path})")
        if Lock.ON_DEMAND.is_held(router.home):
            where = "started for this command; `omniloop up` keeps one running"
    section.fact("Router", where)
    if problem := router.port_problem():
        section.warn(v1.Problem(message=problem))
    settings = router.client.get_settings()
    section.fact("Default engine", settings.default_engine)
    if all(engine.id != settings.default_engine for engine in engines):
        message = "The default engine is not one of the engines."
        section.fault(v1.Problem(message=message, fix="omniloop settings --default-engine ID"))
    section.fact("Default model", settings.default_model or "each engine's own login")
    for name, route in routes.items():
        if route.HasField("problem"):
            message = f"Route {name}: {route.problem.message}"
            section.fault(v1.Problem(message=message, fix=route.problem.fix))
    for server in router.client.list_mcp_servers():
        if server.HasField("problem"):
            section.fault(server.problem)
    if router.home and any(engine.description.enforces_limits for engine in engines):
        _advise_limits(section, load_config(router.home).permissions)
    return section


def _advise_limits(section: _Section, config: PermissionsConfig) -> None:
    risks, lines = [], []
    if not read_network(config.network).mode:
        risks.append("reach any host, on some engines")
        lines.append(f'network = ["{ALL_REGISTRIES}"]')
    if not config.hide_credentials:
        risks.append("read your keys and logins")
        lines.append("hide_credentials = true")
    if risks:
        message = f"By default, a tool in a sandbox can {', and '.join(risks)}."
        fix = f"In the config, under [permissions], set {' and '.join(lines)}"
        section.warn(v1.Problem(message=message, fix=fix))


def _calls(router: RouterConnection, routes: dict[str, v1.Model]) -> _Section:
    section = _Section(("Calls", "strong"))
    default = router.client.get_settings().default_model
    if not routes:
        section.warn(v1.Problem(message="There is no route to call.", fix="omniloop init"))
    for name, route in routes.items():
        model = default if default.startswith(f"{name}/") else route.id
        if not model:
            section.warn(v1.Problem(message=f"The route {name} lists no model to call."))
        elif not route.HasField("problem"):  # That has been counted above.
            router.screen.activity(f"Calling {model}")
            _add_call(section, model, router.client.check_model(model))
    router.screen.activity("")
    return section


def _add_call(section: _Section, model: str, check: v1.ModelCheck) -> None:
    if check.HasField("failure"):
        section.fault(v1.Problem(message=f"{model}: {check.failure.code}. {check.failure.message}"))
    else:
        answer = f"{model} answered in {check.seconds:.1f} s: {describe_usage(check.usage)}"
        section.fact("Works", answer, "good")


def _engine(engine: v1.Engine, routes: dict[str, v1.Model]) -> _Section:
    about = engine.description
    section = _Section((engine.id, "strong"), (f"  {about.display_name}".rstrip(), "faint"))
    if engine.HasField("description"):
        installed = about.runtime_version or "not installed"
        is_tested = about.runtime_version == about.tested_version
        style: Style = "plain" if is_tested else "warning"
        section.fact("Version", f"{installed} (tested with {about.tested_version})", style)
        section.fact("Sandbox", about.sandbox_backend or "none")
    for instance in engine.instances:
        state = "draining" if instance.draining else f"omniloop {about.service_version}"
        section.fact("Service", f"{instance.address}, {state if instance.connected else 'silent'}")
    for name, route in routes.items() if about.apis else ():
        if route.api not in (*about.apis, *about.translated_apis):
            section.fact(f"Route {name}", f"not used: it does not speak {route.api}", "faint")
        elif route.HasField("problem"):
            section.fact(f"Route {name}", "not used: see its problem above", "warning")
        else:
            how = route.api if route.api in about.apis else f"translated into {route.api}"
            section.fact(f"Route {name}", f"{route.base_url} ({how})")
    section.fact("Without a route", about.fallback)
    if not engine.available:
        section.fault(engine.problem)
    for warning in about.warnings:
        section.warn(warning)
    return section
