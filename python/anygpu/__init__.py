"""A PyTorch device for whatever GPU a machine has.

Importing this registers the device "anygpu" and the module `torch.anygpu`. The import is deferred
no further, but the GPU itself is opened on first use.
"""

from anygpu import _device

_device.register()
