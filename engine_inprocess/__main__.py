"""Runs the engine's service."""

from engine_inprocess.engine import DshEngine
from omniloop.kit.service import serve


def main() -> None:
    """The `omniloop-engine-inprocess` command."""
    serve(DshEngine)


if __name__ == "__main__":
    main()
