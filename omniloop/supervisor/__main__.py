"""Runs the on-demand supervisor: `python -m omniloop.supervisor [ENGINE ...]`. See `on_demand`."""

import asyncio
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import IO

from omniloop.errors import OmniloopError
from omniloop.home import find_home
from omniloop.home.locks import wait_for_lock
from omniloop.service.logs import configure_logs
from omniloop.supervisor.locks import Lock, take
from omniloop.supervisor.logs import stderr_in_file
from omniloop.supervisor.on_demand import log_path
from omniloop.supervisor.system import Supervisor

_DRAIN_SECONDS = 3


async def _serve_while_used(home: Path, engines: list[str], users: IO[bytes]) -> None:
    # It takes a free port, as the configured one may belong to another home's router.
    supervisor = Supervisor(home, "127.0.0.1:0", engines, log_place=str(log_path(home)))
    loop = asyncio.get_running_loop()

    def wait_until_unused() -> None:
        # Holding the lock also keeps new commands waiting until this supervisor is gone.
        wait_for_lock(users)
        with suppress(RuntimeError):  # The loop has closed already.
            loop.call_soon_threadsafe(supervisor.stopping.set)

    async def hurry_after_a_while() -> None:
        await supervisor.stopping.wait()
        await asyncio.sleep(_DRAIN_SECONDS)
        supervisor.hurry.set()

    threading.Thread(target=wait_until_unused, daemon=True).start()
    hurrying = asyncio.create_task(hurry_after_a_while())
    try:
        await supervisor.run()
    finally:
        hurrying.cancel()


def main() -> None:
    """Says on stdout why it cannot run. It exits quietly if another supervisor came first."""
    home = find_home()
    try:
        with (
            Lock.ON_DEMAND.open(home) as role,
            Lock.SERVICES.open(home) as services,
            Lock.USERS.open(home) as users,
        ):
            if take(role) and take(services):
                with stderr_in_file(log_path(home)):
                    configure_logs("supervisor")
                    asyncio.run(_serve_while_used(home, sys.argv[1:], users))
    except (OmniloopError, OSError) as error:
        print(error)
        sys.exit(1)


if __name__ == "__main__":
    main()
