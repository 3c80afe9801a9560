"""Moves the objects that commands have made into the real repository, checking each."""

import hashlib
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

from omniloop.kit.confinement import no_links
from omniloop.kit.confinement.git.program import GitError, git

_LOOSE = re.compile(r"[0-9a-f]{2}/[0-9a-f]{38}([0-9a-f]{24})?")
_PIECE_BYTES = 1 << 20


def move_objects(copy: str, real: str) -> None:
    """Moves them from one git folder to the other. Commands then find them there."""
    for name in list(_names(f"{copy}/objects")):
        source = f"{copy}/objects/{name}"
        if _LOOSE.fullmatch(name):
            # Git never replaces an object, so one under a wrong name would be wrong for good.
            with suppress(FileNotFoundError, _WrongNameError):
                if not os.path.exists(target := f"{real}/objects/{name}"):
                    with (
                        no_links.open_file(source) as file,
                        no_links.replacing(target, 0o444) as new,
                    ):
                        _copy_checked(file, new, name.replace("/", ""))
            no_links.remove(source)
        elif name.startswith("pack/pack-") and name.endswith(".idx"):  # Git writes this last.
            stem = source.removesuffix(".idx")
            promisor = ["--promisor"] if os.path.exists(f"{stem}.promisor") else []
            with suppress(FileNotFoundError, GitError), no_links.open_file(f"{stem}.pack") as pack:
                git(real, "index-pack", "--stdin", *promisor, given=pack)
                for suffix in (".idx", ".pack", ".rev", ".promisor"):
                    no_links.remove(stem + suffix)


class _WrongNameError(Exception):
    pass


def _names(objects: str) -> Iterator[str]:
    for folder in os.scandir(objects):
        if folder.is_dir(follow_symlinks=False):
            yield from (f"{folder.name}/{name}" for name in os.listdir(folder))


def _copy_checked(file: BinaryIO, new: BinaryIO, name: str) -> None:
    digest, inflater = hashlib.new("sha1" if len(name) == 40 else "sha256"), zlib.decompressobj()
    try:
        while piece := file.read(_PIECE_BYTES):
            new.write(piece)
            while piece:
                digest.update(inflater.decompress(piece, _PIECE_BYTES))
                piece = inflater.unconsumed_tail
        digest.update(inflater.flush())
    except zlib.error:
        raise _WrongNameError from None
    if not inflater.eof or inflater.unused_data or digest.hexdigest() != name:
        raise _WrongNameError
