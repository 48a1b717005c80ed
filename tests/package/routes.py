"""The route to a GPU that every test machine has."""

import sys

GPU = "metal" if sys.platform == "darwin" else "vulkan"
