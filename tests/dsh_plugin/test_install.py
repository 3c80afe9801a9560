"""`omniloop install dsh-plugin`, and the block that it puts into dsh's file."""

import json
import subprocess
from pathlib import Path

import pytest
import yaml

from omniloop.dsh_plugin.install import find_profile, install_plugin, remove_plugin
from omniloop.dsh_plugin.patch_file import with_block, without_block
from omniloop.errors import OmniloopError

ROOT = Path(__file__).parents[2]
OURS = [
    {"id": "agent-loop", "disabled": "true"},
    {"insert": [{"id": "omniloop", "name": "./omniloop/index.js"}]},
]


def rows_in(text):
    return yaml.load(text, yaml.BaseLoader)


@pytest.fixture
def profile(tmp_path, monkeypatch):
    monkeypatch.setenv("DSH_HOME", str(tmp_path / "dsh"))
    monkeypatch.setenv("OMNILOOP_HOME", str(tmp_path / "omniloop"))
    (folder := find_profile(" web ")).mkdir(parents=True)
    return folder


@pytest.mark.parametrize("start", ["", "\ufeff"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "text",
    [
        "# A comment [with] brackets\n[]\n",
        "[ ]  # none",
        "[{id: a}, \n {id: b}]\n",
        "- id: a # 中文\n\n\n  config: { key: !!js 'a ? 1 : 2' }   ",
        "---\n# above\n  - id: a\n  - id: agent-loop\n    disabled: true\n",
        "-\n  id: a\n",
    ],
)
def test_the_block_goes_in_and_out_and_keeps_every_other_byte(text, newline, start):
    text = start + text.replace("\n", newline)
    edited = with_block(text)
    assert rows_in(edited) == OURS + rows_in(text)
    assert with_block(edited) == edited
    assert without_block(edited) == text
    assert "\r\n" not in text or "\n" not in edited.replace("\r\n", "")


@pytest.mark.parametrize("text", ["", "# nothing", "# nothing\n"])
def test_a_file_with_no_list_is_left_with_one(text):
    assert rows_in(with_block(text)) == OURS
    assert rows_in(without_block(with_block(text))) == []


def test_what_dsh_has_saved_between_the_marks_stays():
    begin, *_, end = with_block("").splitlines()
    theirs = "- id: llm-pi-ai\n  config: {}\n"
    ours = "- id: agent-loop\n  disabled: true\n- insert:\n  - id: omniloop\n"
    saved = f"{begin}\n{ours}    name: ./omniloop/index.js\n{theirs}{end}\n"
    assert without_block(saved) == theirs
    with pytest.raises(OmniloopError, match="has been edited"):
        without_block(saved.replace("disabled: true", "disabled: false"))


def test_twice_is_the_same_as_once_and_removal_leaves_nothing(profile, tmp_path):
    (kept := tmp_path / "dotfile").write_bytes(b"# mine\r\n[]\r\n")
    (profile / "cordis.patch.yml").symlink_to(kept)
    install_plugin(profile)
    once = {path: path.read_bytes() for path in profile.rglob("*.*")}
    install_plugin(profile)
    assert {path: path.read_bytes() for path in profile.rglob("*.*")} == once
    launch = json.loads((profile / "omniloop/launch.json").read_text())
    assert launch["env"]["OMNILOOP_HOME"] == str(tmp_path / "omniloop")

    assert (remove_plugin(profile), remove_plugin(profile)) == (True, False)
    assert kept.read_bytes() == b"# mine\r\n[]\r\n"
    assert [path.is_symlink() for path in profile.iterdir()] == [True]


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("package.json", b'{"dependencies": {"@vidge/dsh-omniloop": "1"}}', "remove @vidge/dsh-om"),
        ("cordis.patch.yml", b"- insert: [{name: dsh-agent-hub}]", "dsh-agent-hub holds the slot"),
        ("cordis.patch.yml", b"&all\n- id: a\n", "must be a plain list"),
        ("cordis.patch.yml", b"---\n...\n", "must be a plain list"),
        ("cordis.patch.yml", b"a: b", "must be a list"),
        ("cordis.patch.yml", b"- a\n- [", "not valid YAML, at line 2"),
        ("cordis.patch.yml", "[]".encode("utf-16"), "not UTF-8"),
        ("omniloop", b"", "is in the way"),
    ],
)
def test_what_stands_in_the_way_is_named_and_left_alone(profile, name, content, words):
    (profile / name).write_bytes(content)
    with pytest.raises(OmniloopError, match=words):
        install_plugin(profile)
    assert {path.name: path.read_bytes() for path in profile.iterdir()} == {name: content}


def test_an_unknown_profile_is_refused(profile):
    with pytest.raises(OmniloopError, match="Choose from: headless, web"):
        find_profile("../web")


def test_another_release_of_dsh_is_refused_by_name():
    script = "import('./clients/dsh/release.js').then((it) => it.checkRelease('0.3.0'))"
    done = subprocess.run(["node", "-e", script], cwd=ROOT, capture_output=True, check=False)
    assert b"and this is dsh 0.3.0" in done.stderr
