"""Compiled loops: arrays in, arrays out. The only package that imports numba.

A kernel calls only kernels of its own file and `intrinsics`, because the compile cache notices
changes nowhere else.
"""
