"""Runs the scripted model in its own process, so that it shares no lock with a timed client."""

import json
import re
import subprocess
import sys
from functools import cache
from pathlib import Path

from omniloop.testing import Reply, ScriptedModel, Shell, Text
from omniloop.vocabulary import Api

_PHRASE = "Recite"
_COMMANDS = "Carry out"
_EDITS = "Lengthen"


def asking_for(count):
    """Returns the prompt that the model answers with `words(count)`, one word to a delta."""
    return f"{_PHRASE} {count} words."


def asking_for_commands(count):
    """Returns the prompt on which the model runs `count` commands, one at a time, and says Done."""
    return f"{_COMMANDS} {count} commands."


def asking_for_edits(count):
    """Returns the prompt on which the model adds a line to the files `0/1` to `0/COUNT`."""
    return f"{_EDITS} {count} files."


@cache
def words(count):
    return [f"w{number} " for number in range(count)]


class ModelProcess:
    """The model's process runs inside a `with` block."""

    def __enter__(self):
        self._process = subprocess.Popen(
            [sys.executable, "-m", __name__],
            cwd=Path(__file__).parents[1],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self._urls = json.loads(self._process.stdout.readline())
        return self

    def __exit__(self, *exception):
        self._process.communicate()

    def base_url(self, api):
        return self._urls[api]


def _serve():
    def reply(request):
        # They hold whole conversations, and nothing here reads them again.
        model.requests.clear()
        script.requests.clear()
        return Reply(Text(words(int(re.findall(rf"{_PHRASE} (\d+)", request.user_text)[-1]))))

    def run_commands(request):
        model.requests.clear()
        commands.requests.clear()
        count = int(re.findall(rf"{_COMMANDS} (\d+)", request.user_text)[-1])
        return Shell("echo $((1000 + 234))5") if request.step < count else "Done"

    def edit(request):
        count = int(re.findall(rf"{_EDITS} (\d+)", request.user_text)[-1])
        return "Done" if request.step else Shell(f"cd 0; echo more | tee -a $(seq {count})")

    with ScriptedModel() as model:
        model.on(_EDITS, edit)
        script, commands = model.on(_PHRASE, reply), model.on(_COMMANDS, run_commands)
        print(json.dumps({api: model.base_url(api) for api in Api}), flush=True)
        sys.stdin.read()


if __name__ == "__main__":
    _serve()
