"""Each cloud's own library finds made-up credentials, and a mock checks what they sign."""

import base64
import hashlib
import hmac
import json
import re
import sys
from urllib.parse import parse_qs, quote

import pytest
from aiohttp import web
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from omniloop.failures import Code
from omniloop.vocabulary import Api
from tests.driver_harness import write
from tests.isolated.proxy import server_tls
from tests.relay_harness import GOOD_CHAT, HELLO, KEY, MESSAGES, answering

BEDROCK_CALL = {**HELLO, "model": "us.amazon.nova-pro-v1:0"}


def is_signed_with(secret, request):
    """Signature Version 4, written from AWS's description of it and not with its library."""
    pattern = r"AWS4-HMAC-SHA256 Credential=\w+/(\S+), SignedHeaders=(\S+), Signature=(\w+)"
    scope, names, signature = re.fullmatch(pattern, request.headers["authorization"]).groups()
    headers = "".join(f"{name}:{request.headers[name]}\n" for name in names.split(";"))
    digest = hashlib.sha256(request.data).hexdigest()
    canonical = "\n".join(["POST", quote(request.path), "", headers, names, digest])
    signed = [request.headers["x-amz-date"], scope, hashlib.sha256(canonical.encode()).hexdigest()]
    key = f"AWS4{secret}".encode()
    for part in (*scope.split("/"), "\n".join(["AWS4-HMAC-SHA256", *signed])):
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex() == signature and scope.endswith("/eu-west-1/bedrock/aws4_request")


@pytest.mark.parametrize("source", ["variables", "profile", "process"])
async def test_bedrock_calls_are_signed_from_the_default_chain(
    new_agent, monkeypatch, tmp_path, source
):
    monkeypatch.setenv("HOME", str(tmp_path))
    secret, profile = f"made-up-{source}-secret", "" if source == "variables" else "work"
    if source == "variables":
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "MADEUP")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", secret)
        monkeypatch.setenv("AWS_SESSION_TOKEN", "made-up-session")
    elif source == "profile":
        keys = f"[work]\naws_access_key_id = MADEUP\naws_secret_access_key = {secret}\n"
        write(tmp_path / ".aws/credentials", keys)
    else:
        keys = {"Version": 1, "AccessKeyId": "MADEUP", "SecretAccessKey": secret}
        answer = write(tmp_path / "keys.json", json.dumps(keys))
        write(tmp_path / ".aws/config", f"[profile work]\ncredential_process = cat {answer}\n")

    async with answering(b"") as server:
        route = {"auth": "aws", "region": "eu-west-1", "aws_profile": profile}
        await new_agent(server.url, Api.BEDROCK, MESSAGES, **route).call(BEDROCK_CALL)

    (request,) = server.seen
    assert request.path == "/model/us.amazon.nova-pro-v1%3A0/converse-stream"
    assert is_signed_with(secret, request)
    assert not is_signed_with("another", request)
    assert ("x-amz-security-token" in request.headers) == (source == "variables")


async def test_without_aws_credentials_a_gateway_is_called_and_aws_is_not(new_agent, monkeypatch):
    async with answering(b"") as server:
        await new_agent(server.url, Api.BEDROCK, MESSAGES, auth="aws").call()
    assert server.seen[0].headers["authorization"] == f"Bearer {KEY}"

    aws = "https://bedrock-runtime.us-east-1.amazonaws.com"
    failure = await new_agent(aws, Api.BEDROCK, MESSAGES, auth="aws").failure()
    assert (failure.code, "default chain has no credentials" in failure.words) == (Code.AUTH, True)
    monkeypatch.setitem(sys.modules, "botocore.session", None)
    failure = await new_agent(aws, Api.BEDROCK, MESSAGES, auth="aws", aws_profile="p").failure()
    assert "botocore" in failure.words


@pytest.mark.parametrize(
    ("api", "publisher", "ending"),
    [
        (Api.GOOGLE, "google", "/models/m:streamGenerateContent?alt=sse"),
        (MESSAGES, "anthropic", "/models/m:streamRawPredict"),
    ],
)
async def test_vertex_calls_carry_a_service_accounts_token(
    new_agent, monkeypatch, tmp_path, api, publisher, ending
):
    key = rsa.generate_private_key(65537, 2048)

    def issue(request):
        signed, _, signature = parse_qs(request.data.decode())["assertion"][0].rpartition(".")
        raw = base64.urlsafe_b64decode(signature + "==")
        key.public_key().verify(raw, signed.encode(), padding.PKCS1v15(), hashes.SHA256())
        return web.json_response({"access_token": "made-up-google-token", "expires_in": 3600})

    async with answering(issue) as tokens, answering(b"") as vertex:
        forms = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
        account = {
            "type": "service_account",
            "project_id": "p",
            "client_email": "robot@p.example",
            "private_key": key.private_bytes(*forms, serialization.NoEncryption()).decode(),
            "token_uri": tokens.url,
        }
        account_file = write(tmp_path / "account.json", json.dumps(account))
        monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(account_file))
        base = f"/v1/projects/p/locations/global/publishers/{publisher}"
        for _ in range(2):
            await new_agent(vertex.url + base, api, MESSAGES, auth="google").call()

    assert len(tokens.seen) == 1
    request = vertex.seen[1]
    assert (request.path, "model" in request.body) == (base + ending, False)
    assert request.headers["authorization"] == "Bearer made-up-google-token"
    assert ("anthropic_version" in request.body) == (api == MESSAGES)


async def test_azure_takes_a_key_or_a_token_from_entra_id(new_agent, authority, monkeypatch):
    def entra(request):
        origin = f"https://127.0.0.1:{login.port}/tenant"
        if not request.data:
            names = ("authorization_endpoint", "token_endpoint")
            return web.json_response({"issuer": origin, **{n: f"{origin}/{n}" for n in names}})
        form = parse_qs(request.data.decode())
        assert form["client_secret"] == ["made-up-client-secret"]
        assert form["scope"] == ["https://cognitiveservices.azure.com/.default"]
        return web.json_response({"access_token": "made-up-entra-token", "expires_in": 3600})

    tls = server_tls(authority, "127.0.0.1")
    async with answering(entra, tls=tls) as login, answering(GOOD_CHAT) as azure:
        variables = {
            "AZURE_AUTHORITY_HOST": f"https://127.0.0.1:{login.port}",
            "AZURE_TOKEN_CREDENTIALS": "EnvironmentCredential",
            "AZURE_TENANT_ID": "adfs",  # For any other, the library first asks Microsoft itself.
            "AZURE_CLIENT_ID": "made-up-client",
            "AZURE_CLIENT_SECRET": "made-up-client-secret",
            "REQUESTS_CA_BUNDLE": authority.file,
        }
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        for auth in ("entra", "azure-key"):
            agent = new_agent(azure.url, auth=auth)
            assert await agent.call() == (200, GOOD_CHAT), agent.caller.end_turn(None)

    assert [(r.headers.get("authorization"), r.headers.get("api-key")) for r in azure.seen] == [
        ("Bearer made-up-entra-token", None),
        (None, KEY),
    ]
