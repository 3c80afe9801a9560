"""Keeps track of what dsh stores for each session, in folders that all its processes share."""

import hashlib
import shutil
from contextlib import suppress
from pathlib import Path

from omniloop.home import make_folder
from omniloop.kit.native import Json

_BELONGINGS = "belongings"


class Storage:
    """dsh cannot delete a session, so this notes which subagents and images belong to each.

    dsh stores an image once for all sessions. Each session that uses it holds a hard link to it.
    """

    def __init__(self, folder: Path) -> None:
        self.logs = folder / "sessions"
        """This folder holds `<workspace>/<session id>/`."""
        self._folder = folder
        self._spill = folder / "spill"

    def plugin_configs(self) -> dict[str, Json]:
        """Returns the settings that point dsh's plugins at these folders."""
        return {
            "session-persistence-jsonl": {"root": str(self.logs)},
            "attachment-local": {"dshHome": str(self._folder)},
            "spill-local": {"root": str(self._spill)},
        }

    def spill_of(self, agent: str) -> Path:
        """Returns the folder in which dsh leaves long results for an agent to read."""
        return self._spill / f"session-{hashlib.sha256(agent.encode()).hexdigest()[:12]}"

    def add_subagent(self, session: str, subagent: str) -> None:
        """Notes that the subagent's log is to go with the session's."""
        (make_folder(self._belongings(session) / "subagents") / subagent).touch()

    def add_image(self, session: str, digest: str) -> None:
        """Keeps a stored image for as long as the session."""
        link = make_folder(self._belongings(session) / "images") / digest
        with suppress(FileExistsError, FileNotFoundError):
            link.hardlink_to(self._image(digest))

    def share_images(self, session: str, fork: str) -> None:
        """Keeps the session's images for as long as its fork too."""
        for link in self._belongings(session).glob("images/*"):
            self.add_image(fork, link.name)

    def succeed(self, session: str, copy: str) -> None:
        """Makes a session, with all that it has, part of the copy that takes its place."""
        self.add_subagent(session, session)
        self._belongings(session).rename(self._belongings(copy))

    def delete(self, session: str) -> None:
        """Deletes all that only this session uses. It blocks."""
        belongings = self._belongings(session)
        for agent in (session, *(marker.name for marker in belongings.glob("subagents/*"))):
            for log in list(self.logs.glob(f"*/{agent}")):
                shutil.rmtree(log)
                with suppress(OSError):  # The workspace has other sessions.
                    log.parent.rmdir()
            shutil.rmtree(self.spill_of(agent), ignore_errors=True)
        if images := {link.name for link in belongings.glob("images/*")}:
            self._delete_unused(images, belongings)
        shutil.rmtree(belongings, ignore_errors=True)

    def _delete_unused(self, images: set[str], leaving: Path) -> None:
        # An image's count of links would not tell, since a copy of the folder may lose the links.
        links = self._folder.glob(f"{_BELONGINGS}/*/images/*")
        if unused := images - {link.name for link in links if not link.is_relative_to(leaving)}:
            for digest in unused:
                self._image(digest).unlink(missing_ok=True)
            self._drop_scaled_images()

    def _drop_scaled_images(self) -> None:
        # Their names do not say which image each came from. dsh makes again those it misses.
        for copy in self._folder.glob("cache/attachments/request-images/*/*"):
            if copy.suffix != ".tmp":
                copy.unlink(missing_ok=True)

    def _belongings(self, session: str) -> Path:
        return self._folder / _BELONGINGS / session

    def _image(self, digest: str) -> Path:
        return self._folder / "attachments/v1/objects" / digest[:2] / digest
