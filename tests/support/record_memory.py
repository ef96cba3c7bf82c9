"""Records the sample of the tables about memory: python tests/support/record_memory.py OUTPUT"""

import sys

from shell import Notebook

SET_UP = """
import pyopencl as cl
from opencl_work import Work, context
work = Work()
work.spin(1000).wait()
make = lambda size: cl.Buffer(context(), cl.mem_flags.READ_WRITE, size)
"""
CELL = """%%gpuprofile -o failed --memory
kept = []
for step in range(8):
    scratch = make(5_000_000)
    work.spin(1_000_000).wait()
    kept.append(make(1_000_000))
    del scratch
make(10**15)
"""

if __name__ == "__main__":
    with Notebook() as notebook:
        notebook.run("%load_ext gpuprof_nb")
        notebook.run(SET_UP)
        notebook.attempt(CELL)
        notebook["failed"].save(sys.argv[1])
