"""A key or a token works as people really save it, or the error names the cause."""

import pytest

from omniloop.config import KeyReference
from omniloop.errors import OmniloopError
from omniloop.home import router_token
from router_service.policy.keys import read_key

FORMS = [
    "{}",
    '"{}"',
    "'{}'\r\n",
    "\ufeff {} \r\n\r\n",
    "OPENAI_API_KEY={}",
    "api_key={}",
    'KEY = "{}"',
    "export KEY='{}' # For work",
    "# For work\nexport key={}\n",
    "api_key: {}",
    "Bearer {}",
    '"bearer {}"',
    "Authorization: Bearer {}",
]


@pytest.mark.parametrize("key", ["sk-a_b", "QUJDRA==", "QUJDREU=", "Ymlna2V5=", "sv=1&sig=a#b"])
def test_each_form_gives_the_key_itself(tmp_path, monkeypatch, key):
    for form in FORMS:
        for name in ("key", "token"):
            (tmp_path / name).write_bytes(form.format(key).encode())
        monkeypatch.delenv("OMNILOOP_TOKEN", raising=False)
        found = [read_key(KeyReference(api_key_file=tmp_path / "key")), router_token(tmp_path)]
        monkeypatch.setenv("OMNILOOP_TOKEN", form.format(key))
        found += [read_key(KeyReference(api_key_env="OMNILOOP_TOKEN")), router_token(tmp_path)]
        assert found == [key] * 4, form


@pytest.mark.parametrize(
    ("file", "name", "text", "cause"),
    [
        ("key", None, '""', "is empty"),
        ("key", None, "# Put the key here\n", "is empty"),
        ("key", None, "OPENAI_API_KEY=\n", "is empty"),
        ("key", None, "Bearer \n", "is empty"),
        ("key", None, "A=secret\nB=secret", "has 2 lines"),
        ("key", None, "sec ret", "one word"),
        ("key", None, "\u201csecret\u201d", "printable ASCII"),
        ("key", None, '"secret', "stray quote"),
        ("key", None, '{"key":"secret"}', "JSON"),
        ("key", None, "KEY=${OTHER}", "names a variable"),
        ("k.yaml", "KEY", 'refs: {KEY: "secret\\UFFFFFFFF"}', "not valid YAML"),
        ("k.yaml", "KEY", 'refs: {KEY: "secret\\U00110000"}', "not valid YAML"),
        ("k.yaml", "KEY", "KEY: secret", "no key named KEY under refs"),
        (".env", "KEY", "OTHER=secret", "no key named KEY"),
    ],
)
def test_the_cause_is_named_and_the_key_is_not(tmp_path, file, name, text, cause):
    (tmp_path / file).write_text(text)

    with pytest.raises(OmniloopError, match=cause) as caught:
        read_key(KeyReference(api_key_file=tmp_path / file, api_key_name=name))

    assert "secret" not in str(caught.value).replace(str(tmp_path), "")


@pytest.mark.parametrize("file", ["keys.yaml", "keys.yml", "KEYS.YML"])
def test_yaml_is_known_by_either_ending(tmp_path, file):
    (tmp_path / file).write_bytes(b"\xef\xbb\xbfrefs:\r\n  KEY: sk-a\r\n")
    assert read_key(KeyReference(api_key_file=tmp_path / file, api_key_name="KEY")) == "sk-a"
