"""The real `omniloop gateway`, and a plain HTTP client for it."""

import json
import re
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from urllib.parse import urlsplit

from tests.cli.harness import Cli


@contextmanager
def gateway(system, *options, listen="127.0.0.1:0"):
    """Gives the running command, whose `url` is where it serves."""
    with closing(Cli(system, system.root)) as cli:
        running = cli.start("gateway", "--listen", listen, *options)
        running.expect("Ctrl-C stops it.")
        running.url = re.search(r"https?://\S+", running.out)[0]
        yield running
        if running.process.poll() is None:
            running.process.terminate()
            running.wait()


class Http:
    def __init__(self, url, token):
        self.url, self.token = url, token

    def send(self, method, path, body=None, headers=None):
        """Returns the response, unread. A body that is not bytes goes as JSON."""
        connection = HTTPConnection(urlsplit(self.url).netloc, timeout=60)
        data = body if body is None or isinstance(body, bytes) else json.dumps(body)
        given = {"Authorization": f"Bearer {self.token}", "Connection": "close", **(headers or {})}
        connection.request(method, path, data, {k: v for k, v in given.items() if v is not None})
        return connection.getresponse()

    def json(self, method, path, body=None, headers=None, status=200):
        with self.send(method, path, body, headers) as response:
            answer = json.load(response)
        assert response.status == status, answer
        return answer


def events_in(response):
    """Yields each Server-Sent Event as a dict of its fields. A comment has the field ""."""
    fields = {}
    for line in response:
        if line == b"\n":
            yield fields
            fields = {}
        else:
            name, _, value = line.decode().removesuffix("\n").partition(":")
            fields[name] = json.loads(value) if name == "data" else value.strip()


def data_in(response):
    return (event for event in events_in(response) if "data" in event)
