"""Every kind of array that a kernel may be given, and what it gives back."""

import numpy as np
import pytest

import autotune as at
from tests.agree import agree, agree_on, assert_same, floats, ints, spelling


def misaligned(a):
    moved = np.zeros(a.nbytes + 1, np.uint8)[1:].view(a.dtype).reshape(a.shape)
    moved[...] = a
    return moved


def swapped(a):
    return a.astype(a.dtype.newbyteorder())


def read_only(a):
    a.flags.writeable = False
    return a


class Tensor:
    """Speaks DLPack, and nothing else."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


LAYOUTS = [
    lambda a: a,
    lambda a: a.repeat(2, 1)[:, ::2],
    lambda a: a[::-1, ::-1],
    np.asfortranarray,
    misaligned,
    swapped,
    lambda a: a[:0],
    lambda a: a[:, :1],
]


def update(a):
    for i in range(1, len(a)):
        a[i] += a[i - 1]
    return a * 2, a.sum(0)


def test_one_kernel_reads_and_writes_every_layout_in_turn():
    kernel = at.jit(update)
    for layout in LAYOUTS + LAYOUTS[::-1]:
        agree_on(kernel, lambda: [layout(ints(5, 19, dtype=np.int32))])


def test_broadcast_and_read_only_arrays_are_read():
    kernel = at.jit(lambda a: (a + 1, a.sum(0)))
    agree_on(kernel, lambda: [np.broadcast_to(ints(19), (5, 19))])
    agree_on(kernel, lambda: [read_only(ints(5, 19))])


@pytest.mark.parametrize("layout", [np.asarray, swapped])
def test_a_read_only_array_is_never_written(layout):
    kernel = at.jit(update)
    kernel(layout(ints(5, 19)))
    with pytest.raises(ValueError, match="read-only"):
        kernel(read_only(layout(ints(5, 19))))


def test_a_memory_map_is_written_in_place(tmp_path):
    mapped, plain = np.memmap(tmp_path / "data", np.int64, "w+", shape=(5, 19)), ints(5, 19)
    mapped[...] = plain
    assert_same(at.jit(update)(mapped), update(plain))
    mapped.flush()
    assert_same(np.fromfile(tmp_path / "data", np.int64), plain.ravel())


def test_the_end_of_an_array_over_4_gib_is_read(tmp_path):
    huge = np.memmap(tmp_path / "sparse", np.uint8, "w+", shape=(5, 2**30))
    huge[-1, -1] = 7
    assert at.jit(lambda a, i: (a[-1, -1], a[i, -1], a[:, -1].sum()))(huge, 4) == (7, 7, 7)


def test_dlpack_is_taken_as_its_array():
    held, plain = ints(5, 19), ints(5, 19)
    assert_same(at.jit(update)(Tensor(held)), update(plain))
    assert_same(held, plain)


@pytest.mark.parametrize("layout", [np.asarray, swapped])
def test_a_masked_array_is_refused_even_after_a_plain_one(layout):
    kernel, a = at.jit(lambda a: a.sum()), layout(ints(5))
    kernel(a)
    with pytest.raises(at.UnsupportedError, match="MaskedArray"):
        kernel(np.ma.masked_less(a, 0))


def test_arrays_with_no_axes():
    def bump(a):
        a += 1
        return a * 2, a[()], a

    agree(bump, np.array(1.5))


def test_overlapping_arguments_behave_as_in_numpy():
    @at.jit
    def mix(a, b):
        for i in range(len(a)):
            a[i] += b[i]
        b *= a
        return a + b

    for split in [
        lambda m: (m[:20], m[20:]),
        lambda m: (m[:20], m[:20]),
        lambda m: (m[1:21], m[:20]),
        lambda m: (m[:20], m[1:21]),
        lambda m: (m[:20], m[5:25]),
        lambda m: (m[:20], m[19::-1]),
        lambda m: (m[::2], m[1::2]),
        lambda m: (m[:20], m[20:]),
    ]:
        agree_on(mix, lambda: split(ints(40)))


@pytest.mark.parametrize("is_aligned", [False, True])
def test_fields_of_one_record_array_are_separate_arguments(is_aligned):
    def advance(x, n):
        x += n
        n += 1

    def fields():
        records = np.ones(9, np.dtype([("x", "f8"), ("n", "i4")], align=is_aligned))
        return records["x"], records["n"]

    agree_on(advance, fields)


def test_overlap_in_different_dtypes_is_refused():
    a = floats(8)
    with pytest.raises(at.UnsupportedError, match="overlap"):
        at.jit(lambda a, b: np.add(a, b, out=a))(a, a.view(np.int64))


@pytest.mark.parametrize("layout", [np.asarray, swapped, Tensor])
def test_a_returned_argument_is_that_argument(layout):
    a = layout(ints(5))
    assert at.jit(lambda a: a)(a) is a


@pytest.mark.parametrize("layout", LAYOUTS[:6], ids=spelling)
def test_a_returned_view_is_a_view(layout):
    def views(a, i):
        return a[1:, ::-2], a.T, a[i]

    a = layout(ints(4, 6))
    for view, expected in zip(at.jit(views)(a, -2), views(a, -2)):
        assert_same(view, expected)
        assert (view.ctypes.data, view.strides) == (expected.ctypes.data, expected.strides)


def test_a_returned_view_follows_each_call_s_argument():
    kernel = at.jit(lambda a: a[1:])
    assert not kernel(read_only(ints(5))).flags.writeable
    assert kernel(ints(5)).flags.writeable
    kernel = at.jit(lambda a: a[1:])
    for a in (swapped(ints(5)), ints(10)[::2]):
        assert_same(kernel(a), a[1:])


def test_results_that_share_memory_still_do():
    def both(a):
        b = a + 1
        return b, b, b[1:]

    first, second, tail = at.jit(both)(ints(5))
    assert first is second
    assert np.shares_memory(first, tail)


def test_each_call_returns_a_new_array():
    kernel = at.jit(lambda: (np.array([1, 2]), np.zeros(2000)))
    for result in kernel():
        result += 1
    agree(kernel)
