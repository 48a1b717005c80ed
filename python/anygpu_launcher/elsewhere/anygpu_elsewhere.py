"""Lends the launcher's anygpu to another Python, such as the environment that a web UI makes.

The folder that holds the package is not put on the path, since it holds other libraries too.
"""

import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

HOME = str(Path(__file__).parents[2])


class _Lender:
    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [HOME]) if name in ("anygpu", "anygpu_launcher") else None


def load() -> None:
    sys.meta_path.insert(0, _Lender())
    from anygpu_launcher import autoload

    autoload.load()
