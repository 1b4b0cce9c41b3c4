"""The last release's code, from git."""

import io
import subprocess
import tarfile

from tests.cli import ROOT

RELEASE = "4e9b461"


def extract_release(folder):
    """False if there is no git history with it."""
    archive = subprocess.run(["sh", "-c", f"git archive {RELEASE} collector dashboard"], cwd=ROOT, capture_output=True)
    if not archive.returncode:
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
            tar.extractall(folder, filter="data")
    return not archive.returncode
