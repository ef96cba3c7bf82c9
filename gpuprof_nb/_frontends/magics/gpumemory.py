"""`%gpumemory`."""

from gpuprof_nb._model import ProfilerError, Table


def gpumemory(line: str) -> Table:
    """Show what holds device memory now, and what deleting each holder would free."""
    __tracebackhide__ = True
    if line.partition("#")[0].strip():
        raise ProfilerError("%gpumemory takes no arguments. For help, run %gpumemory? instead.")
    from gpuprof_nb._capture.memory.survey import survey

    return survey()
