"""Gets each cloud's default credentials from its vendor's own library. These calls block."""

import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC
from typing import Any

from omniloop.errors import OmniloopError
from omniloop.install import extra_command

_GOOGLE_SCOPE = "https://www.googleapis.com/auth/cloud-platform"
_AZURE_SCOPE = "https://cognitiveservices.azure.com/.default"
_NETWORK_FAULT = re.compile(r"Transport|Connect|Timeout|ServiceRequest")
_UNSTATED_SECONDS = 600


class NoCredentialsError(OmniloopError):
    """The cloud's library is not installed, or has found nothing."""


class UnreachableError(OmniloopError):
    """The service that issues the credentials gave no answer."""


@contextmanager
def _library(extra: str, cloud: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        message = f"{cloud}'s library is not installed. Run: {extra_command(extra)}"
        raise NoCredentialsError(message) from error
    except OmniloopError:
        raise
    except Exception as error:  # Each library has many kinds of its own, and its transport's too.
        is_passing = isinstance(error, OSError) or _NETWORK_FAULT.search(type(error).__name__)
        kind = UnreachableError if is_passing else OmniloopError
        raise kind(f"{cloud}'s credentials cannot be had: {error}") from error


def aws_credentials(profile: str) -> Any:
    """Walks AWS's default chain. What it returns renews itself."""
    with _library("aws", "AWS"):
        from botocore.session import Session

        if found := Session(profile=profile or None).get_credentials():
            return found
    raise NoCredentialsError("AWS's default chain has no credentials on the engine's machine.")


def aws_signature(
    credentials: Any, region: str, url: str, body: bytes
) -> tuple[Mapping[str, str], list[str]]:
    """Returns the headers that sign one call of Bedrock, and the secrets that went into them."""
    with _library("aws", "AWS"):
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest

        frozen, request = credentials.get_frozen_credentials(), AWSRequest("POST", url, data=body)
        SigV4Auth(frozen, "bedrock", region).add_auth(request)
        return dict(request.headers), [frozen.secret_key, frozen.token or ""]


def google_token() -> tuple[str, float, Mapping[str, str]]:
    """Returns an access token, the seconds that it lasts, and any other header that it needs."""
    with _library("google", "Google"):
        import google.auth
        from google.auth.transport.requests import Request

        credentials: Any = google.auth.default(scopes=[_GOOGLE_SCOPE])[0]
        credentials.refresh(Request())
        expiry, project = credentials.expiry, credentials.quota_project_id
        left = expiry.replace(tzinfo=UTC).timestamp() - time.time() if expiry else _UNSTATED_SECONDS
        return credentials.token, left, {"x-goog-user-project": project} if project else {}


def entra_token() -> tuple[str, float, Mapping[str, str]]:
    """Is like `google_token`, for Microsoft Entra ID."""
    with _library("azure", "Azure"):
        from azure.identity import DefaultAzureCredential

        with DefaultAzureCredential() as credential:
            token = credential.get_token(_AZURE_SCOPE)
        return token.token, token.expires_on - time.time(), {}
