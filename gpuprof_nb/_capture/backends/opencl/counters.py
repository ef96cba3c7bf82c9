"""The counters of an OpenCL CPU device. Each is a total over the runtime's worker threads."""

from ..counter_sets import Counter

_COMPUTE, _MEMORY = ("default", "compute"), ("default", "memory")

CPU_COUNTERS = (
    Counter("cpu_time", "ns", "CPU time of the worker threads", sets=(*_COMPUTE, "memory")),
    Counter("page_faults", "", "Minor and major page faults", sets=_MEMORY),
    Counter("cycles", "cycle", "CPU cycles in user mode, from perf events", sets=_COMPUTE),
    Counter("instructions", "inst", "Instructions in user mode, from perf events", sets=_COMPUTE),
    Counter("cache_misses", "", "Last-level cache misses, from perf events", sets=_MEMORY),
    Counter("task_clock", "ns", "Time on a CPU, from perf events, with no need of a PMU"),
)
