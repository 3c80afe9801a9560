"""Each Linux backend, by really trying to write."""

import os
import subprocess

import pytest

from omniloop.install import programs
from omniloop.kit import sandbox
from omniloop.kit.sandbox import Bubblewrap, Landlock, Seatbelt, find_backend
from tests.identity import IDENTITIES, become


@pytest.fixture(params=["bubblewrap", "landlock"])
def backend(request):
    if request.param == "landlock":
        return Landlock()
    return Bubblewrap(programs.find(programs.BUBBLEWRAP))


@pytest.mark.parametrize("identity", IDENTITIES)
def test_only_what_is_granted_can_change(backend, identity, tmp_path):
    inside, outside = tmp_path / "in side", tmp_path / "outside"
    for folder in (inside, outside):
        folder.mkdir()
    (outside / "kept").write_text("kept\n")
    (outside / "granted").write_text("one\n")
    (inside / "link").symlink_to(outside)
    allowed = [
        "echo new > made && mkdir sub && mv made sub/made && ln -s sub/made alias",
        "echo two >> ../outside/granted",
        "echo quiet > /dev/null",
    ]
    refused = [
        "echo x > ../outside/new",
        "echo x >> ../outside/kept",
        "echo x > link/kept",
        "truncate -s 0 ../outside/kept",
        "rm ../outside/kept",
        "mv ../outside/kept .",
        "ln ../outside/kept hard",
        "mkdir ../outside/sub",
        "rm ../outside/granted",
    ]
    script = "\n".join(f"({attempt}) && echo yes || echo no" for attempt in allowed + refused)
    launcher = backend.launcher([inside, outside / "granted"])

    said = subprocess.check_output(
        [*become(identity), *launcher, "sh", "-c", script], cwd=inside, env={"PATH": os.defpath}
    )

    outcomes = dict(zip(allowed + refused, said.decode().split(), strict=True))
    assert outcomes == dict.fromkeys(allowed, "yes") | dict.fromkeys(refused, "no")
    assert (inside / "alias").read_text() == "new\n"
    assert {path.name: path.read_text() for path in outside.iterdir()} == {
        "kept": "kept\n",
        "granted": "one\ntwo\n",
    }


def test_root_keeps_only_the_capability_to_use_other_users_files(backend):
    command = [*become("root"), *backend.launcher([]), "grep", "CapEff", "/proc/self/status"]
    dac_override = 1 << 1
    assert int(subprocess.check_output(command).split()[1], 16) & ~dac_override == 0


def test_bubblewrap_is_preferred_and_landlock_stands_in_where_it_fails(monkeypatch, tmp_path):
    assert find_backend().name == "bubblewrap"
    assert sandbox.bubblewrap_problem("--unshare-net") is None

    blocked = tmp_path / "bwrap"
    blocked.write_text("#!/bin/sh\necho 'No permissions to create a namespace' >&2\nexit 1\n")
    blocked.chmod(0o755)
    monkeypatch.setattr(programs, "find", lambda _: blocked)
    assert find_backend().name == "landlock"
    assert "(No permissions to create a namespace)" in sandbox.bubblewrap_problem().message

    monkeypatch.setattr(sandbox, "find_spec", lambda _: None)
    assert find_backend() is None


def test_a_path_cannot_become_part_of_a_seatbelt_profile(tmp_path):
    path = tmp_path / '")) (allow file-write*'
    _, _, profile, parameter, _ = Seatbelt().launcher([path])
    assert str(tmp_path) not in profile
    assert '(subpath (param "PATH_0"))' in profile
    assert parameter == f"-DPATH_0={path}"


def test_the_fix_for_apparmor_names_the_bubblewrap_that_is_used(monkeypatch, tmp_path):
    switch = tmp_path / "switch"
    monkeypatch.setattr(sandbox, "APPARMOR_SWITCH", switch)
    assert sandbox.apparmor_fix() == ""
    switch.write_text("1\n")
    assert f'"{programs.find(programs.BUBBLEWRAP).resolve()}" flags' in sandbox.apparmor_fix()
