"""The `anygpu` command, and what brings the device to each process of a run.

It lives outside the package `anygpu`, since importing that loads PyTorch and may build the shim,
which help, mistakes and programs that were not launched should not wait for.
"""
