"""Routes as people write them: presets, pasted URLs and overrides."""

from pathlib import Path

import pytest

from omniloop.config import parse_config
from omniloop.config.presets import PRESETS
from omniloop.errors import OmniloopError
from omniloop.models import describe_model
from router_service.policy.models import description_of
from router_service.policy.routes import route_of


def route(text):
    return parse_config(f"[providers.r]\n{text}", Path("/home/omniloop.toml")).providers["r"]


@pytest.mark.parametrize(
    ("api", "pasted", "tidy"),
    [
        ("anthropic-messages", " https://h.example/v1/ ", "https://h.example"),
        ("anthropic-messages", "https://h.example/x/v1/messages", "https://h.example/x"),
        ("openai-completions", "https://h.example/v1/v1/", "https://h.example/v1"),
        (
            "openai-completions",
            "https://h.example/v1/chat/completions?v=1",
            "https://h.example/v1?v=1",
        ),
        ("openai-responses", "https://h.example/v1/responses#top", "https://h.example/v1"),
        ("openai-responses", "https://h.example/openai/?v=1/", "https://h.example/openai?v=1/"),
        ("google", "https://h.example/v1beta/models/g:generateContent", "https://h.example/v1beta"),
    ],
)
def test_a_base_url_works_as_it_was_pasted(api, pasted, tidy):
    assert route(f'api = "{api}"\nbase_url = "{pasted}"').base_url == tidy


def test_a_preset_fills_in_only_what_the_route_leaves_out():
    plain = route('preset = " DeepSeek "')
    assert (plain.api, plain.api_key_env) == ("openai-completions", "DEEPSEEK_API_KEY")
    own = route('preset = "deepseek"\napi = "anthropic-messages"\napi_key_file = "key"')
    assert (own.base_url, own.api_key_env) == ("https://api.deepseek.com/anthropic", None)
    vertex = route('preset = "vertex"\nproject = "p"\nregion = "us-east5"')
    assert vertex.base_url.startswith("https://us-east5-aiplatform.googleapis.com/v1/projects/p/")
    azure = [route(f'preset = "azure"\nresource = "x"\n{key}') for key in ("", 'api_key_env = "K"')]
    assert [vertex.auth, *(each.auth for each in azure)] == ["google", "entra", "azure-key"]


@pytest.mark.parametrize("name", PRESETS)
def test_every_preset_parses_and_the_catalogue_knows_the_models_that_it_suggests(name):
    assert route(f'preset = "{name}"\nproject = "p"\nresource = "r"').preset == name
    assert all(describe_model(model, name).prices for model in PRESETS[name].models)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('preset = "nonesuch"', "choose from anthropic, openai"),
        ('preset = "vertex"', "needs the key project"),
        ('preset = "groq"\napi = "bedrock"', "has only these APIs: openai-completions"),
        ('preset = "groq"\nproxy = "ftp://p"', "a proxy's URL needs"),
        ('preset = "groq"\nkey_file = "k"', "cert_file"),
        ('api = "google"\nauth = "google"\napi_key_env = "K"', "only one of"),
        ('api = "google"\nbase_url = "http://h:port"', "Port"),
        ('api = "google"\noverrides.m.price = { input = -1, output = 1 }', "price.input"),
    ],
)
def test_a_wrong_route_is_named(text, words):
    with pytest.raises(OmniloopError, match=r"providers\.r") as refusal:
        route(text)
    assert words in str(refusal.value)


def test_max_retries_also_limits_a_busy_provider_once_it_is_set():
    settings = ("", "max_retries = 0", "max_retries = 0\nmax_busy_retries = 5")
    assert [route(f'api = "google"\n{each}').max_busy_retries for each in settings] == [10, 0, 5]


def test_bedrock_uses_aws_credentials_only_if_the_route_has_no_other():
    others = ("", 'api_key_command = "true"', 'headers = { Authorization = "x" }')
    made = [route_of("r", route(f'api = "bedrock"\n{each}'), "m") for each in others]
    assert [each.auth for each in made] == ["aws", "", ""]


def test_overrides_lie_over_the_catalogue():
    provider = route("""
        api = "bedrock"
        max_output_tokens = 4000
        [providers.r.overrides."*"]
        context_window = 9000
        [providers.r.overrides."arn:*"]
        like = "claude-sonnet-4-5"
        price = { input = 1, output = 2 }
    """)
    profile, other = (description_of(provider, name) for name in ("arn:aws:profile/x", "other"))

    assert (profile.cache_marks, profile.images, other.images) == (True, True, False)
    assert (profile.context_window, other.max_output_tokens) == (9000, 4000)
    assert [(price.output, price.cache_read) for price in profile.prices] == [(2, 1)]
    assert not other.prices
    assert description_of(route('preset = "ollama"'), "gpt-oss:20b").prices[0].output == 0
    assert not description_of(route('preset = "ollama"'), "deepseek-r1:latest").context_window
    assert not description_of(route('preset = "ollama"'), "any:cloud").prices


def test_a_clouds_region_and_its_address_agree():
    bedrock = route('api = "bedrock"\nbase_url = "https://bedrock-runtime.eu-west-1.amazonaws.com"')
    vertex = route('preset = "vertex"\nproject = "p"\nregion = "eu"')
    assert bedrock.region == "eu-west-1"
    assert vertex.base_url.startswith("https://aiplatform.eu.rep.googleapis.com/")
