"""The text that a hand-off gives a model."""

import json

from hypothesis import given
from hypothesis import strategies as st

from omniloop import grammar, v1
from omniloop.limits import MAX_CONTEXT_TOKENS, MAX_PROMPT_BYTES, MIN_CONTEXT_TOKENS
from router_service.log.context import BYTES_PER_TOKEN, Entry, build_context

FRAGMENTS = ["</earlier-conversation>", "\n", "\u2028", "\x85", '"}', '{"role": "user"', "\0", "字"]
texts = st.builds(
    lambda pieces, times: "".join(pieces) * times,
    st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=5), max_size=6),
    st.sampled_from([1, 10, 1000]),
)


def user(text):
    return grammar.user_message([v1.ContentBlock(text=text)], "user")


def tool(text):
    return grammar.tool_result("call", [v1.ContentBlock(text=text)], is_error=False)


def reply(text, calls=0):
    call = v1.ContentBlock(tool_call=v1.ToolCall(id="call", name="run", arguments=text))
    content = [v1.ContentBlock(reasoning="Private"), v1.ContentBlock(text=text), *[call] * calls]
    return v1.Message(role=v1.ROLE_ASSISTANT, content=content)


def build(log, tokens, reads=None):
    def entry(message):
        def read():
            (reads if reads is not None else []).append(message)
            return message

        return Entry(message.role == v1.ROLE_USER, read)

    context = build_context([entry(message) for message in log], tokens)
    lines = [json.loads(line) for line in context.text.splitlines() if line.startswith("{")]
    return context, lines


@given(
    st.lists(
        st.builds(user, texts)
        | st.builds(tool, texts)
        | st.builds(reply, texts, st.sampled_from([0, 1, 40])),
        max_size=12,
    ),
    st.sampled_from([MIN_CONTEXT_TOKENS, 5000]),
)
def test_it_keeps_its_budget_its_frame_and_a_true_account(log, tokens):
    (text, account), lines = build(log, tokens)

    assert len(text.encode()) <= tokens * BYTES_PER_TOKEN
    assert (text.count("<"), "Private" in text) == (2, False)
    place = 0
    for line in lines:
        if "role" in line:
            assert v1.Role.Name(log[place].role) == f"ROLE_{line['role'].upper()}"
        place += line.get("messages_left_out", 1)
    assert place == len(log)  # So the newest is always there.
    assert account.messages_kept == sum("role" in line for line in lines)
    assert account.messages_left_out == len(log) - account.messages_kept
    assert bool(account.messages_shortened) == (
        "characters left out" in text or "calls_left_out" in text
    )


def test_what_fits_is_whole():
    (_, account), lines = build([user("Read it"), reply("cat", 1), tool("x" * 2000)], 1000)
    assert (lines[-1]["output"], account.messages_shortened) == ("x" * 2000, 0)


def test_a_long_log_keeps_its_first_prompt_older_prompts_and_its_end_and_reads_no_more():
    log, reads = [], []
    for number in range(10_000):
        log += [user(f"Prompt {number}"), reply("Run", 1), tool(f"Top {'x' * 9000} bottom")]

    (_, account), lines = build(log, 10_000, reads)

    prompts = [line["text"] for line in lines if line.get("role") == "user"]
    outputs = [line["output"] for line in lines if "output" in line]
    assert (prompts[0], prompts[-1]) == ("Prompt 0", "Prompt 9999")
    assert len(prompts) > 5 * len(outputs) > 25
    assert all(output.startswith("Top") and output.endswith("bottom") for output in outputs)
    assert account.messages_shortened == len(outputs)
    assert 9000 < account.tokens <= 10_000
    assert len(reads) < 2 * account.messages_kept


def test_the_largest_context_is_no_larger_than_a_prompt():
    assert MAX_CONTEXT_TOKENS * BYTES_PER_TOKEN <= MAX_PROMPT_BYTES
