"""The seed that picks the share of the tables and of the random programs that a quick run takes."""

import contextlib
import datetime
import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]
SETTING = "ANYGPU_TEST_SEED"


def default_seed(root):
    """The commit, or the date where there is no checkout to ask."""
    with contextlib.suppress(OSError, subprocess.CalledProcessError):
        command = ["git", f"--git-dir={root / '.git'}", "rev-parse", "HEAD"]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout[:12]
    return datetime.date.today().isoformat()


# pytest-xdist's workers inherit it, so that all of them collect the same tests.
SEED = os.environ[SETTING] = os.environ.get(SETTING) or default_seed(ROOT)
