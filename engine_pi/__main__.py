"""Starts the service. Run it as `omniloop-engine-pi`, or as `python -m engine_pi`."""

from omniloop.service.interrupts import exit_on_interrupt


def main() -> None:
    """Serves until it is told to stop."""
    exit_on_interrupt()  # Before the slow imports.
    from engine_pi.engine import PiEngine
    from omniloop.kit.service import serve

    serve(PiEngine)


if __name__ == "__main__":
    main()
