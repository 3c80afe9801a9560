"""What providers are documented to say, and what it means."""

import json
from datetime import UTC, datetime

import pytest

from omniloop import v1
from omniloop.failures import Code
from omniloop.kit.relay.errors import ProviderError, error_in_reply, error_in_stream
from omniloop.kit.relay.retries import next_retry

NOW = datetime(2026, 12, 29, 12, tzinfo=UTC).timestamp()
OVERFLOW = Code.CONTEXT_WINDOW_EXCEEDED
QUOTA_WORDS = "You exceeded your current quota, please check your plan and billing details."


def body(message, **more):
    return json.dumps({"error": {"message": message, **more}})


def gemini_quota(quota_id):
    details = [{"violations": [{"quotaId": quota_id}]}, {"retryDelay": "37s"}]
    return body(QUOTA_WORDS, status="RESOURCE_EXHAUSTED", details=details)


CASES = {
    "OpenAI, no credit": (429, body(QUOTA_WORDS, code="insufficient_quota"), Code.QUOTA),
    "OpenAI, tokens": (429, body("Rate limit reached on tokens per min (TPM)"), Code.RATE_LIMIT),
    "OpenAI, cyber": (400, body("Not allowed.", code="cyber_policy"), Code.REFUSAL),
    "OpenAI, prompt": (400, body("Invalid prompt.", code="invalid_prompt"), Code.REFUSAL),
    "OpenAI, overflow": (400, body("Too much.", code="context_length_exceeded"), OVERFLOW),
    "Azure, filter": (400, body("The response was filtered", code="content_filter"), Code.REFUSAL),
    "Anthropic, limit": (
        400,
        body("You have reached your specified API usage limits."),
        Code.QUOTA,
    ),
    "Anthropic, credit": (400, body("Your credit balance is too low"), Code.QUOTA),
    "Anthropic, overflow": (400, body("prompt is too long: 210000 tokens > 200000"), OVERFLOW),
    "Anthropic, bytes": (413, body("Too big", type="request_too_large"), OVERFLOW),
    "Anthropic, busy": (529, body("Overloaded"), Code.SERVER),
    "LiteLLM, budget": (400, body("Budget has been exceeded! Current cost: 3"), Code.QUOTA),
    "Alibaba, per minute": (
        429,
        body("Allocated quota exceeded, please increase it.", code="insufficient_quota"),
        Code.RATE_LIMIT,
    ),
    "Alibaba, with a link": (
        429,
        body(f"{QUOTA_WORDS} See /model-studio/error-code#token-limit", code="insufficient_quota"),
        Code.RATE_LIMIT,
    ),
    "Alibaba, overflow": (400, body("Range of input length should be [1, 30720]"), OVERFLOW),
    "Gemini, per minute": (429, gemini_quota("RequestsPerMinutePerProject"), Code.RATE_LIMIT),
    "Gemini, per day": (429, gemini_quota("RequestsPerDayPerProject"), Code.QUOTA),
    "Gemini, overflow": (400, body("The input token count (9) exceeds the maximum"), OVERFLOW),
    "Gemini, key": (400, body("API key not valid. Please pass a valid API key."), Code.AUTH),
    "Bedrock, busy": (429, '{"message": "Too many tokens, please wait."}', Code.RATE_LIMIT),
    "Bedrock, overflow": (400, '{"message": "Input is too long for requested model."}', OVERFLOW),
    "Bedrock, denied": (403, '{"Message": "Not authorized"}', Code.AUTH),
    "DeepSeek, no credit": (402, body("Insufficient Balance"), Code.QUOTA),
    "OpenRouter, key limit": (403, body("Key limit exceeded"), Code.QUOTA),
    "llama.cpp": (400, body("the request exceeds the available context size"), OVERFLOW),
    "LM Studio": (400, '{"error": "Tokens to keep is greater than the context length"}', OVERFLOW),
    "vLLM": (400, '{"message": "The maximum context length is 4096 tokens."}', OVERFLOW),
    "xAI": (400, body("This model's maximum prompt length is 131072"), OVERFLOW),
    "Groq": (400, body("Please reduce the length of the messages or completion"), OVERFLOW),
    "Kimi": (400, body("Your request exceeded model token limit: 262144"), OVERFLOW),
    "Groq, too large": (413, body("Request too large on tokens per minute (TPM)"), OVERFLOW),
    "OpenAI, too large": (429, body("Request too large on tokens per min (TPM)"), OVERFLOW),
    "Groq, bad call": (
        400,
        body("Failed to call a function.", code="tool_use_failed"),
        Code.SERVER,
    ),
    "xAI, key": (400, '{"error": "Incorrect API key provided"}', Code.AUTH),
    "an echo": (422, body("Invalid", input="the context window"), Code.INVALID_REQUEST),
    "a gateway's page": (502, "<html>\n<h1>Bad Gateway</h1></html>", Code.SERVER),
    "a wrong field": (400, body("Unknown parameter: 'x'."), Code.INVALID_REQUEST),
}


@pytest.mark.parametrize(("status", "said", "code"), CASES.values(), ids=list(CASES))
def test_each_providers_error_gets_its_class(status, said, code):
    error = error_in_reply(status, {}, said, NOW)

    assert error.code is code
    assert error.words.startswith(f"HTTP {status}: ")
    assert "{" not in error.words


@pytest.mark.parametrize(
    ("said", "code", "is_busy"),
    [
        (body("Overloaded", type="overloaded_error"), Code.SERVER, True),
        (body("Too long", code="context_length_exceeded"), OVERFLOW, False),
        (body("No more", code="insufficient_quota"), Code.QUOTA, False),
        (body("Slow down", type="throttlingException"), Code.RATE_LIMIT, True),
        (body("Provider returned error", code=429), Code.RATE_LIMIT, True),
        (body("Something new"), Code.SERVER, False),
    ],
)
def test_an_error_inside_a_stream_gets_its_class_without_a_status(said, code, is_busy):
    error = error_in_stream(said)
    assert (error.code, error.is_busy) == (code, is_busy)


@pytest.mark.parametrize(
    ("headers", "said", "seconds"),
    [
        ({"retry-after": "8"}, "", 8),
        ({"retry-after": "8", "retry-after-ms": "7500"}, "", 7.5),
        ({"retry-after": "Tue, 29 Dec 2026 12:01:00 GMT"}, "", 60),
        ({"anthropic-ratelimit-unified-reset": str(int(NOW + 3600))}, "", 3600),
        ({}, gemini_quota("PerMinute"), 37),
        ({}, body("Please try again in 1m12.5s."), 72.5),
        ({}, body("Please try again in 250ms."), 0.25),
        ({}, body("The usage limit has been reached", resets_at=int(NOW + 900)), 900),
        ({}, body("You will regain access on 2027-01-01 at 00:00 UTC."), 60 * 3600),
        *(({"retry-after": junk}, "", None) for junk in ("soon", "-1", "nan", "inf", "1e99")),
    ],
)
def test_the_time_at_which_a_limit_ends_is_read_wherever_it_is_given(headers, said, seconds):
    reset_at = error_in_reply(429, headers, said, NOW).reset_at
    assert reset_at == (seconds and NOW + seconds)


def waits(error, **route):
    found = []
    while retry := next_retry(v1.Route(**route), error, len(found), NOW, chance=0):
        found.append(retry.seconds)
    return found


def test_by_default_retries_outlast_a_minute_of_a_busy_provider_but_not_of_a_broken_one():
    default = {"max_retries": 3, "max_busy_retries": 10}
    for status, headers in ((429, {}), (529, {}), (429, {"retry-after": "1"})):
        assert sum(waits(error_in_reply(status, headers, "", NOW), **default)) > 120
    assert waits(ProviderError(Code.TRANSPORT, "refused"), **default) == [0.5, 1, 2]
    assert waits(error_in_reply(429, {"retry-after": "8"}, "", NOW), max_retries=2) == [8, 8]
    assert waits(error_in_reply(429, {"retry-after": "600"}, "", NOW), **default) == []
    assert waits(error_in_reply(400, {}, body("No", code="content_filter"), NOW), **default) == []
