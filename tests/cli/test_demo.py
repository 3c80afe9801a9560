import re

import pytest

from tests.systems import ENGINES


@pytest.mark.engines(*ENGINES)
def test_four_real_engines_fix_the_bug_side_by_side(cold, tmp_path):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    shown = cold.as_process("demo", env={"TMPDIR": str(scratch)}).stdout
    assert shown.startswith("The model is scripted.")
    assert re.search(r"Claude Code.*Codex.*DeepSeek Harness.*Pi ", shown)
    for on_each in ("FAIL: 25% off", "+  echo $(($1 - $1", "ok: 25% off", "─ the test passes ─"):
        assert shown.count(on_each) == 4
    assert "without" not in shown
    assert "4 of 4 engines fixed the bug." in shown
    assert not list(scratch.glob("omniloop-demo-*"))
    assert not (cold.system.home / "token").exists()
