"""The `omniloop-router` command."""

from omniloop.service.interrupts import exit_on_interrupt


def main() -> None:
    """Runs the router until it gets SIGTERM or Ctrl-C."""
    exit_on_interrupt()  # Before the slow imports.
    from router_service.serve import serve

    serve()


if __name__ == "__main__":
    main()
