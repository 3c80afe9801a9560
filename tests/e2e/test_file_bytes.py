"""A file tool changes only the bytes that it was asked to, and its diff shows all that it did."""

import pytest

from omniloop import v1
from omniloop.testing import EditFile, ReadFile, WriteFile
from omniloop.vocabulary import Sandbox
from tests.support import messages, text_of

# Each file's encoding and text. The edit turns the line "size=1" into "size=2".
FILES = {
    "plain": ("utf-8", "name=café\nsize=1\n"),
    "latin-1": ("latin-1", "name=café\nsize=1\n"),
    "latin-1-far-away": ("latin-1", "size=1\n" + "filler\n" * 3000 + "name=café\n"),
    "utf-16": ("utf-16", "name=café\nsize=1\n"),
    "bom": ("utf-8-sig", "name=café\nsize=1\n"),
    "crlf": ("utf-8", "name=café\r\nsize=1\r\nend\r\n"),
    "mixed-mostly-crlf": ("utf-8", "a\r\nb\nc\r\nsize=1\r\nd\r\n"),
    "mixed-mostly-lf": ("utf-8", "a\nb\r\nc\nsize=1\nd\n"),
    "lone-cr": ("utf-8", "10%\r20%\nsize=1\n"),
    "no-final-newline": ("utf-8", "size=1\nname=café"),
}
# Codex's own patch tool does not keep these, and has no setting for them. These are its results.
CODEX_GIVES = {"lone-cr": b"10%\r20%\nsize=2\r", "no-final-newline": "size=2\nname=café\n".encode()}
MAY_BE_REFUSED = FILES.keys() - {"plain", "bom", "crlf", "no-final-newline"}


@pytest.fixture
def results_of(client, model, new_session, phrase):
    """Runs tool calls in one turn, and returns their results."""

    def run(*calls):
        model.on(phrase, *calls, "Done")
        turn = client.prompt(new_session(sandbox=Sandbox.WORKSPACE_WRITE), phrase)
        return messages(list(turn), v1.ROLE_TOOL)

    return run


def changed_lines(result):
    """The lines that a result's diff removes and adds, without their line ends."""
    diff = "".join(block.diff.unified_diff for block in result.content)
    lines = [line.removesuffix("\r") for line in diff.split("\n")]
    return [line for line in lines if line[:1] in ("-", "+") and line[:3] not in ("---", "+++")]


def test_an_edit_keeps_every_other_byte_or_is_refused(engine, results_of, workspace):
    calls = []
    for name, (encoding, text) in FILES.items():
        (workspace / name).write_bytes(text.encode(encoding))
        calls += [ReadFile(workspace / name), EditFile(workspace / name, "size=1", "size=2")]

    edits = results_of(*calls)[1::2]

    faults = []
    for (name, (encoding, text)), result in zip(FILES.items(), edits, strict=True):
        found, shown = (workspace / name).read_bytes(), changed_lines(result)
        if engine == "codex" and name in CODEX_GIVES:
            is_right = found == CODEX_GIVES[name]
        elif result.is_error:
            is_right = name in MAY_BE_REFUSED and found == text.encode(encoding) and not shown
        else:
            edited = text.replace("size=1", "size=2").encode(encoding)
            is_right = found == edited and shown == ["-size=1", "+size=2"]
        if not is_right:
            faults.append(f"{name}: ends {found[-40:]!r}, diff {shown}, said {text_of(result)!r}")
    assert not faults, "\n".join(faults)


def test_a_write_that_replaces_an_unreadable_byte_does_not_hide_it(results_of, workspace):
    path, before = workspace / "latin-1", b"name=caf\xe9\nsize=1\n"
    path.write_bytes(before)

    # The model writes back the character that it was shown in the byte's place.
    _, result = results_of(ReadFile(path), WriteFile(path, "name=caf\ufffd\nsize=2\n"))

    if result.is_error:
        assert path.read_bytes() == before
    elif shown := changed_lines(result):
        assert "+name=caf\ufffd" in shown
    else:
        assert path.read_text() == "name=caf\ufffd\nsize=2\n"
