"""A PyTorch device for whatever GPU a machine has.

Importing this registers the device "anygpu" and the module `torch.anygpu`. The GPU is opened on
first use. `activate()` makes "cuda" and "mps" mean that device too.
"""

import sys

from anygpu._paths import VERSION

__all__ = ["activate"]
__version__ = VERSION


def activate(default_device: bool = False) -> None:
    """Make "cuda" and "mps" mean anygpu, in this process and the workers that it starts.

    This is what `anygpu run` does before a script. Call it before any tensor is put on a GPU; it
    cannot be undone. With `default_device`, new tensors go to the GPU without any `.to()`.
    """
    from anygpu import _aliases, _default_device, _workers

    _aliases.install()
    if default_device:
        _default_device.install()
    _workers.call_first_in_each(activate, _default_device.is_installed())


def _is_being_run() -> bool:
    """Whether `python -m anygpu` is importing this on its way to `__main__`."""
    if sys.argv[:1] != ["-m"] or len(sys.argv) > len(sys.orig_argv):
        return False
    return sys.orig_argv[-len(sys.argv)].removeprefix("-m") == __name__


# The command answers --help and mistakes at once, and registers the device when it needs it.
if not _is_being_run():
    from anygpu import _device

    _device.register()
