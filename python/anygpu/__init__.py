"""A PyTorch device for whatever GPU a machine has.

Importing this registers the device "anygpu" and the module `torch.anygpu`. The GPU is opened on
first use. `activate()` presents it as "cuda" or "mps" instead.
"""

import sys

from anygpu._paths import VERSION

__all__ = ["activate"]
__version__ = VERSION


def activate(default_device: bool = False, identity: str | None = None) -> None:
    """Present anygpu as a CUDA card, in this process and those that it starts.

    This is what `anygpu run` does. Call it before any tensor is put on a GPU; it cannot be undone.
    With `default_device`, new tensors go to the GPU without any `.to()`. The `identity` is "cuda"
    or "mps"; by default it is "cuda", unless the program is written for MPS alone.
    """
    if identity not in (None, "cuda", "mps"):
        raise ValueError(f'anygpu: the identity is "cuda" or "mps", not {identity!r}')
    from anygpu_launcher.settings import Settings

    from anygpu import _aliases, _default_device

    _aliases.install(identity)
    if default_device:
        _default_device.install()
    settings = Settings.inherited()
    settings.changed(
        identity=identity or settings.identity,
        default_device=default_device or settings.default_device,
    ).pass_on()


def _is_being_run() -> bool:
    """Whether `python -m anygpu` is importing this on its way to `__main__`."""
    if sys.argv[:1] != ["-m"] or len(sys.argv) > len(sys.orig_argv):
        return False
    return sys.orig_argv[-len(sys.argv)].removeprefix("-m") == __name__


# The command answers --help and mistakes at once, and registers the device when it needs it.
if not _is_being_run():
    import torch  # noqa: F401  (first, since in a run its import activates this package)

    from anygpu import _device

    _device.register()
