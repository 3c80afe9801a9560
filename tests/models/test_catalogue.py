import pytest

from omniloop import v1
from omniloop.kit.driver import SessionSpec
from omniloop.kit.model_limits import output_limit
from omniloop.models import cost_of, describe_model, fitted_effort
from omniloop.models.refresh import catalogue_lines


@pytest.mark.parametrize(
    ("name", "found"),
    [
        ("DeepSeek-V4-Pro", "deepseek/deepseek-v4-pro"),
        ("anthropic/claude-sonnet-4.6", "claude-sonnet-4-6"),
        ("claude-sonnet-4-5@20250929", "claude-sonnet-4-5"),
        (
            "arn:aws:bedrock:x:1:inference-profile/us.amazon.nova-pro-v1:0",
            "us.amazon.nova-pro-v1:0",
        ),
        ("claude-sonnet-4-5[1m]", "claude-sonnet-4-5"),
        ("databricks-claude-4.5-sonnet", "claude-sonnet-4-5"),
        ("models/gemini-3.5-flash", "google/gemini-3.5-flash"),
    ],
)
def test_a_model_is_found_under_the_names_that_providers_give_it(name, found):
    assert describe_model(name).catalogue_id == found


def test_an_unknown_model_takes_text_only_and_has_no_price():
    assert describe_model("my-own-model") == v1.ModelDescription()
    newer = describe_model("claude-opus-9")
    assert not describe_model("my-claude-opus-4-20250514").adaptive_thinking
    assert (newer.adaptive_thinking, list(newer.prices)) == (True, [])


def test_an_effort_goes_up_to_what_the_model_takes():
    names = ("claude-opus-5-5", "gpt-5.5", "claude-sonnet-4-5", "gpt-4.1", "my-own-model")
    efforts = [fitted_effort("max", describe_model(name)) for name in names]
    assert efforts == ["max", "xhigh", "high", "", "max"]
    assert fitted_effort("low", v1.ModelDescription(reasoning_efforts=["high", "max"])) == "high"


def test_a_cost_counts_each_kind_of_token_at_the_price_for_the_inputs_length():
    prices = [
        v1.Price(input=3, output=15, cache_read=0.3, cache_write=3.75),
        v1.Price(above_input_tokens=200_000, input=6),
    ]
    usage = v1.Usage(input_tokens=1000, output_tokens=100, cache_read_tokens=10_000)
    assert cost_of(usage, prices) == pytest.approx(0.0075)
    assert cost_of(v1.Usage(input_tokens=10**6), prices) == pytest.approx(6)
    written = v1.Usage(cache_write_tokens=2000)
    assert cost_of(written, prices, 1000, web_searches=2) == pytest.approx(0.00375 + 0.006 + 0.02)


def test_a_small_window_keeps_room_for_input():
    route = v1.Route(context_window=32_768)
    assert output_limit(SessionSpec(id="", cwd=None, folder=None, route=route)) == 8192


def test_a_price_of_zero_in_the_source_is_taken_for_an_unknown_one():
    entry = {"litellm_provider": "gemini", "mode": "chat", "input_cost_per_token": 0}
    assert catalogue_lines({"gemini/New": entry, "other": {"mode": "chat"}}) == ["google/new\t{}"]
