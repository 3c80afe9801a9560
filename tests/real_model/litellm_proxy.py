"""Runs LiteLLM's proxy in front of the scripted model. It rewrites each request and each reply."""

import json
import os
import socket
import subprocess
from contextlib import contextmanager

from omniloop.errors import OmniloopError
from omniloop.install.environment import share_dir
from omniloop.vocabulary import Api
from tests.support import eventually

KEY = "sk-made-up-litellm-key"
MODEL_NAME = "claude-sonnet-4-5"


@contextmanager
def litellm_proxy(folder, model):
    """Gives the proxy's URL. `make real-model` installs it, in an environment of its own."""
    upstream = {
        "model": f"anthropic/{MODEL_NAME}",
        "api_base": model.base_url(Api.ANTHROPIC_MESSAGES),
        "api_key": "sk-made-up-upstream-key",
    }
    config = {
        "model_list": [{"model_name": MODEL_NAME, "litellm_params": upstream}],
        "litellm_settings": {"drop_params": True, "telemetry": False},
        "general_settings": {"master_key": KEY, "cancel_on_disconnect": True},
    }
    (folder / "litellm.yaml").write_text(json.dumps(config))
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    command = [share_dir() / "litellm/bin/litellm", "--config", folder / "litellm.yaml"]
    command += ["--host", "127.0.0.1", "--port", str(port)]
    env = {"PATH": os.defpath, "HOME": str(folder), "AWS_EC2_METADATA_DISABLED": "true"}
    env |= {
        f"LITELLM_LOCAL_{name}": "True" for name in ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS")
    }
    log = folder / "litellm.log"

    def is_listening():
        if process.poll() is not None:
            raise OmniloopError(f"LiteLLM has stopped. Its log ends:\n{log.read_text()[-3000:]}")
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with (
        log.open("wb") as output,
        subprocess.Popen(command, cwd=folder, env=env, stdout=output, stderr=output) as process,
    ):
        try:
            eventually(is_listening, timeout=180)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()
