"""Runs the Codex engine service."""

from omniloop.service.interrupts import exit_on_interrupt


def main() -> None:
    """Serves until it is told to stop. This is the entry point of `omniloop-engine-codex`."""
    exit_on_interrupt()  # Before the slow imports.
    from engine_codex.engine import CodexEngine
    from omniloop.kit.service import serve

    serve(CodexEngine)


if __name__ == "__main__":
    main()
