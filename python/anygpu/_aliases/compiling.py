"""torch.compile. A script gets our back end, and what Dynamo cannot trace runs eagerly."""

from collections.abc import Callable
from typing import Any

import torch

from anygpu import _compiler
from anygpu._patching import wrap

# Others are asked for because of their tracing, as torch.cond and flex_attention ask for theirs.
BACKENDS_FOR_SPEED = None, "inductor", "cudagraphs"


def _compile(original: Callable[..., Any], model: Any = None, **options: Any) -> Any:
    if options.get("backend") in BACKENDS_FOR_SPEED:
        import torch._dynamo

        torch._dynamo.config.suppress_errors = True  # what cannot be traced runs eagerly
        options |= {"backend": _compiler.backend, "mode": None, "options": None, "fullgraph": False}
    return original(model, **options)


def install() -> None:
    wrap(torch, "compile", _compile)
    # No replay overwrites an earlier one's results, and this would import all of Inductor.
    torch.compiler.cudagraph_mark_step_begin = lambda: None
