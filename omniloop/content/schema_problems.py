"""A program that says where a value breaks a schema. Its input is `[schema, value]`.

Whether a value fits is quickly told. To say why not can take time and memory that double with each
level of a recursive schema, so that runs apart, within limits.
"""

import json
import resource
import sys
from contextlib import suppress
from itertools import islice

from omniloop.content.schemas import PROBLEM_BYTES, validator_for
from omniloop.content.text import head
from omniloop.limits import MIB

_PROBLEMS_SHOWN = 5
_LIMITS = {resource.RLIMIT_CORE: 0, resource.RLIMIT_CPU: 2, resource.RLIMIT_AS: 512 * MIB}


def main() -> None:
    """Prints the first few problems."""
    for kind, limit in _LIMITS.items():
        with suppress(ValueError):  # A lower one is in force.
            resource.setrlimit(kind, (limit, limit))
    schema, value = json.load(sys.stdin.buffer)
    problems = (
        head(f"at /{'/'.join(map(str, error.instance_path))}, {error.message}", PROBLEM_BYTES)
        for error in islice(validator_for(schema).iter_errors(value), _PROBLEMS_SHOWN)
    )
    sys.stdout.buffer.write("; ".join(problems).encode())


if __name__ == "__main__":
    main()
