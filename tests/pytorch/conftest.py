"""These tests run on the route that ANYGPU_DEVICE names, with PyTorch's CPU as the oracle."""

import anygpu  # noqa: F401
import pytest
import torch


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
