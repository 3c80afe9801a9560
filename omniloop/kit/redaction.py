"""Keeps the secrets that this service knows out of what tools and providers say."""

import os
import re
from collections.abc import Mapping

from omniloop import v1
from omniloop.content.text import well_formed

REDACTED = "[redacted]"

_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSWORD|AUTH(ORIZATION)?$|COOKIE", re.IGNORECASE)
# Anything shorter would also match ordinary words.
_MIN_SECRET_LENGTH = 8
_MIN_INHERITED_SECRET_LENGTH = 16


def is_secret_name(name: str) -> bool:
    """Whether a header or a variable is named like one that holds a secret."""
    return bool(_SECRET_NAME.search(name))


class Redactor:
    """Knows the service's secret variables, and the keys of the routes that it is shown."""

    def __init__(self) -> None:
        self._secrets = {
            value
            for name, value in os.environ.items()
            if is_secret_name(name)
            and len(value) >= _MIN_INHERITED_SECRET_LENGTH
            and not value.startswith(("/", "http://", "https://"))
        }

    def learn(self, *secrets: str) -> None:
        """Adds secrets."""
        self._secrets.update(secret for secret in secrets if len(secret) >= _MIN_SECRET_LENGTH)

    def learn_route(self, route: v1.Route) -> None:
        """Adds a route's key, and those of its headers that are named like one."""
        self.learn(route.api_key)
        self.learn_named(route.headers)

    def learn_named(self, *tables: Mapping[str, str]) -> None:
        """Adds the headers or variables that are named like a secret."""
        for table in tables:
            named = (value for name, value in table.items() if is_secret_name(name))
            self.learn(*(value.removeprefix("Bearer ") for value in named))

    def clean(self, text: str) -> str:
        """The text, well formed and with no known secret."""
        for secret in self._secrets:
            text = text.replace(secret, REDACTED)
        return well_formed(text)
