"""Runs the Codex engine service."""

from engine_codex.engine import CodexEngine
from omniloop.kit.service import serve


def main() -> None:
    """The entry point of `omniloop-engine-codex`."""
    serve(CodexEngine)


if __name__ == "__main__":
    main()
