"""An allocator for NumPy and Numba that puts every array against a page that crashes on any touch.

So it guards inputs, results and the kernels' scratch buffers alike, in the code that users run.
An array can touch only one of its two guards, so a full check takes a process for each end.

    | page with the size | guard | pages that hold the array | guard |
"""

import ctypes
import mmap
from ctypes import CFUNCTYPE, PYFUNCTYPE, c_char, c_char_p, c_ssize_t, c_uint8, c_void_p, py_object

import numba
import numpy as np
from llvmlite import binding
from numba.core.runtime import _nrt_python
from numba.extending import intrinsic

PAGE = mmap.PAGESIZE
_PRIVATE = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
_OPEN = mmap.PROT_READ | mmap.PROT_WRITE
_POISON = 0xFF  # NaN or -1, so that reading what was never written spoils the answer
_SET_HANDLER = 304  # the place of PyDataMem_SetHandler in NumPy's C API
_MANAGE_MEMORY = 2  # the place of manage_memory in Numba's NRT_api_functions


def _c_function(source, arguments):
    """A C function whose arguments and result are all words."""
    return CFUNCTYPE(c_ssize_t, *[c_ssize_t] * arguments)(source)


def _compiled(function):
    """As a C function on words. Python callbacks would need the GIL, and upset exceptions."""
    return numba.cfunc(numba.intp(*[numba.intp] * function.__code__.co_argcount))(function)


_libc = ctypes.CDLL(None)
_mmap = _c_function(("mmap", _libc), 6)
_munmap = _c_function(("munmap", _libc), 2)
_mprotect = _c_function(("mprotect", _libc), 3)
_memset = _c_function(("memset", _libc), 3)
_memcpy = _c_function(("memcpy", _libc), 3)


@intrinsic
def _words_at(typing_context, address):
    def emit(context, builder, signature, values):
        return builder.inttoptr(values[0], context.get_value_type(signature.return_type))

    return numba.types.CPointer(numba.intp)(numba.intp), emit


@numba.njit
def _room_for(size):
    return max(size + PAGE - 1, PAGE) // PAGE * PAGE


@numba.njit
def _header_of(address):
    return address // PAGE * PAGE - 2 * PAGE


@numba.njit
def _allocate(size, fill, at_end):
    room = _room_for(size)
    header = _mmap(0, room + 3 * PAGE, 0, _PRIVATE, -1, 0)
    if header == -1:
        return 0
    first = header + 2 * PAGE
    _mprotect(header, PAGE, _OPEN)
    _mprotect(first, room, _OPEN)
    _words_at(header)[0] = size
    _memset(first, _POISON, room)
    address = first + room - size if at_end and size else first
    return _memset(address, fill, size)


@numba.njit
def _size_of(address):
    return _words_at(_header_of(address))[0]


@numba.njit
def _release(address):
    if address:
        _munmap(_header_of(address), _room_for(_size_of(address)) + 3 * PAGE)
    return 0


class _Handler(ctypes.Structure):
    """NumPy's PyDataMem_Handler."""

    _fields_ = (
        ("name", c_char * 127),
        ("version", c_uint8),
        ("context", c_void_p),
        ("functions", c_void_p * 4),
    )


def _guard_numpy(at_end):
    def malloc(context, size):
        return _allocate(size, _POISON, at_end)

    def calloc(context, count, size):
        return _allocate(count * size, 0, at_end)

    def realloc(context, old, size):
        new = _allocate(size, _POISON, at_end)
        if old and new:
            _memcpy(new, old, min(size, _size_of(old)))
            _release(old)
        return new

    def free(context, address, size):
        return _release(address)

    functions = [_compiled(function) for function in (malloc, calloc, realloc, free)]
    handler = _Handler(b"guard_pages", 1, None, tuple(f.address for f in functions))
    python, name = ctypes.pythonapi, b"mem_handler"
    wrap = PYFUNCTYPE(py_object, c_void_p, c_char_p, c_void_p)(("PyCapsule_New", python))
    unwrap = PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", python))
    api = ctypes.cast(unwrap(np._core.multiarray._ARRAY_API, None), ctypes.POINTER(c_void_p))
    PYFUNCTYPE(py_object, py_object)(api[_SET_HANDLER])(wrap(ctypes.addressof(handler), name, None))
    return functions, handler, name


def _guard_numba(at_end):
    api = ctypes.cast(_c_function(_nrt_python.c_helpers["get_api"], 0)(), ctypes.POINTER(c_void_p))
    manage_memory = _c_function(api[_MANAGE_MEMORY], 2)
    release = _compiled(lambda address: _release(address))
    release_address = release.address

    @_compiled
    def allocate(size, alignment):
        return manage_memory(_allocate(size, _POISON, at_end), release_address)

    # Compiled code finds this function by name as it is loaded, also from the disk cache.
    binding.add_symbol("NRT_MemInfo_alloc_aligned", allocate.address)
    return allocate, release


def install(at_end):
    """Guard the end, or else the start, of every array from now on. Call it before any kernel."""
    parts = _guard_numpy(at_end), _guard_numba(at_end)
    ctypes.pythonapi.Py_IncRef(py_object(parts))  # arrays are still freed while Python exits
