"""Which answers count as a typed result."""

import asyncio
import json

import pytest

from omniloop import grammar, v1
from omniloop.kit.session.results import ResultCheck

SCHEMA = {
    "type": "object",
    "properties": {"n": {"type": "number", "maximum": 5}, "day": {"format": "date"}},
    "patternProperties": {"^word$": {"pattern": r"^(?=(a+)+$)(a+)+\1$"}},
}


def judged(*said, schema=SCHEMA):
    check = ResultCheck(json.dumps(schema))
    for each in said:
        reply = v1.Message(role=v1.ROLE_ASSISTANT, content=[{"text": str(each)}])
        check.observe(reply if isinstance(each, str) else each)
    return check.judge() or asyncio.run(check.objection())


@pytest.mark.parametrize(
    ("answer", "result"),
    [
        (' \n{ "n": 1 }\n', '{"n":1}'),
        ('First ```js\n```json\n{"n": 9}\n```\nNo:\n  ```JSON\n{"n": 2}\n  ```\nDone.', '{"n":2}'),
        ('{"code": "```\\nx\\n```"}', '{"code":"```\\nx\\n```"}'),
        ('{"n": 9, "n": 3}', '{"n":3}'),
    ],
)
def test_the_value_that_was_checked_is_the_result(answer, result):
    assert judged(answer).result == result


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ("", "is not JSON"),
        ('Sure: {"n": 1}', "is not JSON"),
        ('{"n": NaN}', "not a finite number"),
        ('{"n": -1e999}', "not a finite number"),
        ('{"s": "\\ud800"}', "is not JSON"),
        ('{"n": 6}', "at /n"),
        ('{"day": "tomorrow"}', "at /day"),
        (f'{{"word": "{"a" * 60}b"}}', "at /word"),
        ("[" * 100_000, "nested more than"),
        (f'{{"s": "{"x" * 2**20}"}}', "more than 1,048,576 bytes"),
    ],
    ids=lambda value: value[:20],
)
def test_any_other_answer_gets_a_correction(answer, words):
    assert words in judged(answer)


def test_a_value_that_is_not_the_last_word_does_not_count():
    assert "is not JSON" in judged('{"n": 1}', grammar.tool_result("call", [], is_error=False))


def test_a_mismatch_that_would_take_ages_to_explain_gets_few_words():
    operations = [
        {"properties": {"a": {"$ref": "#"}, "op": {"const": op}}, "type": "object"} for op in "+-*/"
    ]
    schema = {"anyOf": [{"type": "number"}, *operations]}

    def nested(leaf):
        return '{"op":"/","a":' * 40 + leaf + "}" * 40

    assert judged(nested("1"), schema=schema).result == nested("1")
    assert "does not fit the schema.\n" in judged(nested('"one"'), schema=schema)
