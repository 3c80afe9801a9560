"""llama.cpp's server on loopback. It speaks the Messages, Responses and Chat Completions APIs."""

import os
import socket
import subprocess
import urllib.request

from omniloop.errors import OmniloopError
from omniloop.install.programs import Program, ensure
from omniloop.vocabulary import Api
from tests.real_model.weights import CONTEXT_TOKENS, ensure_weights
from tests.support import eventually

LLAMA_SERVER = Program(
    "llama-server", "llama.cpp", "llama.cpp (https://github.com/ggml-org/llama.cpp)"
)
APIS = (Api.ANTHROPIC_MESSAGES, Api.OPENAI_RESPONSES, Api.OPENAI_COMPLETIONS)
MODEL_NAME = "smollm2"
MAX_OUTPUT_TOKENS = 40
"""The model rambles."""
PATIENCE_SECONDS = 1800
"""On one core, the server is silent for minutes while it reads a long system prompt."""


class LlamaServer:
    """Gets the program and the model when it is made, and serves inside a `with` block.

    It has a `ScriptedModel`'s `url` and `base_url`, so a `LocalSystem` takes it as its model.
    """

    def __init__(self, log_path, progress=print):
        self._program = ensure(LLAMA_SERVER, progress)
        self._weights = ensure_weights(progress)
        self._log_path = log_path

    def __enter__(self):
        with socket.create_server(("127.0.0.1", 0)) as unused:
            port = unused.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}"
        options = {
            "--model": self._weights,
            "--alias": MODEL_NAME,
            "--host": "127.0.0.1",
            "--port": port,
            "--ctx-size": CONTEXT_TOKENS,
            "--n-predict": MAX_OUTPUT_TOKENS,
            "--parallel": 1,
            "--temp": 0,
            "--timeout": PATIENCE_SECONDS,
        }
        words = [str(word) for option in options.items() for word in option]
        with self._log_path.open("wb") as log:
            self._process = subprocess.Popen(
                [self._program, *words, "--jinja", "--offline"],
                env={"PATH": os.defpath, "HOME": str(self._log_path.parent)},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        try:
            eventually(self._is_ready)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        self._process.kill()
        self._process.wait()

    def base_url(self, api):
        """The base URL as that API's official SDK takes it."""
        return self.url if api == Api.ANTHROPIC_MESSAGES else f"{self.url}/v1"

    def routes(self):
        """TOML for a route in each API, which is named after it."""
        return "".join(
            f'[providers.{api}]\napi = "{api}"\nbase_url = "{self.base_url(api)}"\n'
            f'models = ["{MODEL_NAME}"]\nmax_retries = 0\n'
            f"context_window = {CONTEXT_TOKENS}\nmax_output_tokens = {MAX_OUTPUT_TOKENS}\n"
            for api in APIS
        )

    def _is_ready(self):
        if self._process.poll() is not None:
            tail = self._log_path.read_text(errors="replace")[-3000:]
            raise OmniloopError(f"llama-server has stopped. Its log ends:\n{tail}")
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with direct.open(f"{self.url}/health"):
                return True
        except OSError:
            return False
