"""`python -m tests.install.grpcurl` gets the grpcurl that the tests run."""

import sys

from omniloop.errors import OmniloopError
from omniloop.install.programs import GRPCURL, ensure

if __name__ == "__main__":
    try:
        ensure(GRPCURL, print)
    except OmniloopError as error:
        sys.exit(str(error))
