"""Runs the dsh engine service."""

from omniloop.service.interrupts import exit_on_interrupt


def main() -> None:
    """Serves until it is told to stop. This is the entry point of `omniloop-engine-inprocess`."""
    exit_on_interrupt()  # Before the slow imports.
    from engine_inprocess.engine import DshEngine
    from omniloop.kit.service import serve

    serve(DshEngine)


if __name__ == "__main__":
    main()
