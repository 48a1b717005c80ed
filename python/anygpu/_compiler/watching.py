"""Whether a script looks at the gradient of a compiled function's output."""

import weakref
from collections import OrderedDict
from typing import Any

from torch import Tensor


class Watched:
    """One output. Its node keeps this, so nothing here may keep the output."""

    def __init__(self, tensor: Any) -> None:
        # `register_hook` would make this table later, out of sight. It outlives the tensor.
        tensor._backward_hooks = OrderedDict()
        tensor.grad_fn._register_hook_dict(tensor)
        self.hooks = weakref.ref(tensor._backward_hooks)
        self.tensor, self.node = weakref.ref(tensor), weakref.ref(tensor.grad_fn)

    def retaining(self) -> Any:
        """Return the output, if it retains its gradient and is still the function's result."""
        tensor = self.tensor()
        is_retaining = tensor is not None and tensor.retains_grad and tensor.grad_fn is self.node()
        return tensor if is_retaining else None

    def is_looked_at(self) -> bool:
        return bool(self.hooks()) or self.retaining() is not None

    def add_term(self, gradient: Tensor | None) -> None:
        """Take a second derivative's gradient, which goes through a recomputed copy."""
        if gradient is None:
            return
        if self.hooks():
            raise RuntimeError(
                "anygpu: a hook on a compiled function's output cannot see a second derivative; "
                "run the function under torch.compiler.disable"
            )
        if (tensor := self.retaining()) is not None:
            tensor.grad = gradient.clone() if tensor.grad is None else tensor.grad + gradient
