"""Defines the options and arguments that several commands share."""

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import click

from omniloop import v1
from omniloop.cli import completion, piped_input
from omniloop.cli.json_files import read_tools
from omniloop.cli.printable import one_line
from omniloop.cli.profiles import is_from_profile, profile_option
from omniloop.cli.prompt_command import DASH_ADVICE
from omniloop.cli.router import RouterConnection
from omniloop.cli.screen import Screen
from omniloop.client.arguments import image_bytes
from omniloop.content.attachments import describe_image
from omniloop.content.text import fenced, quoted_file
from omniloop.errors import OmniloopError
from omniloop.limits import MAX_BUDGET_DOLLARS, MAX_BUDGET_SECONDS, MAX_PROMPT_BYTES
from omniloop.vocabulary import ALL_REASONING_EFFORTS, Approvals, Sandbox

F = TypeVar("F", bound=Callable[..., Any])

session_argument = click.argument(
    "session_id", metavar="SESSION", shell_complete=completion.sessions
)
sessions_argument = click.argument(
    "session_ids", metavar="SESSION...", nargs=-1, required=True, shell_complete=completion.sessions
)
label_option = click.option(
    "--label", "labels", metavar="NAME=VALUE", multiple=True, help="A label. Repeatable."
)
file_option = click.option(
    "--file", "files", metavar="FILE", multiple=True, help="Add a file to the prompt. Repeatable."
)
words_argument = click.argument("words", metavar="PROMPT", nargs=-1)
json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print protobuf JSON, an object a line."
)
verbose_option = click.option(
    "-v", "--verbose", is_flag=True, help="Show all tool output, and the engine's own events."
)
image_option = click.option(
    "-i", "--image", "images", metavar="FILE", multiple=True, help="Attach an image. Repeatable."
)
max_seconds_option = click.option(
    "--max-seconds",
    type=click.FloatRange(0, MAX_BUDGET_SECONDS, min_open=True),
    metavar="S",
    help="Stop a turn after S seconds.",
)
max_cost_option = click.option(
    "--max-cost",
    type=click.FloatRange(0, MAX_BUDGET_DOLLARS, min_open=True),
    metavar="USD",
    help="Stop a turn once USD dollars are spent.",
)


def one_of(*names: str) -> click.Choice[str]:
    """Returns a choice that takes its names in any letter case."""
    return click.Choice([str(name) for name in names], case_sensitive=False)


_ENGINE_OPTIONS = (
    click.option(
        "-e",
        "--engine",
        metavar="ID",
        help="One of `omniloop engines`.",
        shell_complete=completion.engines,
    ),
    click.option(
        "-m",
        "--model",
        metavar="ROUTE/MODEL",
        help="One of `omniloop models`.",
        shell_complete=completion.models,
    ),
)
_CONTINUING_OPTIONS = (
    click.option(
        "-s",
        "--session",
        "session_id",
        metavar="SESSION",
        help="Go on in this session.",
        shell_complete=completion.sessions,
    ),
    click.option(
        "-c", "--continue", "continues", is_flag=True, help="Go on in this folder's latest session."
    ),
)
cwd_option = click.option("--cwd", metavar="DIR", help="The workspace.")
sandbox_option = click.option("--sandbox", type=one_of(*Sandbox), help="Where tools may write.")
mcp_option = click.option(
    "--mcp",
    "mcp_servers",
    metavar="NAME",
    multiple=True,
    help="One of `omniloop mcp-servers`. Repeatable.",
)
_TRUST_OPTIONS = (
    click.option("--approvals", type=one_of(*Approvals), help="Whether the agent may ask."),
    click.option(
        "--trust-workspace/--no-trust-workspace",
        default=None,
        help="Run the workspace's own hooks, extensions and MCP commands.",
    ),
    click.option(
        "--trust-user-settings/--no-trust-user-settings",
        default=None,
        help="Run the hooks and MCP servers in your own settings for the engine.",
    ),
)
_LIMIT_OPTIONS = (
    click.option(
        "--network",
        metavar="HOSTS",
        multiple=True,
        help="Where tools may connect: none, all, default, or hosts such as pypi,example.com.",
    ),
    click.option(
        "--hide-credentials/--no-hide-credentials",
        default=None,
        help="Hide your keys and logins from tools.",
    ),
    click.option(
        "--add-dir", "add_dirs", metavar="DIR", multiple=True, help="A writable folder. Repeatable."
    ),
    click.option(
        "--allow",
        metavar="RULE",
        multiple=True,
        help="Needs no approval: command:PREFIX, folder:PATH or host:NAME. Repeatable.",
    ),
    click.option("--deny", metavar="RULE", multiple=True, help="Is always refused. Repeatable."),
)
_EFFORT_OPTION = click.option(
    "--effort", type=one_of(*ALL_REASONING_EFFORTS), help="How hard the model reasons."
)
_SESSION_OPTIONS = (
    *(profile_option, cwd_option, sandbox_option, *_TRUST_OPTIONS, *_LIMIT_OPTIONS, _EFFORT_OPTION),
    click.option("--title", metavar="TEXT", help="For lists of sessions."),
)
_AGENT_OPTIONS = (
    click.option(
        "--env",
        metavar="NAME[=VALUE]",
        multiple=True,
        help="A variable for the tools, by default with your value. Repeatable.",
    ),
    click.option("--instructions", metavar="TEXT", help="Add to the engine's system prompt."),
)
_NEW_SESSION_OPTIONS = (
    label_option,
    *_AGENT_OPTIONS,
    click.option(
        "--tools",
        "tools_file",
        metavar="FILE",
        help="A JSON list of tools that you answer with `respond`.",
    ),
    mcp_option,
)
_WORKTREE_OPTIONS = (
    click.option("--base", metavar="REF", help="Start the worktree from this commit or branch."),
    click.option("--uncommitted", is_flag=True, help="Bring uncommitted work into the worktree."),
    click.option(
        "--include",
        metavar="PATTERN",
        multiple=True,
        help="Ignored files to copy into the worktree, such as .env. Repeatable.",
    ),
    click.option(
        "--setup", metavar="COMMAND", help="Run this in the new worktree, in the sandbox."
    ),
)
_PLAN_OPTION = click.option(
    "--plan", is_flag=True, help="Plan first, and act once the plan is approved."
)
_OF_ONE_SESSION = (
    click.option("--worktree", is_flag=True, help="Work in a git worktree and branch of its own."),
    _PLAN_OPTION,
)


def session_options(command: F) -> F:
    """Adds an option for each field of `SessionOptions`."""
    new = (*_NEW_SESSION_OPTIONS, *_OF_ONE_SESSION, *_WORKTREE_OPTIONS)
    return hand_off_options(_with(new, command))


def continuing_options(command: F) -> F:
    """Adds the options that `SessionOptions.open` takes."""
    return _with(_CONTINUING_OPTIONS, command)


def hand_off_options(command: F) -> F:
    """Adds an option for each field that a hand-off can change."""
    return _with((*_ENGINE_OPTIONS, *_SESSION_OPTIONS), command)


def comparison_options(command: F) -> F:
    """Adds an option for each field that the sessions of a comparison share."""
    return _with((*_SESSION_OPTIONS, *_NEW_SESSION_OPTIONS, *_WORKTREE_OPTIONS), command)


def editor_options(command: F) -> F:
    """Adds an option for each field that all of an editor's new sessions can share."""
    shared = (profile_option, sandbox_option, *_TRUST_OPTIONS, *_LIMIT_OPTIONS, _EFFORT_OPTION)
    return _with((*_ENGINE_OPTIONS, *shared, *_AGENT_OPTIONS, _PLAN_OPTION, mcp_option), command)


def limit_options(command: F) -> F:
    """Adds the options that say what a session's tools may reach."""
    return _with((cwd_option, sandbox_option, *_LIMIT_OPTIONS), command)


def _with(options: Sequence[Callable[[F], F]], command: F) -> F:
    for option in reversed(options):
        command = option(command)
    return command


@dataclass
class SessionOptions:
    """Holds what the options ask of a session. None means the default, or no change."""

    engine: str | None = None
    model: str | None = None
    cwd: str | None = None
    sandbox: str | None = None
    approvals: str | None = None
    trust_workspace: bool | None = None
    effort: str | None = None
    title: str | None = None
    instructions: str | None = None
    tools_file: str | None = None
    mcp_servers: Sequence[str] = ()
    trust_user_settings: bool | None = None
    network: Sequence[str] = ()
    hide_credentials: bool | None = None
    add_dirs: Sequence[str] = ()
    allow: Sequence[str] = ()
    deny: Sequence[str] = ()
    env: Sequence[str] = ()
    worktree: bool = False
    base: str | None = None
    uncommitted: bool = False
    include: Sequence[str] = ()
    setup: str | None = None
    plan: bool = False
    labels: Sequence[str] = ()

    def __post_init__(self) -> None:
        self.engine = self.engine and self.engine.strip()
        self.mcp_servers = [name.strip() for name in self.mcp_servers]
        self._tools = read_tools(self.tools_file) if self.tools_file else []
        if not self.worktree and (self.base or self.uncommitted or self.include or self.setup):
            message = "--base, --uncommitted, --include and --setup need --worktree"
            raise click.UsageError(message, click.get_current_context())

    def open(
        self, router: RouterConnection, session_id: str | None, continues: bool, **more: Any
    ) -> tuple[v1.Session, bool]:
        """Returns the session to work in, and whether it is new. `more` is for a new one."""
        from omniloop.cli.unseen_keys import unseen_keys_warning

        if session_id is not None:
            if continues and not is_from_profile("continues"):
                raise click.UsageError("Give --session or --continue, not both")
            session = self.apply_to(router, router.session(session_id))
        elif continues:
            session = self.apply_to(router, router.latest_session_in(folder_named(self.cwd)))
        else:
            session = self.create(router, **more)
        router.warn(unseen_keys_warning(router.home, session.model))
        return session, session_id is None and not continues

    def create(
        self, router: RouterConnection, parent: v1.Session | None = None, **more: Any
    ) -> v1.Session:
        """Makes the session."""
        inherited = parent.engine if parent else ""
        router.require_engine(
            inherited or self.engine or router.client.get_settings().default_engine
        )
        router.screen.activity("Making the worktree" if self.worktree else "")
        session = router.client.create_session(
            engine=self.engine,
            parent_id=parent.id if parent else None,
            **more | self.for_new_session(has_parent=parent is not None),
        )
        router.screen.activity("")
        router.warn(session.route_problem)
        return session

    def for_new_session(self, *, has_parent: bool = False) -> dict[str, Any]:
        """Returns the arguments of `create_session`, but for the engine and the parent."""
        worktree = v1.WorktreeOptions(
            base=(self.base or "").strip(),
            uncommitted=self.uncommitted,
            include=_listed(self.include),
            setup=self.setup or "",
        )
        return {
            "cwd": folder_named(self.cwd) if self.cwd or not has_parent else None,
            "worktree": worktree if self.worktree else False,
            **self.changes(),
        }

    def hand_off(
        self,
        router: RouterConnection,
        source: v1.Session,
        turn_id: str | None,
        context_tokens: int | None,
    ) -> v1.Session:
        """Makes the session that goes on from `source`."""
        router.require_engine(self.engine or source.engine)
        return router.client.hand_off_session(
            source.id,
            engine=self.engine,
            turn_id=turn_id,
            context_tokens=context_tokens,
            cwd=folder_named(self.cwd) if self.cwd else None,
            **self.changes(),
        )

    def apply_to(self, router: RouterConnection, session: v1.Session) -> v1.Session:
        """Changes a session. An option for what cannot change may only repeat the present value."""
        if self.engine and self.engine != session.engine and not is_from_profile("engine"):
            raise OmniloopError(
                f"That session runs on {session.engine}, and always will. To go on with another "
                f"engine, run: omniloop handoff {session.id} -e {self.engine}"
            )
        if is_from_profile("cwd"):
            self.cwd = None
        if self.cwd and str(folder_named(self.cwd).resolve()) not in (
            session.cwd,
            session.worktree.source,
        ):
            raise OmniloopError(
                f"That session works in {session.cwd}. If that folder was moved, run: "
                f"omniloop move {session.id} NEW_PLACE"
            )
        if self.worktree and not (session.HasField("worktree") or is_from_profile("worktree")):
            raise OmniloopError(
                f"That session has no worktree. For a fork in one, run: "
                f"omniloop rewind {session.id} --to TURN"
            )
        router.require_engine(session.engine)
        changes = self.changes()
        if not changes:
            return session
        changed = router.client.update_session(session.id, **changes)
        if turn_id := changed.unchanged_turn_id:
            router.screen.note(
                one_line(f"The change holds once the running turn, {turn_id}, ends.")
            )
        return changed

    def changes(self) -> dict[str, Any]:
        """Returns the arguments of `update_session` that the options set."""
        fields = {
            "model": self.model,
            "reasoning_effort": self.effort,
            "sandbox": self.sandbox,
            "approvals": self.approvals,
            "trust_workspace": self.trust_workspace,
            "title": self.title,
            "instructions": self.instructions,
            "tools": self._tools if self.tools_file else None,
            "mcp_servers": _listed(self.mcp_servers),
            "labels": read_labels(self.labels) or None,
            "planning": self.plan or None,
            "trust_user_settings": self.trust_user_settings,
            "network": self.network or None,
            "hide_credentials": self.hide_credentials,
            "add_dirs": _listed([os.path.expanduser(path) for path in self.add_dirs]),  # noqa: PTH111
            "allow": _listed(self.allow),
            "deny": _listed(self.deny),
            "env": dict(map(_variable, filter(None, self.env))) if self.env else None,
        }
        return {name: value for name, value in fields.items() if value is not None}


def folder_named(typed: str | None) -> Path:
    """Returns the folder that was typed, or else the current one."""
    try:
        return Path(typed or ".").expanduser().absolute()
    except FileNotFoundError:
        raise OmniloopError("The current folder no longer exists.") from None
    except RuntimeError:
        raise OmniloopError(f"Cannot tell whose home {typed} is in.") from None


def read_labels(given: Sequence[str], *, needs_values: bool = True) -> dict[str, str]:
    """Reads each NAME=VALUE."""
    if needs_values and (bare := [each for each in given if "=" not in each]):
        raise OmniloopError(f"A label is NAME=VALUE, and {bare[0]!r} has no value.")
    parts = (each.partition("=") for each in given)
    return {name.strip(): value.strip() for name, _, value in parts}


def _listed(given: Sequence[str]) -> list[str] | None:
    """An option that is left out changes nothing. One that is given as "" empties its list."""
    return [item.strip() for item in given if item.strip()] if given else None


def _variable(given: str) -> tuple[str, str]:
    name, has_value, value = given.partition("=")
    name = name.strip()
    if not has_value and name not in os.environ:
        raise OmniloopError("--env takes NAME=VALUE, or the name of a variable that is set.")
    return name, value if has_value else os.environ[name]


def read_prompt(words: Sequence[str], *, has_images: bool, files: Sequence[str] = ()) -> str:
    """Joins the words, what is piped in, and the files into a prompt.

    With no words, or with "-" as the last, it waits for stdin for as long as that takes.
    """
    if words[-1] == "-" if words else not sys.stdin.isatty():
        words, piped = words[:-1], sys.stdin.buffer.read(MAX_PROMPT_BYTES + 1)
    else:
        piped = piped_input.read_if_ours(MAX_PROMPT_BYTES + 1, _warn)
    if words and b"@" in piped:  # Or someone else's diff could name files to add.
        piped = fenced(piped.decode("utf-8-sig", "surrogateescape")).encode(
            errors="surrogateescape"
        )
    parts = [" ".join(words).encode(errors="surrogateescape"), piped, *map(_quoted, files)]
    if sum(map(len, parts)) > MAX_PROMPT_BYTES:
        raise OmniloopError(f"The prompt is longer than {MAX_PROMPT_BYTES:,} bytes.")
    try:
        text = "\n\n".join(part.decode("utf-8-sig") for part in parts if part).strip()
    except UnicodeError:
        raise OmniloopError("The prompt is not UTF-8 text.") from None
    if not text and not has_images:
        raise click.UsageError(f"The prompt is empty. {DASH_ADVICE}", click.get_current_context())
    return text


def _warn(words: str) -> None:
    Screen().note((f"Warning: {words}", "warning"))


def _quoted(path: str) -> bytes:
    try:
        with Path(path).open("rb") as file:
            data = file.read(MAX_PROMPT_BYTES + 1)
    except OSError as error:
        raise OmniloopError(f"Cannot read {path}: {error.strerror}.") from None
    if b"\0" in data:
        raise OmniloopError(f"{path} is not UTF-8 text. For an image, use --image.")
    return quoted_file(path, data.decode("utf-8-sig", errors="replace")).encode(errors="replace")


def read_image(path: str) -> bytes:
    """Returns the bytes of an image file, and refuses any other kind of file."""
    data = image_bytes(path)
    if describe_image(data) is None:
        raise OmniloopError(f"{path} is not a PNG, JPEG, GIF or WebP image.")
    return data
