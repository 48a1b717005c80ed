"""PyTorch calls this at the end of its import, by the entry point `torch.backends`."""

import os
import sys

_has_run = False


def load() -> None:
    """Outside a run, do nothing."""
    global _has_run
    if _has_run or not os.environ.get("ANYGPU_RUN"):
        return
    _has_run = True
    try:
        _start()
    except (ImportError, RuntimeError) as error:
        sys.exit(str(error))  # PyTorch would bury it under advice to switch autoloading off


def _start() -> None:
    from anygpu_launcher import profile
    from anygpu_launcher.settings import Settings

    settings = Settings.inherited()
    trace = profile.begin() if settings.profiles else None

    import anygpu
    from anygpu import module

    anygpu.activate(settings.default_device, settings.identity)
    if not settings.reports:
        return
    from anygpu_launcher import report

    report.begin(trace)
    rank = os.environ.get("LOCAL_RANK", "")
    if rank.isdecimal() and rank != settings.parents_rank and module.device_count():
        module.set_device(int(rank) % module.device_count())  # ranks share if there are too few
        Settings.inherited().changed(parents_rank=rank).pass_on()
