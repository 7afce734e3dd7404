"""Lets a caller learn that a kernel is about to be compiled, without importing numba."""

from collections.abc import Callable

compile_listeners: list[Callable[[], None]] = []
