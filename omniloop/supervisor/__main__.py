"""The on-demand supervisor: `python -m omniloop.supervisor [ENGINE ...]`. See `on_demand`."""

import asyncio
import os
import sys
from pathlib import Path

from omniloop.errors import OmniloopError
from omniloop.home import find_home
from omniloop.service.logs import configure_logs
from omniloop.service.tasks import first_of
from omniloop.supervisor.locks import Lock, take
from omniloop.supervisor.system import Supervisor

_POLL_SECONDS = 0.2
_DRAIN_SECONDS = 3


async def _serve_while_used(home: Path, engines: list[str]) -> None:
    # A free port, as the configured one may belong to another home's router.
    supervisor = Supervisor(home, listen="127.0.0.1:0", only=engines)

    async def stop_when_unused() -> None:
        # Taking the lock also keeps new commands waiting until we are gone.
        while not supervisor.stopping.is_set() and not take(users, attempts=1):
            await first_of(supervisor.stopping, timeout=_POLL_SECONDS)
        supervisor.stopping.set()
        await asyncio.sleep(_DRAIN_SECONDS)
        supervisor.hurry.set()

    with Lock.USERS.open(home) as users:
        watching = asyncio.create_task(stop_when_unused())
        try:
            await supervisor.run()
        finally:
            watching.cancel()


def main() -> None:
    """Says on stdout why it cannot run. It exits quietly if another supervisor came first."""
    home = find_home()
    try:
        with Lock.ON_DEMAND.open(home) as role, Lock.SERVICES.open(home) as services:
            if take(role) and take(services):
                with (home / "on-demand.log").open("wb") as log:
                    os.dup2(log.fileno(), sys.stderr.fileno())
                configure_logs("supervisor")
                asyncio.run(_serve_while_used(home, sys.argv[1:]))
    except (OmniloopError, OSError) as error:
        print(error)
        sys.exit(1)


if __name__ == "__main__":
    main()
