"""The README's examples run, and the manual matches the code."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from omniloop.capabilities import MEANINGS, Capability
from omniloop.config import parse_config
from omniloop.failures import Code, failed
from omniloop.install.programs import GRPCURL
from omniloop.kit.serving.runtime import capabilities_of
from omniloop.service.status import CallError, Reason
from omniloop.testing import CallTool
from omniloop.v1 import router_pb2
from tests.capability_table import PAGE, declared_engines, render
from tests.cli.harness import OMNILOOP
from tests.gateway.harness import gateway
from tests.systems import ENGINES
from tests.tools import path_of

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), ROOT / "examples/README.md"])
API = (ROOT / "docs/api.md").read_text()


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def run_example(system, command, script, cwd, path=""):
    """Runs one of the README's examples, with the scripted route and this router in it."""
    script = script.replace("work/", "anthropic/").replace("127.0.0.1:7420", system.address)
    script = script.replace(".venv/bin/", f"{Path(sys.executable).parent}/")
    env = {**system.env, "PATH": path + os.pathsep + system.env["PATH"]}
    done = subprocess.run(
        [*command, script], cwd=cwd, env=env, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.engines("pi")
def test_the_readmes_python_example_streams_an_answer(system, model, workspace):
    model.on("What does this repository do?", "It loops.")
    (example,) = blocks(ROOT / "README.md", "python")

    assert run_example(system, [sys.executable, "-c"], example, workspace) == "It loops."


@pytest.mark.parametrize(
    ("page", "phrase", "replies", "output"),
    [
        (
            "tools.md",
            "What does ticket 7 ask for?",
            [CallTool("get_ticket", {"number": 7}), lambda request: request.tool_results[0]],
            "The login page is slow.\n",
        ),
        (
            "results-and-budgets.md",
            "Sum up this repository",
            ['{"language": "Python", "has_tests": true}'],
            "Python\n",
        ),
    ],
)
@pytest.mark.engines("codex")
def test_the_guides_python_examples_run(system, model, workspace, page, phrase, replies, output):
    model.on(phrase, *replies)
    (example,) = blocks(ROOT / "docs" / page, "python")
    example = example.replace('cwd="."', 'cwd=".", engine="codex", model="responses/gpt-5.5"')

    assert run_example(system, [sys.executable, "-c"], example, workspace) == output


@pytest.mark.engines("pi")
@pytest.mark.heavy("It needs grpcurl.")
def test_the_readmes_grpcurl_lines_list_create_and_prompt(system, model, workspace):
    model.on("What is in this folder?", "Scraps.")
    (example,) = (block for block in blocks(ROOT / "README.md", "sh") if "grpcurl" in block)
    tools = str(path_of(GRPCURL).parent)

    output = run_example(system, ["sh", "-ec"], example, workspace, tools)

    listed, accepted, *pieces = json.loads("[" + output.replace("\n}\n{", "},{") + "]")
    assert {engine["id"] for engine in listed["engines"]} >= set(ENGINES)
    assert list(accepted) == ["turn_id"]
    *_, answer, end = (event for piece in pieces for event in piece["events"])
    assert answer["message"]["content"] == [{"text": "Scraps."}]
    assert end["turn_ended"]["reason"] == "TURN_END_REASON_COMPLETED"


@pytest.mark.engines("pi")
def test_the_curl_lines_create_and_prompt(system, model, workspace):
    model.on("What is in this folder?", "Scraps.")
    (example,) = blocks(ROOT / "docs/http.md", "sh")

    with gateway(system) as running:
        example = example.replace("http://127.0.0.1:7422", running.url)
        output = run_example(system, ["sh", "-ec"], example, workspace, str(OMNILOOP.parent))

    assert '"textDelta":"Scraps."' in output


@pytest.mark.engines(*ENGINES)
def test_the_capability_table_is_what_the_running_engines_declare(client):
    declared = declared_engines()
    running = {engine.id: engine.description for engine in client.list_engines()}

    assert PAGE.read_text() == render(declared), "Run: python -m tests.capability_table"
    assert set(MEANINGS) == set(Capability)
    assert {engine.id for engine in declared} == set(ENGINES)
    for engine in declared:
        assert running[engine.id].capabilities == capabilities_of(engine)


def test_the_api_page_has_every_call_failure_and_refusal():
    for method in router_pb2.DESCRIPTOR.services_by_name["RouterService"].methods:
        assert f"`{method.name}`" in API
    for code in Code:
        (row,) = re.findall(rf"^\| `{code}` \|.*\|.*\|$", API, re.MULTILINE)
        assert row.endswith("Yes |") == failed(code, "").failure.retryable
    for reason in Reason:
        assert re.search(rf"\| `{CallError(reason, '').code.name}` \|.*`{reason}`", API), reason


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_config_examples_parse(page):
    for example in blocks(page, "toml"):
        parse_config(example, page)
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
