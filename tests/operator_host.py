"""Plays onnxruntime's part for our library: its C API, over torch tensors on any device.

So the library's CUDA operators can be run where onnxruntime has no CUDA provider. Dense layers
get torch's cuBLAS handle, so the process must not have loaded a provider with another cuBLAS.
"""

import ctypes
import re
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path

import torch

HEADER = Path(__file__).parents[1] / "csrc/ort/api.h"
POSITIONS = {name: int(n) for n, name in re.findall(r"X\((\d+), [^,]+, (\w+)", HEADER.read_text())}
PROVIDERS = {"cpu": b"CPUExecutionProvider", "cuda": b"CUDAExecutionProvider"}
# The places of these functions in the header's CustomOp, in words.
NAME, PROVIDER, DESTROY, CREATE, COMPUTE = 2, 3, 9, 17, 18
ABSENT = 1  # a status that only says so
CUBLAS_HANDLE = 10002


def put(address, value, kind=c_void_p):
    kind.from_address(address).value = value


class Host:
    """Each method named in the header is that entry of the API. A handle is any number but 0."""

    def __init__(self, library):
        """A library hands out its operators once in a process, so give a copy of the file."""
        self.operators, self.errors, self.callbacks = [], [], []
        self.table = (c_void_p * (max(POSITIONS.values()) + 1))()
        for name, position in POSITIONS.items():
            self.table[position] = self._callback(getattr(self, name, lambda *_: None))
        base = (c_void_p * 2)(self._callback(lambda *_: ctypes.addressof(self.table)))
        register = ctypes.CDLL(library).RegisterCustomOps
        register.restype = c_void_p
        self._check(register(None, base))

    def run(self, name, tensors, **attributes):
        """The output of the operator `name` for the provider of these tensors' device.

        The tensors must be contiguous, and `attributes` are integers.
        """
        self.attributes = attributes
        self.device, self.tensors, self.held = tensors[0].device, list(tensors), []
        key = name.encode(), PROVIDERS[self.device.type]
        (operator,) = (each for each in self.operators if _identity(each) == key)
        kernel = c_void_p()
        arguments = operator, ctypes.addressof(self.table), None, ctypes.addressof(kernel)
        self._check(_call(operator, CREATE, c_void_p, *arguments))
        try:
            self._check(_call(operator, COMPUTE, c_void_p, kernel, None))
        finally:
            _call(operator, DESTROY, None, kernel)
        return self.tensors[-1]

    def CreateStatus(self, code, message, *_):
        self.errors.append(ctypes.string_at(message).decode())
        return ABSENT + len(self.errors)

    def GetErrorMessage(self, status, *_):
        self.held.append(ctypes.create_string_buffer(self.errors[status - ABSENT - 1].encode()))
        return ctypes.addressof(self.held[-1])

    def CustomOpDomain_Add(self, domain, operator, *_):
        self.operators.append(operator)

    def KernelInfoGetAttribute_int64(self, info, name, value, *_):
        name = ctypes.string_at(name).decode()
        if name not in self.attributes:
            self.errors.append(f"the node has no attribute {name}")
            return ABSENT + len(self.errors)
        return put(value, self.attributes[name], c_int64)

    def KernelInfoGetAttribute_string(self, *_):
        return ABSENT

    def KernelInfoGetConstantInput_tensor(self, info, index, is_constant, *_):
        put(is_constant, 0, c_int)

    def KernelContext_GetInput(self, context, index, value, *_):
        put(value, (index or 0) + 1)

    def KernelContext_GetOutput(self, context, index, shape, rank, value):
        sizes = ctypes.cast(shape, POINTER(c_int64))[:rank]
        self.tensors.append(self._memory(sizes, torch.nan, torch.float32))
        put(value, len(self.tensors))

    def GetTensorElementTypeAndShapeDataReference(self, value, kind, shape, rank, *_):
        sizes = self.tensors[value - 1].shape
        self.held.append((c_int64 * len(sizes))(*sizes))
        put(shape, ctypes.addressof(self.held[-1]))
        put(rank, len(sizes), c_size_t)

    def GetTensorData(self, value, data, *_):
        put(data, self.tensors[value - 1].data_ptr())

    GetTensorMutableData = GetTensorData

    def AllocatorAlloc(self, allocator, size, block, *_):
        self.held.append(self._memory([size or 0], 255, torch.uint8))
        put(block, self.held[-1].data_ptr())

    def KernelContext_GetScratchBuffer(self, context, memory, size, block, *_):
        self.AllocatorAlloc(None, size, block)

    def KernelContext_GetGPUComputeStream(self, context, stream, *_):
        put(stream, torch.cuda.current_stream().cuda_stream)

    def KernelContext_GetResource(self, context, version, which, resource, *_):
        """torch ties its handle to the current stream, and gives it a workspace, when asked."""
        put(resource, torch.cuda.current_blas_handle() if which == CUBLAS_HANDLE else None)

    def KernelContext_ParallelFor(self, context, job, count, batches, state):
        for index in range(count or 0):
            CFUNCTYPE(None, c_void_p, c_size_t)(job)(state, index)

    def _memory(self, shape, nan, dtype):
        """Every float of it is NaN, unless a CUDA graph would then hold a launch to fill it."""
        memory = torch.empty(shape, dtype=dtype, device=self.device)
        is_captured = memory.is_cuda and torch.cuda.is_current_stream_capturing()
        return memory if is_captured else memory.fill_(nan)

    def _callback(self, function):
        """Every entry takes at most five words, and the registers of any others go unread."""
        self.callbacks.append(CFUNCTYPE(c_void_p, *[c_void_p] * 5)(function))
        return ctypes.cast(self.callbacks[-1], c_void_p)

    def _check(self, status):
        if status:
            raise RuntimeError(self.errors[-1])


def _call(operator, place, result, *arguments):
    function = ctypes.cast(operator, POINTER(c_void_p))[place]
    return CFUNCTYPE(result, *[c_void_p] * len(arguments))(function)(*arguments)


def _identity(operator):
    return tuple(_call(operator, place, c_char_p, operator) for place in (NAME, PROVIDER))
