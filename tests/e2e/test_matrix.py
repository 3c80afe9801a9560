"""Every engine does a whole task on every API. docs/providers.md has the table that this makes."""

import json
from pathlib import Path

import pytest

from omniloop import v1
from omniloop.testing import EditFile, Gate, LocalSystem, ReadFile, Reasoning, Reply, Shell, Tokens
from omniloop.testing.system import ROUTES
from omniloop.testing.wire.base import SIGNATURE
from omniloop.vocabulary import Api
from tests.driver_harness import PNG
from tests.official_types import check_request
from tests.support import messages, of_kind, text_of
from tests.systems import ENGINES

pytestmark = pytest.mark.xdist_group("matrix")

PAGE = Path(__file__).parents[2] / "docs" / "providers.md"
MODELS = {api: model for api, model in ROUTES.values()} | {
    Api.OPENAI_COMPLETIONS: "gpt-5.4",
    Api.GOOGLE: "gemini-3.5-flash",
}
BILL = Tokens(input=1000, output=100, cache_read=400)


@pytest.fixture(scope="module")
def matrix(tmp_path_factory, model, engines):
    config = "".join(
        f'[providers.to-{api}]\napi = "{api}"\nbase_url = "{model.base_url(api)}"\n'
        'api_key_file = "keys/anthropic"\n'
        for api in Api
    )
    with LocalSystem(tmp_path_factory.mktemp("matrix"), model, engines, config) as system:
        yield system


def cell_in_docs(engine, api):
    rows = [line.strip("|").split("|") for line in PAGE.read_text().splitlines()]
    rows = [[cell.strip(" `") for cell in row] for row in rows]
    header = next(row for row in rows if row[1:] == list(ENGINES))
    return next(row for row in rows[rows.index(header) :] if row[0] == api)[header.index(engine)]


@pytest.mark.parametrize("api", [api.value for api in Api])
def test_a_task_with_an_edit_an_image_a_cancel_and_a_resume(
    matrix, model, engine, api, workspace, phrase
):
    note = workspace / "note.txt"
    note.write_text("draft\n")
    look = Reply(Reasoning("Look first."), "Looking.", ReadFile(note), Shell("echo $((6 * 7))"))
    steps = [look, Reply(EditFile(note, "draft\n", "final\n")), Reply("Edited.", usage=BILL)]
    task = model.on(phrase, lambda request: steps[request.step])
    endless = model.on(f"{phrase} endless", Reply("So far", Gate()))
    later = model.on(f"{phrase} later", "Still here.")

    with matrix.client() as client:
        session = client.create_session(
            engine=engine, cwd=workspace, model=f"to-{api}/{MODELS[api]}", sandbox="workspace-write"
        )
        result = client.prompt(session.id, phrase, images=[PNG]).result()

        assert result.messages[-1].content[-1].text == "Edited.", result.ended
        assert note.read_text() == "final\n"
        assert [image.data for image in task.requests[-1].images] == [PNG]
        assert any("42" in text_of(each) for each in messages(result.events, v1.ROLE_TOOL))
        first, _, last = messages(result.events, v1.ROLE_ASSISTANT)
        assert [block.WhichOneof("kind") for block in first.content] == [
            *("reasoning", "text", "tool_call", "tool_call")
        ]
        assert first.content[0].reasoning.strip() == "Look first."
        assert (last.usage.input_tokens, last.usage.cache_read_tokens) == (1000, 400)
        assert 0 < last.usage.cost_usd < result.usage.cost_usd
        assert not of_kind(result.events, "notice")

        turn = client.prompt(session.id, endless.phrase)
        next(event for event in turn if event.chunk.text_delta)
        client.cancel(session.id)
        assert turn.result().ended.reason == v1.TURN_END_REASON_CANCELLED
        endless.requests[0].wait_hung_up()

        # A changed permission closes the agent's conversation, which then resumes from the disk.
        client.update_session(session.id, sandbox="read-only")
        assert client.prompt(session.id, later.phrase).result().text == "Still here."
        client.delete_session(session.id)

    resumed, (selected,) = later.requests[0], of_kind(result.events, "route_selected")
    assert len(resumed.tool_results) == 3
    assert (resumed.api, resumed.key, selected.api) == (api, matrix.key("anthropic"), api)
    if api != Api.OPENAI_COMPLETIONS:  # That API has no signatures.
        assert SIGNATURE in json.dumps(task.requests[-1].body)
    if selected.translated_from:
        assert "omniloop-seal" not in json.dumps(resumed.body)
        for request in (*task.requests, resumed):
            check_request(api, request.body)
    how = f"from {selected.translated_from}" if selected.translated_from else "direct"
    assert cell_in_docs(engine, api).replace("`", "") == how
