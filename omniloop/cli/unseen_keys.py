"""Finds the keys in this shell that the running router does not have."""

import os
from contextlib import suppress
from pathlib import Path

import psutil

from omniloop.config import load_config
from omniloop.errors import OmniloopError
from omniloop.home.discovery import ROUTER, announcements
from omniloop.supervisor.locks import Lock
from omniloop.vocabulary import NATIVE_ROUTE


def unseen_keys_warning(home: Path | None, model: str) -> str:
    """Names the variables that this model would use, and whose value here is another."""
    if home is None:
        return ""
    names = {name for name in os.environ if name.endswith("_API_KEY")}
    with suppress(psutil.Error, OmniloopError):
        if (route := model.partition("/")[0]) not in ("", NATIVE_ROUTE):
            provider = load_config(home).providers.get(route)
            names = {provider.api_key_env} if provider and provider.api_key_env else set()
        for router in (it for it in announcements(home) if names and it.service == ROUTER):
            theirs = psutil.Process(router.pid).environ()
            if new := [
                it for it in sorted(names) if os.environ.get(it) not in (None, "", theirs.get(it))
            ]:
                fix = "end the other omniloop commands"
                if not Lock.ON_DEMAND.is_held(home):
                    fix = "run `omniloop down`, and `omniloop up` from this shell"
                return (
                    f"The running services were started without this shell's ${', $'.join(new)}, "
                    f"and do not use it. To change that, {fix}."
                )
    return ""
