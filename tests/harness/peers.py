"""Other people's programs, each installed from requirements/peers/ into an environment of its own under .envs/."""

import fcntl
import subprocess
import sys

from tests.harness.stack import ROOT

# No probes for cloud metadata, and no telemetry.
QUIET = {"NO_GCE_CHECK": "true", "AWS_EC2_METADATA_DISABLED": "true", "OTEL_SDK_DISABLED": "true", "DO_NOT_TRACK": "1"}


def python_of(peer):
    pins, folder = ROOT / "requirements" / "peers" / f"{peer}.txt", ROOT / ".envs" / peer
    python, installed = folder / "bin" / "python", folder / "installed"
    folder.parent.mkdir(exist_ok=True)
    with open(folder.parent / f"{peer}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not installed.exists() or installed.read_text() != pins.read_text():
            uv = [sys.executable, "-m", "uv", "--quiet"]
            subprocess.run([*uv, "venv", "--clear", "--python", sys.executable, folder], check=True)
            subprocess.run([*uv, "pip", "sync", "--python", python, pins], check=True)
            installed.write_text(pins.read_text())
    return python
