"""The native programs that only the tests run. `python -m tests.tools` gets what it can."""

import shutil
import sys

from omniloop.errors import OmniloopError
from omniloop.install.programs import GRPCURL, Program, ensure

KUBECTL = Program(
    "kubectl", "kubernetes-client", "kubectl (https://kubernetes.io/docs/tasks/tools)"
)
COMPOSE = Program(
    "docker-compose",
    "docker-compose",
    "the standalone docker-compose (https://docs.docker.com/compose/install/standalone)",
)


def find_chromium():
    if found := shutil.which("chromium"):
        return found
    raise OmniloopError("The console's tests need Chromium. Run: sudo apt-get install chromium")


if __name__ == "__main__":
    try:
        find_chromium()
        for program in (GRPCURL, KUBECTL, COMPOSE):
            ensure(program, print)
    except OmniloopError as error:
        sys.exit(str(error))
