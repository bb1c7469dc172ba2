"""The error functions with more bits than a float64, which NumPy and Python lack."""

import ctypes
import ctypes.util

import numpy as np


class _Unconverted(ctypes.c_longdouble):
    """ctypes turns a plain long double into a Python float, but leaves a subclass alone."""


def _from_c(name):
    function = ctypes.CDLL(ctypes.util.find_library("m"))[name]
    function.argtypes, function.restype = [ctypes.c_longdouble], _Unconverted
    return lambda x: np.frombuffer(
        b"".join(map(bytes, map(function, x.astype(float).tolist()))), np.longdouble
    )


erf, erfc = _from_c("erfl"), _from_c("erfcl")
