"""Has a real dsh runtime write a home, with its own headless profile, against the scripted model.

The tests do that with the pinned runtime. `homes/0.1.5rc1` was written by that older release, which
dsh-omniloop was built against. Its logs hold dsh's own prompts (MIT, DeepSeek). To make it again:

    python -m tests.dsh_import.record RUNTIME_PROGRAM /srv/example
"""

import json
import subprocess
import sys
from pathlib import Path

from omniloop.install.programs import bin_dir
from omniloop.testing import Fail, Reasoning, Reply, ScriptedModel, Shell, ToolCall
from omniloop.vocabulary import Api
from tests.driver_harness import PNG, scratch_environment, write

KEY = "sk-made-up-dsh-key"
TASKS = ("Look at the dot", "Try in vain")


def write_home(program, root, model):
    """Returns the home. Its sessions worked in `root / "project"`."""
    home, project = root / "dsh", root / "project"
    write(home / ".credentials.yaml", f"version: 1\nrefs:\n  WORK_KEY: {KEY}\n").chmod(0o600)
    provider = {
        "api": "openai-completions",
        "baseURL": model.base_url(Api.OPENAI_COMPLETIONS),
        "apiKeyEnv": "WORK_KEY",
        "models": [{"id": "gpt-4.1", "contextWindow": 100_000, "input": ["text", "image"]}],
    }
    settings = {
        "llm-pi-ai": {"providers": {"work": provider}},
        "agent-default-model": {"provider": "work", "model": "gpt-4.1"},
    }
    patches = [{"id": plugin, "config": config} for plugin, config in settings.items()]
    patches += [
        {"id": plugin, "disabled": True}
        for plugin in ("session-title-llm", "session-log-deepseek", "llm-deepseek")
    ]
    write(home / "settings.yaml", json.dumps(settings, indent=2))
    write(root / "patch.yml", json.dumps(patches))
    write(project / "key.txt", KEY)
    (project / "dot.png").write_bytes(PNG)
    model.on(
        TASKS[0],
        Reply(Reasoning("Private musing"), "Looking.", Shell("cat key.txt")),
        ToolCall("read_image", {"file_path": "dot.png"}),
        ToolCall(
            "subagent",
            {"description": "Help", "prompt": "Name the colour", "run_in_background": False},
        ),
        "It is a green dot.",
    )
    model.on("Name the colour", "Green")
    model.on(TASKS[1], Fail(401))
    env = scratch_environment(root) | {"DSH_HOME": str(home), "DSH_TELEMETRY_DISABLED": "1"}
    env |= {"WORK_KEY": KEY, "PATH": f"{env['PATH']}:{bin_dir()}"}
    for task, status in zip(TASKS, (0, 1), strict=True):
        done = subprocess.run(
            [program, "--profile", "headless", "--patch", root / "patch.yml", task],
            env=env,
            cwd=project,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )
        assert done.returncode == status, done.stderr
    return home


if __name__ == "__main__":
    with ScriptedModel() as scripted:
        print(write_home(sys.argv[1], Path(sys.argv[2]), scripted))
