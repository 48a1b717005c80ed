"""Keeps the shim between runs. A cache that cannot be trusted or written costs a build."""

import atexit
import contextlib
import fcntl
import hashlib
import os
import platform
import shutil
import stat
import sys
import tempfile
from pathlib import Path

import torch

from anygpu import _build
from anygpu._paths import ENGINE, PREBUILT, cache_folder

OLDEST_TORCH = "2.11"
MOST_SHIMS = 16


def _fingerprint() -> str:
    build = torch.__version__, torch.version.git_version, torch.compiled_with_cxx11_abi()
    # Machines of different kinds may share a home folder.
    digest = hashlib.sha256(f"{build} {sys.platform} {platform.machine()}".encode())
    for source in sorted(ENGINE.glob("*/**/*.*")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:16]


def prebuilt_path() -> Path:
    """Return where a wheel would have the shim. The official builds of a release share one."""
    release = torch.__version__.partition("+")[0]
    abi = int(torch.compiled_with_cxx11_abi())
    return PREBUILT / f"shim-{release}-{torch.version.git_version[:12]}-{abi}.so"


def _is_private(path: Path) -> bool:
    """Whether only this user, or root, can have written it."""
    facts = path.stat()
    return facts.st_uid in (os.geteuid(), 0) and not facts.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _checksum(shim: Path) -> bytes:
    return hashlib.sha256(shim.read_bytes()).hexdigest().encode()


def _is_sound(shim: Path) -> bool:
    try:
        private = _is_private(shim.parent) and _is_private(shim)
        return private and shim.with_suffix(".sha256").read_bytes() == _checksum(shim)
    except OSError:
        return False


def _store(built: Path, shim: Path) -> None:
    shims = sorted(shim.parent.glob("shim-*.so"), key=lambda path: -path.stat().st_mtime)
    for old in shims[MOST_SHIMS - 1 :]:
        for file in shim.parent.glob(f"{old.stem}.*"):
            file.unlink()
    # Other processes may have the old file mapped, so it is replaced and not written over.
    partial = shim.with_suffix(".partial")
    try:
        shutil.copyfile(built, partial)
        partial.chmod(0o755)
        shim.with_suffix(".sha256").write_bytes(_checksum(built))
        partial.replace(shim)
    finally:
        partial.unlink(missing_ok=True)


def _build_for_this_process(log: Path | None) -> Path:
    folder = Path(tempfile.mkdtemp(prefix="anygpu-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    _build.build(folder / "shim.so", log or folder.with_suffix(".log"))
    return folder / "shim.so"


def shim_path() -> Path:
    """Return the shim for the installed PyTorch. Of several processes, one builds and all wait."""
    if torch.__version__ < OLDEST_TORCH:
        raise ImportError(f"anygpu needs PyTorch {OLDEST_TORCH} or later, not {torch.__version__}.")
    if prebuilt_path().exists():
        return prebuilt_path()
    shim = cache_folder() / "pytorch" / f"shim-{_fingerprint()}.so"
    if _is_sound(shim):
        return shim
    built = None
    try:
        with contextlib.suppress(FileExistsError):
            shim.parent.parent.mkdir(mode=0o700, parents=True)
        shim.parent.mkdir(mode=0o700, exist_ok=True)
        if not _is_private(shim.parent):
            raise PermissionError(0, "other users can write to it")
        with shim.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not _is_sound(shim):
                built = _build_for_this_process(shim.with_suffix(".log"))
                _store(built, shim)
        return shim
    except OSError as error:
        print(
            f"anygpu: nothing can be kept in {shim.parent} ({error.strerror}), so each run builds;"
            " set ANYGPU_CACHE to another folder",
            file=sys.stderr,
        )
        return built or _build_for_this_process(None)
