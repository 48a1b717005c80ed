"""These tests run on the route that ANYGPU_DEVICE names, with PyTorch's CPU as the oracle."""

import anygpu  # noqa: F401
import pytest
import torch
from seed import SEED, SETTING


def pytest_report_header():
    return f"{SETTING}={SEED} repeats this run's share of the tables and the random programs"


def pytest_terminal_summary(terminalreporter):
    """A quiet run has no header, and a long one has scrolled past it."""
    terminalreporter.write_line(pytest_report_header())


@pytest.fixture(autouse=True)
def strict_and_seeded(monkeypatch):
    monkeypatch.setenv("ANYGPU_FALLBACK", "error")
    torch.manual_seed(0)


@pytest.fixture
def fallbacks(monkeypatch):
    """Allow fallbacks, and return a function that counts those since the test began."""
    monkeypatch.setenv("ANYGPU_FALLBACK", "quiet")
    before = torch.anygpu.stats()["cpu_fallbacks"]

    def since():
        now = torch.anygpu.stats()["cpu_fallbacks"]
        gained = {name: count - before.get(name, 0) for name, count in now.items()}
        return {name: count for name, count in gained.items() if count}

    return since


@pytest.fixture
def replays(monkeypatch):
    """Lists the replays, so that a test can tell that it did not all run eagerly."""
    from anygpu import _native

    made, run = [], _native.run_replay
    monkeypatch.setattr(_native, "run_replay", lambda: made.append(None) or run())
    torch.compiler.reset()
    return made
