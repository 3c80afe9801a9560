"""Refuses to start a real engine that the running test has not declared.

`tiers` copies this file into a folder on PYTHONPATH as sitecustomize.py, so that it also guards
every Python process under the tests, such as `omniloop up`. That is why it imports so little.
"""

# ruff: noqa: PTH123

import os
import sys

# The services' modules and commands, and the paths of the native programs.
_SERVICES = {
    "engine_inprocess": "in-process",
    "engine_claude": "claude-code",
    "engine_codex": "codex",
    "engine_pi": "pi",
}
_NATIVE_PATHS = {
    "/deepseek_harness_runtime/": "in-process",
    "/claude_agent_sdk/_bundled/": "claude-code",
    "/codex_cli_bin/": "codex",
    f"{sys.prefix}/share/omniloop/pi/": "pi",
    f"{sys.prefix}/share/omniloop/bin/opencode": "opencode",
    f"{sys.prefix}/share/omniloop/bin/qwen": "qwen-code",
}


def engines_in(command):
    """The engines whose service or native program this command line starts."""
    words = [command] if isinstance(command, str | bytes | os.PathLike) else command
    found, previous = set(), ""
    for word in map(os.fsdecode, words):
        script = word.rpartition("/")[2].replace("omniloop-engine-", "engine_")
        if script in _SERVICES and (previous == "-m" or "omniloop-engine-" in word):
            found.add(_SERVICES[script])
        found |= {engine for path, engine in _NATIVE_PATHS.items() if path in word}
        previous = word
    return found


def check(folder, command):
    """Raises unless the file `allowed` in the folder lists the command's engines."""
    if engines := engines_in(command):
        with open(f"{folder}/allowed") as allowed:
            refused = " ".join(sorted(engines - set(allowed.read().split())))
        if refused:
            with open(f"{folder}/refused", "a") as record:
                print(refused, file=record)
            raise PermissionError(f"The test has not declared the engine {refused}")


def guard(folder):
    """Checks every command that this process starts from now on."""

    def audit(event, arguments):
        if event == "subprocess.Popen":
            check(folder, arguments[1])

    sys.addaudithook(audit)


if __name__ == "sitecustomize":
    _folder = __file__.rpartition("/")[0]
    try:
        check(_folder, sys.orig_argv)
    except PermissionError as error:
        print(error, file=sys.stderr, flush=True)
        os._exit(1)
    # An engine service that was allowed to start may outlive its test, as a shared one does.
    if not engines_in(sys.orig_argv):
        guard(_folder)
