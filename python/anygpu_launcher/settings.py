"""What a run asks of its processes. It passes to all of them in the environment."""

import dataclasses
import json
import os
from pathlib import Path
from typing import Any

VARIABLE = "ANYGPU_RUN"
# On Python's path, it brings the device to environments that lack the package.
ELSEWHERE = str(Path(__file__).absolute().with_name("elsewhere"))


def is_check_asked_for() -> bool:
    setting = os.environ.get("ANYGPU_CHECK") or "0"
    if setting not in ("0", "1"):
        raise RuntimeError(f"anygpu: ANYGPU_CHECK must be 0 or 1, not {setting!r}")
    return setting == "1"


@dataclasses.dataclass(frozen=True)
class Settings:
    identity: str | None = None
    default_device: bool = False
    reports: bool = False
    profiles: bool = False
    # For a process whose own source names no device, as a worker's does not.
    parents_identity: str = "cuda"
    # The LOCAL_RANK that an ancestor has, whose workers need not look for its GPU.
    parents_rank: str = "0"
    # A file that a process makes when it opens the GPU, for the first one that imported PyTorch.
    sign_of_use: str | None = None

    @classmethod
    def inherited(cls) -> "Settings":
        return cls(**json.loads(os.environ.get(VARIABLE) or "{}"))

    def changed(self, **changes: Any) -> "Settings":
        return dataclasses.replace(self, **changes)

    def pass_on(self) -> None:
        os.environ[VARIABLE] = json.dumps(dataclasses.asdict(self))
        os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "1"
        path = os.environ.get("PYTHONPATH")
        if ELSEWHERE not in (path or "").split(os.pathsep):
            os.environ["PYTHONPATH"] = path + os.pathsep + ELSEWHERE if path else ELSEWHERE
