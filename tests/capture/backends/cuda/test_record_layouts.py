"""One collector reads CUDA 12's and 13's records, so the fields that it uses must not move."""

import re
import subprocess

from paths import NATIVE

CUDA = NATIVE / "cuda"


def layouts(folders, structs, tmp_path):
    """The offset and size of each field that the collector reads, in each struct that has it."""
    used = set(re.findall(r"\b(?:record|copy)\.(\w+)", (CUDA / "activity.cpp").read_text()))
    headers = "".join(path.read_text() for path in folders[0].glob("cupti_activity*.h"))
    prints = []
    for struct in structs:
        body = headers.partition(f"}} {struct};")[0].rpartition("typedef struct")[2]
        for field in sorted(used & set(re.findall(r"(\w+);", body))):
            sizes = f"offsetof({struct}, {field}), sizeof({struct}::{field})"
            prints.append(f'printf("{field} %zu %zu\\n", {sizes});')
    source = f"#include <cupti.h>\n#include <cstdio>\nint main() {{ {' '.join(prints)} }}"
    program, includes = tmp_path / "layouts", [f"-I{folder}" for folder in folders]
    subprocess.run(
        ["c++", "-xc++", "-", *includes, "-o", program], input=source.encode(), check=True
    )
    return subprocess.check_output(program, text=True).splitlines()


def newest(folder, struct):
    family = struct.rstrip("0123456789")
    versions = re.findall(rf"}} {family}(\d+);", (folder / "cupti_activity.h").read_text())
    return f"{family}{max(map(int, versions))}"


def test_the_newest_records_of_cuda_12_and_13_extend_the_ones_we_read(
    cuda_headers, cupti_12, tmp_path
):
    structs = re.findall(r"= (CUpti_Activity\w+);", (CUDA / "records.h").read_text())
    ours = layouts([cuda_headers], structs, tmp_path)
    assert len(ours) > 40
    cuda_12 = [cupti_12 / "include", cupti_12.with_name("cuda_runtime") / "include", cuda_headers]
    for folders in ([cuda_headers], cuda_12):
        theirs = [newest(folders[0], struct) for struct in structs]
        assert layouts(folders, theirs, tmp_path) == ours
