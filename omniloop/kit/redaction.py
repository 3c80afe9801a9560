"""Keeps the secrets that this service knows out of what tools and providers say."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import Self

from omniloop import v1
from omniloop.content.text import well_formed
from omniloop.kit.environment import PROXY_VARIABLES

REDACTED = "[redacted]"

_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSWORD|AUTH(ORIZATION)?$|COOKIE", re.IGNORECASE)
_PASSWORD_IN_URL = re.compile(r":([^/]+)@")
# Anything shorter would also match ordinary words.
_MIN_SECRET_LENGTH = 8
_MIN_INHERITED_SECRET_LENGTH = 16
_MAX_RETIRED_SECRETS = 64


def is_secret_name(name: str) -> bool:
    """Tells whether a header or a variable is named like one that holds a secret."""
    return bool(_SECRET_NAME.search(name))


class Redactor:
    """Hides the values of the service's secret variables, and the secrets that it is taught.

    It never forgets what it is taught directly. Keys change over a service's life, so a
    conversation teaches its keys through a `SecretLease`.
    """

    def __init__(self) -> None:
        self._lasting = {
            value
            for name, value in os.environ.items()
            if is_secret_name(name)
            and len(value) >= _MIN_INHERITED_SECRET_LENGTH
            and not value.startswith(("/", "http://", "https://"))
        }
        self._lasting |= _long_enough(_passwords_in(os.environ.get(n, "") for n in PROXY_VARIABLES))
        self._leased: Counter[str] = Counter()
        self._retired: dict[str, None] = {}
        """The secrets whose last lease has ended, oldest first. A recent one may still be valid."""
        self._longest_first: list[str] = []
        self._sort()

    def learn(self, *secrets: str) -> None:
        """Adds secrets."""
        self._lasting |= _long_enough(secrets)
        self._sort()

    def learn_route(self, route: v1.Route) -> None:
        """Adds a route's key, and those of its headers that are named like one."""
        self.learn(route.api_key, *_passwords_in([route.proxy]))
        self.learn_named(route.headers)

    def learn_named(self, *tables: Mapping[str, str]) -> None:
        """Adds the headers or variables that are named like a secret."""
        for table in tables:
            named = (value for name, value in table.items() if is_secret_name(name))
            self.learn(*(value.removeprefix("Bearer ") for value in named))

    def clean(self, text: str) -> str:
        """Returns the text well formed, and with every known secret hidden."""
        for secret in self._longest_first:
            text = text.replace(secret, REDACTED)
        return well_formed(text)

    def _begin_lease(self, secrets: Collection[str]) -> None:
        self._leased.update(secrets)
        for secret in secrets:
            self._retired.pop(secret, None)
        self._sort()

    def _end_lease(self, secrets: Collection[str]) -> None:
        self._leased -= Counter(secrets)
        self._retired |= dict.fromkeys(each for each in secrets if each not in self._leased)
        self._retired = dict.fromkeys(list(self._retired)[-_MAX_RETIRED_SECRETS:])
        self._sort()

    def _sort(self) -> None:
        # A shorter secret that was hidden first could leave part of a longer one showing.
        known = {*self._lasting, *self._leased, *self._retired}
        self._longest_first = sorted(known, key=len, reverse=True)


class SecretLease(Redactor):
    """Stands in for a redactor, and lets it forget what was taught here some time after `end`."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._taught: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.end()

    def learn(self, *secrets: str) -> None:
        if new := _long_enough(secrets) - self._taught:
            self._taught |= new
            self._redactor._begin_lease(new)

    def clean(self, text: str) -> str:
        return self._redactor.clean(text)

    def end(self) -> None:
        """Says that the secrets are no longer in use here. A second call does nothing."""
        taught, self._taught = self._taught, set()
        self._redactor._end_lease(taught)


def _passwords_in(urls: Iterable[str]) -> list[str]:
    return [found[1] for url in urls if (found := _PASSWORD_IN_URL.search(url))]


def _long_enough(secrets: Collection[str]) -> set[str]:
    return {secret for secret in secrets if len(secret) >= _MIN_SECRET_LENGTH}
