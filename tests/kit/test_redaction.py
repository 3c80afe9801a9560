"""The redactor hides every secret that is in use, and forgets keys that were replaced long ago."""

from omniloop import v1
from omniloop.kit.redaction import REDACTED, Redactor


def key(number):
    return f"made-up-key-{number:04}"


async def test_old_keys_are_forgotten_but_never_one_that_is_in_use(service):
    async def run_with(session_id, api_key):
        route = v1.Route(name="test", api_key=api_key)
        await service.run(session_id, "say hi", setup=service.setup(session_id, route=route))

    service.runtime.redactor.learn("made-up-token")
    await run_with("steady", key(0))
    await run_with("rotating", key(0))
    for number in range(1, 71):
        await run_with("rotating", key(number))

    clean = service.runtime.redactor.clean
    assert {clean(secret) for secret in ("made-up-token", key(0), key(69), key(70))} == {REDACTED}
    assert clean(key(1)) == key(1)


def test_a_secret_that_begins_with_another_is_hidden_whole():
    redactor = Redactor()
    secrets = ["made-up-key" + "-more" * number for number in range(20)]
    redactor.learn(*secrets)

    assert {redactor.clean(secret) for secret in secrets} == {REDACTED}
