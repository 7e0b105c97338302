"""Other people's programs, each installed from requirements/peers/ into an environment of its own under .envs/."""

import fcntl
import shutil
import subprocess
import sys

from tests.harness.services import program
from tests.harness.stack import ROOT

# No probes for cloud metadata, and no telemetry.
QUIET = {"NO_GCE_CHECK": "true", "AWS_EC2_METADATA_DISABLED": "true", "OTEL_SDK_DISABLED": "true", "DO_NOT_TRACK": "1"}
PINS = ROOT / "requirements" / "peers"


def _environment(peer, wanted, install):
    """The peer's folder, in which `install(folder)` has run since the text `wanted` last changed."""
    folder = ROOT / ".envs" / peer
    installed = folder / "installed"
    folder.parent.mkdir(exist_ok=True)
    with open(folder.parent / f"{peer}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not installed.exists() or installed.read_text() != wanted:
            install(folder)
            installed.write_text(wanted)
    return folder


def python_of(peer):
    """It is the same build as ours, or a benchmark would compare the builds."""
    pins = PINS / f"{peer}.txt"

    def install(folder):
        uv = [sys.executable, "-m", "uv", "--quiet"]
        subprocess.run([*uv, "venv", "--clear", "--python", sys.executable, folder], check=True)
        subprocess.run([*uv, "pip", "sync", "--python", folder / "bin" / "python", pins], check=True)

    return _environment(peer, f"{sys.version}\n{pins.read_text()}", install) / "bin" / "python"


def node_modules_of(peer):
    """The peer's pins are a package.json."""
    pins = PINS / f"{peer}.json"

    def install(folder):
        folder.mkdir(exist_ok=True)
        shutil.copyfile(pins, folder / "package.json")
        options = ["--no-package-lock", "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"]
        subprocess.run([program("npm"), "install", *options], cwd=folder, check=True)

    return _environment(peer, pins.read_text(), install) / "node_modules"
