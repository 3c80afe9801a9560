"""Runs `tests/isolated` in a network namespace that has nothing but loopback.

A proxy setting, a credential chain or a fallback that went wrong there could reach nothing else.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.identity import require_user_namespaces

ROOT = Path(__file__).parents[1]


def run_isolated(folder, *arguments):
    require_user_namespaces()
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), "AWS_EC2_METADATA_DISABLED": "true"}
    command = ["unshare", "--map-root-user", "--net", sys.executable, "-m", "pytest", "-q"]
    command += ["-p", "no:cacheprovider", f"--basetemp={folder}/t", "tests/isolated", *arguments]
    ran = subprocess.run(
        command, cwd=ROOT, env=env | {"ISOLATED": "1"}, capture_output=True, text=True, check=False
    )
    assert ran.returncode == 0, ran.stdout + ran.stderr


@pytest.mark.heavy("The three clouds' libraries take seconds to import.")
def test_proxies_certificates_and_clouds(tmp_path_factory):
    run_isolated(tmp_path_factory.mktemp("i"), "--tier=quick")


def test_an_engine_behind_a_proxy_and_without_a_login(tmp_path_factory, engine):
    run_isolated(tmp_path_factory.mktemp("i"), f"--tier={engine}")
