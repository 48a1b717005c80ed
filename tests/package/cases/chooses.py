"""Prints the identity that each of several programs would get, since a process has only one."""

import importlib
import json
import os
import sys
from pathlib import Path

import torch
from anygpu._aliases import choice

identities = []
for number, program in enumerate(json.loads(sys.argv[1])):
    importlib.reload(choice)
    os.environ.pop("ANYGPU_RUN", None)
    folder = Path(str(number)).absolute()
    for name, source in program["files"].items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(source)
    sys.path[0], sys.argv = str(folder), ["main.py", *program["arguments"]]
    __file__ = str(folder / "main.py")
    choice.make(None)
    for name, source in program["files"].items():
        if name.startswith("cell"):
            exec(compile(source, folder / name, "exec"), {"torch": torch})
    identities.append(torch.device(0).type)
print(json.dumps(identities))
