import subprocess
from pathlib import Path

HERE = Path(__file__).parent


def test_the_quick_clock_stays_within_a_microsecond_of_the_systems(tmp_path):
    program, flags = tmp_path / "clock", ["-std=c++17", "-O1", "-pthread"]
    source = HERE / "quick_clock.cpp"
    subprocess.run(["c++", *flags, f"-I{HERE.parent}/native", source, "-o", program], check=True)
    assert int(subprocess.check_output([program])) < 1000
