"""Every engine does a whole task on every API. docs/providers.md has the table that this makes."""

import json
from pathlib import Path

import pytest

from omniloop.kit.relay.formats.neutral import SEAL_MARK
from omniloop.testing import LocalSystem
from omniloop.testing.system import ROUTES
from omniloop.testing.wire.base import SIGNATURE
from omniloop.vocabulary import Api
from tests.official_types import check_request
from tests.systems import ENGINES
from tests.whole_task import do_whole_task

pytestmark = pytest.mark.xdist_group("matrix")

PAGE = Path(__file__).parents[2] / "docs" / "providers.md"
MODELS = dict(ROUTES.values()) | {
    Api.OPENAI_COMPLETIONS: "gpt-5.4",
    Api.GOOGLE: "gemini-3.5-flash",
}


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
def test_a_task_with_an_edit_an_image_a_cancel_and_a_resume(matrix, model, engine, api, workspace):
    with matrix.client() as client:
        selected, requests = do_whole_task(
            client, model, engine, f"to-{api}/{MODELS[api]}", workspace
        )

    *_, last_step, resumed = requests
    assert (resumed.api, resumed.key, selected.api) == (api, matrix.key("anthropic"), api)
    if api != Api.OPENAI_COMPLETIONS:  # That API has no signatures.
        assert SIGNATURE in json.dumps(last_step.body)
    if selected.translated_from:
        assert SEAL_MARK not in json.dumps(resumed.body)
        for request in requests:
            check_request(api, request.body)
    how = f"from {selected.translated_from}" if selected.translated_from else "direct"
    assert cell_in_docs(engine, api).replace("`", "") == how
