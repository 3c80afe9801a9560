"""Fetches one release of a package from npm, into a folder of its own."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from omniloop.errors import OmniloopError
from omniloop.install.environment import Progress, run_installer, share_dir


@dataclass(frozen=True)
class Release:
    """A pinned release. `name` is what `omniloop install` calls it."""

    name: str
    title: str
    package: str
    version: str
    entry: str
    """The program, as a path in the package."""

    @property
    def folder(self) -> Path:
        """Gives a folder for this version, so that an upgrade leaves a running service alone."""
        return share_dir() / self.name / self.version

    @property
    def program(self) -> Path:
        """Gives the program's path, which exists only if all of the release does."""
        return self.folder / "node_modules" / self.package / self.entry

    def fetch(self, node: Path | None, progress: Progress) -> None:
        """Runs none of the package's scripts. Call it inside `installing`."""
        # The user's npm comes first, as it knows their registry. Failing that, Node brings one.
        path = os.pathsep.join(
            [*os.get_exec_path(), *([str(node.resolve().parent)] if node else [])]
        )
        if (npm := shutil.which("npm", path=path)) is None:
            raise OmniloopError(
                f"{self.title} comes from npm, which is not on PATH. Install npm and try again."
            )
        progress(f"Fetching {self.title} {self.version} from npm")
        # Built aside and then renamed, so that half an install is never found.
        staging = self.folder.with_name("incomplete")
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir(parents=True)
        command = [npm, "install", "--prefix", str(staging), "--ignore-scripts", "--no-audit"]
        # npm may itself run on an older Node than the one that we run the program with.
        command += ["--no-fund", "--no-engine-strict", f"{self.package}@{self.version}"]
        run_installer(self.name, command, {**os.environ, "PATH": path})
        if not (staged := staging / self.program.relative_to(self.folder)).is_file():
            raise OmniloopError(f"Could not install {self.name}: npm left no {staged}.")
        shutil.rmtree(self.folder, ignore_errors=True)
        staging.rename(self.folder)
