"""NumPy, and SciPy for what NumPy lacks."""

from functools import partial


def prepare(peer, case, args):
    if peer.name == "NumPy":
        return partial(case.in_numpy, *args), ""
    return globals()[case.operator](*args), ""


def csr_matmul(data, indices, indptr, dense):
    from scipy.sparse import csr_array

    matrix = csr_array((data, indices, indptr), (len(indptr) - 1, len(dense)))
    return lambda: matrix @ dense


def bias_gelu(x, bias):
    from scipy.special import erf

    def call():
        y = x + bias
        return 0.5 * y * (1 + erf(y * 0.5**0.5))

    return call
