import shutil
import subprocess

import pytest
from paths import NATIVE, SUPPORT


def test_the_quick_clock_stays_within_a_microsecond_of_the_systems(tmp_path):
    if not shutil.which("c++"):
        pytest.skip("needs a C++ compiler")
    program, flags = tmp_path / "clock", ["-std=c++17", "-O1", "-pthread"]
    source = SUPPORT / "quick_clock.cpp"
    subprocess.run(["c++", *flags, f"-I{NATIVE}", source, "-o", program], check=True)
    worst_ns, quick_percent = map(int, subprocess.check_output([program]).split())
    assert worst_ns < 1000
    assert quick_percent > 90
