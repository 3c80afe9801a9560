"""Builds a native process's environment from an allow-list, and never copies the service's."""

import os
from collections.abc import Iterable
from fnmatch import fnmatchcase

from omniloop.install.programs import bin_dir

# Nothing here holds a secret or can redirect a model call.
_ALWAYS = (
    *("PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "TZ", "TMPDIR", "LANG", "LC_*"),
    *("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "AWS_EC2_METADATA_DISABLED"),
)

PROXY_VARIABLES = (
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"),
    *("http_proxy", "https_proxy", "all_proxy", "no_proxy"),
)
"""Inherit these only for a session with no route."""


def child_environment(inherit: Iterable[str] = ()) -> dict[str, str]:
    """Returns the harmless variables, those in `inherit`, and those in `$OMNILOOP_PASS_ENV`.

    Names may be glob patterns. The programs that omniloop fetched come last on PATH.
    """
    listed = os.environ.get("OMNILOOP_PASS_ENV", "").replace(",", " ").split()
    patterns = (*_ALWAYS, *inherit, *listed)
    env = {
        name: value
        for name, value in os.environ.items()
        if any(fnmatchcase(name, pattern) for pattern in patterns)
    }
    env["PATH"] = os.pathsep.join([*os.get_exec_path(env), str(bin_dir())])
    return env
