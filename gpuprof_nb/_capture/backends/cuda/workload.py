"""The workload through the CUDA driver alone."""

from ctypes import CDLL, byref, c_char_p, c_int, c_void_p
from pathlib import Path

from gpuprof_nb._model import Device, ProfilerError
from ..driver_workload import DriverWorkload, Functions


class CudaWorkload(DriverWorkload):
    _names = Functions(
        *("cuModuleLoadData", "cuMemAlloc_v2", "cuMemcpyHtoD_v2", "cuMemcpyDtoH_v2"),
        *("cuModuleGetFunction", "cuLaunchKernel"),
    )

    def __init__(self, device: Device, size: int) -> None:
        self._driver, handle, context = CDLL("libcuda.so.1"), c_int(), c_void_p()
        self._call("cuInit", 0)
        self._call("cuDeviceGet", byref(handle), device.index)
        self._call("cuDevicePrimaryCtxRetain", byref(context), handle)
        self._call("cuCtxSetCurrent", context)
        super().__init__(Path(__file__).with_name("kernels.ptx").read_bytes(), size)

    def _call(self, function: str, *arguments: object) -> None:
        if status := getattr(self._driver, function)(*arguments):
            reason = c_char_p()
            self._driver.cuGetErrorString(status, byref(reason))
            raise ProfilerError(
                f"{function} failed: {(reason.value or b'unknown error').decode()}."
            )
