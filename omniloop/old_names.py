"""Keeps a module importable under the name that it had in an earlier release.

An old name gives the very same module object as the new one.
"""

import sys
from importlib import import_module
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType

NEW_NAMES = {
    "omniloop.attachments": "omniloop.content.attachments",
    "omniloop.channels": "omniloop.service.channels",
    "omniloop.cli.attend": "omniloop.cli.turn_follower",
    "omniloop.cli.demo.lanes": "omniloop.cli.demo.panels",
    "omniloop.cli.demo.performance": "omniloop.cli.demo.in_terminal",
    "omniloop.cli.demo.playground": "omniloop.cli.demo.in_console",
    "omniloop.cli.demo.routine": "omniloop.cli.demo.console_script",
    "omniloop.client.twins": "omniloop.client.blocking",
    "omniloop.console.calls": "omniloop.gateway.api",
    "omniloop.console.channel": "omniloop.gateway.event_stream",
    "omniloop.discovery": "omniloop.home.discovery",
    "omniloop.ids": "omniloop.content.ids",
    "omniloop.key_files": "omniloop.config.key_files",
    "omniloop.kit.budget": "omniloop.kit.session.budget",
    "omniloop.kit.connection": "omniloop.kit.session.connection",
    "omniloop.kit.connector": "omniloop.kit.session.connector",
    "omniloop.kit.content": "omniloop.kit.events.content",
    "omniloop.kit.interactions": "omniloop.kit.session.interactions",
    "omniloop.kit.keeper": "omniloop.kit.process.subreaper",
    "omniloop.kit.mcp_client": "omniloop.kit.tools.mcp_client",
    "omniloop.kit.outbox": "omniloop.kit.events.outbox",
    "omniloop.kit.pool": "omniloop.kit.serving.pool",
    "omniloop.kit.record": "omniloop.kit.session.record",
    "omniloop.kit.reply": "omniloop.kit.events.reply",
    "omniloop.kit.requests": "omniloop.kit.session.requests",
    "omniloop.kit.results": "omniloop.kit.session.results",
    "omniloop.kit.runtime": "omniloop.kit.serving.runtime",
    "omniloop.kit.sandbox_landlock": "omniloop.kit.process.sandbox_landlock",
    "omniloop.kit.servicer": "omniloop.kit.serving.servicer",
    "omniloop.kit.session_log": "omniloop.kit.events.session_log",
    "omniloop.kit.spares": "omniloop.kit.serving.spares",
    "omniloop.kit.toolbox": "omniloop.kit.tools.toolbox",
    "omniloop.kit.tracing": "omniloop.kit.events.tracing",
    "omniloop.kit.transcript": "omniloop.kit.events.transcript",
    "omniloop.kit.turn": "omniloop.kit.session.turn",
    "omniloop.live_config": "omniloop.config.live",
    "omniloop.schema_problems": "omniloop.content.schema_problems",
    "omniloop.schemas": "omniloop.content.schemas",
    "omniloop.status": "omniloop.service.status",
    "omniloop.supervisor.instance": "omniloop.supervisor.watched_process",
    "omniloop.supervisor.orders": "omniloop.supervisor.requests",
    "omniloop.supervisor.probes": "omniloop.supervisor.checks",
    "omniloop.supervisor.relay": "omniloop.supervisor.logs",
    "omniloop.tasks": "omniloop.service.tasks",
    "omniloop.text": "omniloop.content.text",
    "omniloop.usage": "omniloop.content.usage",
}


def spec_for(name: str) -> ModuleSpec | None:
    """Tells Python how to import an old name. It returns None for any other name."""
    return ModuleSpec(name, _Redirect()) if name in NEW_NAMES else None


class _Redirect(Loader):
    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(NEW_NAMES[module.__name__])
