"""Starts the service, as `omniloop-engine-claude` or `python -m engine_claude`."""

from omniloop.service.interrupts import exit_on_interrupt


def main() -> None:
    """Serves until it is told to stop."""
    exit_on_interrupt()  # Before the slow imports.
    from engine_claude.engine import ClaudeEngine
    from omniloop.kit.service import serve

    serve(ClaudeEngine)


if __name__ == "__main__":
    main()
