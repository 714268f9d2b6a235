"""Keeping free memory as quick to use as on a real machine."""

import ctypes
import fcntl
import mmap
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

MOST_BYTES = 14 << 30
STRIDE_BYTES = 1 << 20

PAGES_IN_PIPE = 256
MADV_POPULATE_WRITE = 23


def pin(addresses: range, stack: ExitStack) -> None:
    """Lends these pages to pipes, so that the kernel does not move them."""
    libc = ctypes.CDLL(None, use_errno=True)
    for start in range(0, len(addresses), PAGES_IN_PIPE):
        ends = os.pipe()
        for end in ends:
            stack.callback(os.close, end)
        fcntl.fcntl(ends[1], fcntl.F_SETPIPE_SZ, PAGES_IN_PIPE * mmap.PAGESIZE)
        for address in addresses[start : start + PAGES_IN_PIPE]:
            if libc.vmsplice(ends[1], (ctypes.c_size_t * 2)(address, 1), 1, 0) != 1:
                raise OSError(ctypes.get_errno(), "cannot pin a page")


@contextmanager
def warm_memory(wanted_bytes: int) -> Iterator[None]:
    """Touches that much, or two thirds of the free memory, and frees all but a page of each MiB.

    A hypervisor may take back free blocks of 2 MiB, and each page then costs a fault in the host.
    That would hold every system that fills the page cache to the same 200 MB/s. Smaller blocks
    stay with the guest, whose kernel uses them first.
    """
    size = min(wanted_bytes, MOST_BYTES, os.sysconf("SC_AVPHYS_PAGES") * mmap.PAGESIZE * 2 // 3)
    size -= size % STRIDE_BYTES
    with mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE) as memory, ExitStack() as stack:
        memory.madvise(mmap.MADV_NOHUGEPAGE)
        memory.madvise(MADV_POPULATE_WRITE)
        base = ctypes.addressof(ctypes.c_char.from_buffer(memory))
        pin(range(base, base + size, STRIDE_BYTES), stack)
        for offset in range(0, size, STRIDE_BYTES):
            memory.madvise(mmap.MADV_DONTNEED, offset + mmap.PAGESIZE, STRIDE_BYTES - mmap.PAGESIZE)
        yield
