"""A stand-in for a container, made with bubblewrap from the Dockerfile and the Compose file.

It has the image's command, variables and user id, the service's mounts, a read-only root and no
capabilities. It has this checkout's packages in place of an image, and no seccomp or AppArmor.
"""

import json
import re
import subprocess
import sys
from pathlib import Path

from omniloop.home.discovery import announcements
from omniloop.install.programs import BUBBLEWRAP, NODE, ensure
from omniloop.supervisor.process import ServiceProcess
from tests.deploy.conftest import DEPLOY, command_of, user_of

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/alternatives", "/etc/ld.so.cache")


class Container:
    def __init__(self, name, service, stages, machine, folder):
        """`folder` has a `hosts` file, `config` and `tokens`, and gets the volumes."""
        self.machine, self.data = machine, folder / name
        self._name, self._stages, self._log = name, stages, folder / f"{name}.log"
        programs = [ensure(program, print) for program in (BUBBLEWRAP, NODE)]
        path = [Path(sys.executable).parent, *(each.parent for each in programs), "/usr/bin"]
        self._env = {
            **dict(re.findall(r"(OMNILOOP_\w+)=(\S+)", stages["service"])),
            "HOME": "/data",
            "PATH": ":".join(map(str, path)),
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        user = str(user_of(stages[name]))
        (passwd := folder / f"{name}.passwd").write_text(f"app:x:{user}:{user}::/data:/bin/bash\n")
        words = [programs[0], "--unshare-user", "--uid", user, "--gid", user, "--cap-drop", "ALL"]
        words += ["--dev", "/dev", "--bind", "/proc", "/proc", "--tmpfs", "/tmp", "--chdir", "/"]
        installed = [sys.base_prefix, sys.prefix, DEPLOY.parent]
        for source in (*_SYSTEM, *installed, *(each.resolve().parents[1] for each in programs)):
            words += ["--ro-bind-try", source, source]
        files = {
            "/etc/hosts": folder / "hosts",
            "/etc/passwd": passwd,
            **{each["target"]: folder / "tokens" / each["source"] for each in service["secrets"]},
        }
        for target, source in files.items():
            words += ["--ro-bind", source, target]
        for volume in service["volumes"]:
            (source := folder / Path(volume["source"]).name).mkdir(exist_ok=True)
            words += [
                "--ro-bind" if volume.get("read_only") else "--bind",
                source,
                volume["target"],
            ]
        self._enter = [*machine.enter, *map(str, words), "--remount-ro", "/"]

    def start(self):
        command = [*self._enter, *command_of(self._stages[self._name])]
        with self._log.open("ab") as log:
            self.process = ServiceProcess(self._name, command, self._env, log=log)

    def stop(self):
        self.process.hurry()
        self.process.popen.wait()

    @property
    def pid(self):
        """Of the service, once it serves."""
        assert not self.process.has_exited, self._log.read_text()
        return next((found.pid for found in announcements(self.data / "omniloop")), None)

    def run(self, *command):
        """As `docker exec` does."""
        command = [*self._enter, *command]
        return subprocess.run(command, env=self._env, capture_output=True, text=True, check=False)

    def is_healthy(self):
        """What the image's HEALTHCHECK says."""
        check = re.search(r"HEALTHCHECK .*CMD (.*)", self._stages["service"])[1]
        python, _, address = json.loads(check)
        return self.run(python, DEPLOY / "healthcheck.py", address).returncode == 0
