"""Starts the service. Run it as `omniloop-engine-acp ID`, or as `python -m engine_acp ID`."""

import sys
from pathlib import Path

from omniloop.service.interrupts import exit_on_interrupt


def main() -> None:
    """Serves the agent that the config's table `[engines.ID]` names, until it is told to stop."""
    exit_on_interrupt()  # Before the slow imports.
    from engine_acp.engine import AcpEngine
    from omniloop.config import load_config
    from omniloop.home import find_home
    from omniloop.kit.service import serve_as

    has_id = sys.argv[1:] and not sys.argv[1].startswith("-")
    engine_id = sys.argv.pop(1) if has_id else "ID"

    def make_engine(folder: Path) -> AcpEngine:
        return AcpEngine(folder, engine_id, load_config(find_home()).engine(engine_id))

    serve_as(engine_id, "the ACP agent that its first argument names", make_engine)


if __name__ == "__main__":
    main()
