"""The real dsh, with the plugin in a home of its own and a provider that only dsh knows."""

import json
import re
import signal
import subprocess
from contextlib import contextmanager

from omniloop.dsh_import.home import open_log, session_folders
from omniloop.vocabulary import Api
from tests.cli.harness import TIMEOUT, Cli
from tests.support import eventually

KEY = "sk-only-dsh-has-this-key"
MODEL = "gpt-5.5"

# dsh would ask the model for a title, with the test's phrase in its prompt.
_PATCH = """\
- {{ id: session-title-llm, disabled: true }}
- id: agent-default-model
  config: {{ provider: mine, model: {model} }}
- id: llm-pi-ai
  config:
    providers:
      mine:
        api: openai-completions
        baseURL: {url}
        apiKeyEnv: MY_KEY
        models: [{{ id: {model}, contextWindow: 200000, maxTokens: 8000, input: [text, image] }}]
"""
# dsh's wheel has a package of its page's in a place where the page does not find it. The expression
# of the first row runs before anything is imported, and shows the way.
_FOR_THE_PAGE = """\
- id: timer
  disabled: !!js >-
    (globalThis.mended ??= process.getBuiltinModule("node:module").registerHooks({
    resolve: (name, context, next) => next(name, name === "@deepseek-ai/dsh-host-directory-picker"
    ? { ...context, parentURL: "file:///snapshot/node/node_modules/@deepseek-ai/dsh/node_modules/"
    + name + "-browse/lib/index.js" } : context) }), false)
- insert: [{ id: test-workspace, name: ./workspace.mjs }]
"""
_ADD_WORKSPACE = """\
export const inject = ["workspaceRegistry"];
export const apply = async (ctx) => void (await ctx.workspaceRegistry.create(process.cwd()));
"""


class Dsh:
    def __init__(self, system, root, workspace, profile="headless"):
        self.system, self.workspace, self.profile = system, workspace, profile
        self.home = root / "dsh"
        self.patch = self.home / "profiles" / profile / "cordis.patch.yml"
        self.patch.parent.mkdir(parents=True)
        url = system.model.base_url(Api.OPENAI_COMPLETIONS)
        rows = _PATCH.format(url=url, model=MODEL)
        self.patch.write_text(rows + _FOR_THE_PAGE * (profile == "web"))
        self.patch.with_name("workspace.mjs").write_text(_ADD_WORKSPACE)
        # Only the web profile has the credential service.
        self.key_file = self.home / (".credentials.yaml" if profile == "web" else ".env")
        self.key_file.touch(0o600)
        stored = f"version: 1\nrefs:\n  MY_KEY: {KEY}\n" if profile == "web" else f"MY_KEY={KEY}\n"
        self.key_file.write_text(stored)
        # As from a desktop: dsh has no variable of omniloop's.
        self.env = {name: it for name, it in system.env.items() if name != "OMNILOOP_HOME"}
        self.env |= {"DSH_HOME": str(self.home), "DSH_TELEMETRY_DISABLED": "1"}
        self.install()

    def install(self, *options):
        words = ("install", "dsh-plugin", "--profile", self.profile, *options)
        Cli(self.system, self.workspace)(*words, env={"DSH_HOME": str(self.home)})

    def use(self, engine):
        (self.home / "omniloop.json").write_text(json.dumps({"engine": engine}))

    def run(self, task, session_id=None, status=0, env=None):
        """Runs one task with no page, and returns what dsh has printed."""
        words = [*(["--session-id", session_id] if session_id else []), task]
        with self.started(*words, env=env) as process:
            assert process.wait(TIMEOUT) == status, self.output
        return self.output.strip()

    @contextmanager
    def started(self, *words, env=None):
        from deepseek_harness_runtime import bundled_runtime_path

        command = [bundled_runtime_path(), self.profile, *words]
        place = {"env": self.env | (env or {}), "cwd": self.workspace, "stdin": subprocess.DEVNULL}
        with (
            (self.home / "output").open("w") as output,
            subprocess.Popen(command, stdout=output, stderr=output, **place) as process,
        ):
            try:
                yield process
            finally:
                process.kill()

    @contextmanager
    def serving(self):
        """Gives the link to dsh's page, and then stops dsh as Ctrl-C does."""
        with self.started("--port", "0", "--no-open") as process:

            def link():
                assert process.poll() is None, self.output
                return re.search(r"http://\S+token=\S+", self.output)

            yield eventually(link)[0]
            process.send_signal(signal.SIGINT)
            process.wait(TIMEOUT)

    @property
    def output(self):
        return (self.home / "output").read_text()

    def logs(self):
        """dsh's stored sessions, oldest first."""
        written = (it for it in session_folders(self.home) if any(it.glob("session.*.zstd")))
        logs = [open_log(self.home, folder) for folder in written]
        return sorted(logs, key=lambda log: log.header.created_at)

    @property
    def session_id(self):
        return self.logs()[0].header.id

    def events(self, kind, log=0):
        return [event["data"] for event in self.logs()[log].events() if event["type"] == kind]

    def said(self, log=0):
        messages = (event["message"] for event in self.events("assistant/message", log))
        return [it["text"] for message in messages for it in message["content"] if "text" in it]

    def heard(self, log=0):
        return [message["content"][0]["text"] for message in self.events("user/message", log)]

    def binding(self, log=0):
        return self.events("plugin:omniloop/binding", log)[-1]
