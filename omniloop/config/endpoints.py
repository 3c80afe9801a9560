"""Checks the URLs and headers in the config, and tidies a `base_url` as people paste it."""

import re
from urllib.parse import urlsplit

from omniloop.vocabulary import Api

_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_HEADER_VALUE = re.compile(r"[ -~]*")
_PROXY_SCHEMES = ("http", "https", "socks4", "socks5", "socks5h")
_OPENAI_ENDING = r"(/chat/completions|/responses)?/*$"
# Each API's client adds this itself.
_SURPLUS = {
    Api.ANTHROPIC_MESSAGES: r"(/v1)*(/v1/messages)?/*$",
    Api.OPENAI_RESPONSES: _OPENAI_ENDING,
    Api.OPENAI_COMPLETIONS: _OPENAI_ENDING,
    Api.BEDROCK: r"/*$",
    Api.GOOGLE: r"(/models(/[^/]+:\w+)?)?/*$",
}


def tidy_base_url(url: str, api: Api) -> str:
    """Removes what the API's client would add again. A query stays."""
    path, mark, query = url.strip().partition("#")[0].partition("?")
    path = re.sub(r"(/v1)+(?=/|$)", "/v1", re.sub(_SURPLUS[api], "", path, count=1))
    return path + mark + query if query else path


def check_endpoint(key: str, url: str, headers: dict[str, str]) -> None:
    """Raises `ValueError` unless a request could be sent to this URL with these headers."""
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError(f"{key} must start with http:// or https:// and name a host")
    if parts.port == 0 or not url.isprintable() or " " in url:
        raise ValueError(f"{key} has a space, a control character or the port 0")
    for name, value in headers.items():
        if not (_HEADER_NAME.fullmatch(name) and _HEADER_VALUE.fullmatch(value)):
            raise ValueError(f"the header {name!r} must be one line of printable ASCII")


def tidy_proxy(proxy: str) -> str:
    """Returns a proxy's URL with a scheme, or "none". It raises `ValueError` for anything else."""
    proxy = proxy.strip()
    if proxy.lower() in ("", "none"):
        return proxy.lower()
    parts = urlsplit(proxy if "://" in proxy else f"http://{proxy}")
    if parts.scheme not in _PROXY_SCHEMES or not parts.hostname or parts.port == 0:
        raise ValueError(f"a proxy's URL needs a host and one of {', '.join(_PROXY_SCHEMES)}")
    return parts.geturl()


def tidy_origin(origin: str) -> str:
    """Returns an origin as a browser sends it. It raises `ValueError` for anything else."""
    parts = urlsplit(origin.strip().lower())
    is_bare = parts.path in ("", "/") and not (parts.query or parts.username)
    if not (parts.scheme and parts.hostname and is_bare and "*" not in origin):
        raise ValueError(f"the origin {origin[:100]!r} must be like https://app.example.com")
    default_port = {"http": ":80", "https": ":443"}.get(parts.scheme, "")
    return f"{parts.scheme}://{parts.netloc.removesuffix(default_port)}"
