"""Whether Python exits cleanly straight after a load: python benchmarks/exits.py FILE [RUNS]"""

import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

if __name__ == "__main__":
    file, runs = sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 1000
    command = [sys.executable, "-c", "import gpuprof_nb as gp, sys; gp.load(sys.argv[1])", file]
    # A busy machine delays Arrow's threads, which is when they can outlast Python.
    with ThreadPoolExecutor(4) as pool:
        statuses = Counter(pool.map(subprocess.call, [command] * runs))
    print("Runs by exit status:", dict(statuses))
    sys.exit(statuses[0] != runs)
