import datetime
import os
import subprocess
import sys

import databases
import pytest
from seed import SETTING, default_seed


def test_the_seed_follows_the_commit(tmp_path):
    def git(*words):
        author = ["-c", "user.name=a", "-c", "user.email=a@example.com", "-c", "commit.gpgsign=no"]
        return subprocess.check_output(["git", *author, *words], cwd=tmp_path, text=True)

    git("init", "-q")
    for message in ("first", "second"):
        git("commit", "-q", "--allow-empty", "-m", message)
        assert default_seed(tmp_path) == git("rev-parse", "HEAD")[:12]
    # A copy that merely lies inside some repository has no commit of its own.
    assert datetime.date.fromisoformat(default_seed(tmp_path / "unpacked"))


def test_another_seed_draws_another_share(monkeypatch):
    def drawn(seed):
        monkeypatch.setattr(databases, "SEED", seed)
        return {number for number in range(2000) if not databases.slow_unless_drawn(number)}

    assert drawn("a") == drawn("a")
    assert 150 < len(drawn("a")) < 250
    assert len(drawn("a") & drawn("b")) < 50


@pytest.mark.slow
def test_a_run_with_workers_prints_its_seed():
    test = f"{__file__}::test_another_seed_draws_another_share"
    command = [sys.executable, "-m", "pytest", "-q", "-n", "1", test]
    output = subprocess.check_output(command, env=os.environ | {SETTING: "chosen"}, text=True)
    assert f"{SETTING}=chosen" in output
