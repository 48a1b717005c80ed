"""These tests start Python on the package that PYTHONPATH names; `make test` stages it."""

import os
import subprocess
import sys

import pytest


@pytest.fixture(scope="session")
def settings():
    """The user's environment, less all of anygpu's settings but the cache that holds the shim."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("ANYGPU_") or name in ("ANYGPU_CACHE", "ANYGPU_PROFILES")
    }
    return kept | {"ANYGPU_DEVICE": "cpu", "PYTHONDONTWRITEBYTECODE": "1"}


@pytest.fixture(scope="session")
def shim(settings):
    """Build it first, so that no test sees the progress lines."""
    subprocess.run([sys.executable, "-c", "import anygpu"], env=settings, check=True)


@pytest.fixture
def run(settings, tmp_path):
    """Run a program in an empty folder. A setting of None is removed."""

    def run(*command, timeout=300, **changes):
        changed = {name: str(value) for name, value in (settings | changes).items() if value}
        return subprocess.run(
            list(map(str, command)),
            env=changed,
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=timeout,
            check=False,
        )

    return run


@pytest.fixture
def python(run):
    return lambda *arguments, **changes: run(sys.executable, *arguments, **changes)


@pytest.fixture
def launch(python, shim):
    return lambda *arguments, **changes: python("-m", "anygpu", "run", *arguments, **changes)
