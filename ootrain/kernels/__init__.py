"""Compiled loops: arrays in, arrays out. The only package that imports numba.

A kernel calls helpers, and another kernel only by `call_kernel`. Its file imports every file whose
code ends up in it, because the compile cache notices changes nowhere else.
"""
