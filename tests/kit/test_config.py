"""`omniloop.toml` as people really save it."""

import re
from pathlib import Path

import pytest

from omniloop.config import EngineConfig, ProviderConfig, RouterConfig, Tls, load_config
from omniloop.errors import OmniloopError
from omniloop.home import read_secret

ROUTE = '[providers.work]\napi = "openai-responses"\n'


def load(home, text, encoding="utf-8"):
    (home / "omniloop.toml").write_bytes(text.encode(encoding))
    return load_config(home)


def test_a_windows_file_with_stray_spaces_works_like_a_clean_one(tmp_path):
    clean = ROUTE + 'base_url = "http://h/v1"\nmodels = ["m"]\napi_key_file = "key"\n'
    untidy = ROUTE + '\n base_url = " http://h/v1/ "\nmodels = [" m"]\napi_key_file = "key "'
    (tmp_path / "key").write_bytes(b"\xef\xbb\xbf sk-key \r\n\r\n")

    config = load(tmp_path, untidy.replace("\n", "\r\n"), "utf-8-sig")

    assert config == load(tmp_path, clean)
    assert read_secret(config.providers["work"].api_key_file) == "sk-key"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[Router]", "unknown key `Router`"),
        ("[router\n", "is not valid TOML"),
        pytest.param("x = " + "9" * 5000, "is not valid TOML", id="endless number"),
        (ROUTE + 'api_key_file = "a\\u0000"', "Expected a path"),
        ('[router]\nlisten = "7420"', "HOST:PORT"),
        ('[router]\nmax_sandbox = "Read-Only"', "choose from read-only, workspace-write"),
        ("[providers.work]", "providers.work: missing key `api`"),
        ('[providers.work]\napi = "openai"', "choose from anthropic-messages"),
        (ROUTE + 'api_key = "sk-secret"', "providers.work: unknown key `api_key`"),
        (ROUTE + 'api_key_env = "sk-secret"', "a variable's name"),
        (ROUTE + 'base_url = "example.com"', "http:// or https://"),
        (ROUTE + 'headers = {X = "sk-secret\\nY: 1"}', "one line"),
        (ROUTE.replace("work", "native"), "own login"),
        ("[engines.pi]\nidle_seconds = 0", "engines.pi.idle_seconds"),
        ('[engines."../x"]', "must be letters"),
    ],
)
def test_a_mistake_is_named_in_one_line_that_holds_no_key(tmp_path, text, words):
    with pytest.raises(OmniloopError, match=re.escape(words)) as caught:
        load(tmp_path, text)

    assert "\n" not in str(caught.value)
    assert "sk-secret" not in str(caught.value)


def test_a_utf_16_file_is_told_what_to_be(tmp_path):
    with pytest.raises(OmniloopError, match="Save it as UTF-8"):
        load(tmp_path, ROUTE, "utf-16")


def test_the_manual_names_every_key():
    manual = (Path(__file__).parents[2] / "docs/configuration.md").read_text()
    tables = (RouterConfig, ProviderConfig, EngineConfig, Tls)

    assert [k for table in tables for k in table.__struct_fields__ if f"`{k}`" not in manual] == []
