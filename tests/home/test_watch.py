"""A watch reports the ways in which people and services change files, and is otherwise silent."""

import asyncio
import ctypes
from types import SimpleNamespace

import pytest

from omniloop.home import watch
from omniloop.home.watch import watching


async def reported(changed, action):
    await asyncio.sleep(0)
    changed.clear()
    action()
    await asyncio.wait_for(changed.wait(), 10)


@pytest.fixture(autouse=True)
def no_polling(monkeypatch):
    monkeypatch.setattr(watch, "POLL_SECONDS", 3600)


async def test_a_file_is_followed_through_every_way_of_saving_it(tmp_path):
    path, draft, changed = tmp_path / "omniloop.toml", tmp_path / "a" / "draft", asyncio.Event()
    draft.parent.mkdir()
    draft.write_text("3")
    with watching([path], changed.set):
        await reported(changed, lambda: path.write_text("1"))
        await reported(changed, lambda: path.write_text("2"))
        await reported(changed, lambda: draft.rename(path))
        await reported(changed, path.unlink)


async def test_a_folder_is_watched_once_it_exists(tmp_path):
    folder, changed = tmp_path / "home" / "run", asyncio.Event()
    with watching([folder], changed.set):
        await reported(changed, lambda: folder.mkdir(parents=True))
        await reported(changed, (folder / "a.json").touch)


async def test_a_link_is_followed_to_its_target(tmp_path):
    link, target, changed = tmp_path / "link", tmp_path / "elsewhere" / "file", asyncio.Event()
    target.parent.mkdir()
    link.symlink_to(target)
    with watching([link], changed.set):
        await reported(changed, target.touch)


async def test_reads_and_writes_to_an_open_neighbour_are_not_reported(tmp_path):
    path, changed = tmp_path / "omniloop.toml", asyncio.Event()
    path.touch()
    with (tmp_path / "omniloop.db").open("wb", 0) as database, watching([path], changed.set):
        database.write(b"x")
        path.read_text()
        for _ in range(5):
            await asyncio.sleep(0)
        assert not changed.is_set()


async def test_without_inotify_the_caller_is_told_to_look_on_a_timer(tmp_path, monkeypatch):
    monkeypatch.setattr(ctypes, "CDLL", lambda _: SimpleNamespace())
    monkeypatch.setattr(watch, "POLL_SECONDS", 0.01)
    changed = asyncio.Event()
    with watching([tmp_path], changed.set):
        for _ in range(2):
            await reported(changed, lambda: None)
