"""Compares every declaration in native/rocm/sdk.h with AMD's headers, at compile time.

Triton's wheel has those for tracing. For all of them, name the include folders of a ROCm or of
the SDK's source in GPUPROF_ROCM_HEADERS, separated by colons.
"""

import os
import re
import subprocess
from pathlib import Path

import pytest
from machine import installed
from paths import NATIVE

OURS = NATIVE / "rocm/sdk.h"
HEADERS = """fwd agent buffer buffer_tracing callback_tracing context counter_config counters
dispatch_counting_service external_correlation marker/api_id pc_sampling registration rocprofiler"""
# Our fields that lie inside unions of theirs, and theirs that have the same bytes.
ALIASES = {
    "first_argument": "args.hipGraphLaunch.graphExec",
    "message": "args.roctxRangePushA.message",
    "stopped_range": "args.roctxRangeStop.id",
    "started_range": "retval.roctx_range_id_t_retval",
}
PRELUDE = """
#include <cstring>
#include <type_traits>
namespace ours = gp::rocm;
template <class T> struct Theirs { using type = T; };
template <class T> using theirs = typename Theirs<T>::type;
template <class T> struct Theirs<T*> { using type = theirs<T>*; };
template <class T> struct Theirs<const T> { using type = const theirs<T>; };
template <class R, class... A> struct Theirs<R(A...)> { using type = theirs<R>(theirs<A>...); };
template <class A, class B> constexpr bool same = std::is_same_v<theirs<A>, B>;
template <class A, class B, class Set> bool same_bits(Set set) {
  A a; B b;
  std::memset((void*)&a, 0, sizeof a), std::memset((void*)&b, 0, sizeof b), set(a), set(b);
  return std::memcmp(&a, &b, sizeof a) == 0;
}
"""


def field_checks(struct, body):
    """Pairs of a static condition, or else one to run, as bit fields have no offset."""
    for field in re.split(r"[;{}]", body):
        name = re.search(r"\(\*(\w+)\)|(\w+)(?:\[\d+\]| : \d+)?\s*$", field)
        name = name and (name[1] or name[2])
        if not name or name == "union" or name.startswith("unused"):
            continue
        if " : " in field:
            yield "", f"same_bits<ours::{struct}, {struct}>([](auto& s) {{ --s.{name}; }})"
            continue
        path = ALIASES.get(name, name)
        yield f"offsetof(ours::{struct}, {name}) == offsetof({struct}, {path})", ""
        own, their = f"decltype(ours::{struct}::{name})", f"decltype((({struct}*)0)->{path})"
        opaque = name == "first_argument"
        yield f"std::is_pointer_v<{their}>" if opaque else f"same<{own}, {their}>", ""


def compare(folders, tmp_path):
    """Returns how many names were compared, and those that the headers lack."""
    wanted = [f"rocprofiler-sdk/{name}.h" for name in HEADERS.split()]
    wanted += ["rocprofiler-register/rocprofiler-register.h"]
    present = [name for name in wanted if any((folder / name).exists() for folder in folders)]
    source = "".join(f"#include <{name}>\n" for name in present)
    compiler = ["c++", "-std=c++17", "-w", "-D__HIP_PLATFORM_AMD__", "-xc++", "-"]
    compiler += [f"-I{folder}" for folder in folders]
    expanded = subprocess.check_output([*compiler, "-E"], input=source, text=True)
    known = set(re.findall(r"(?i)\brocprofiler_\w+", expanded))

    text = re.sub(r"// (?!Cut).*", "", OURS.read_text())
    declared = set(re.findall(r"(?i)\brocprofiler_\w+", text))
    types = re.findall(r"^(enum|struct) (\w+)[^{]*{( *// Cut)?(.*?)};$", text, re.M | re.S)
    checks, mappings, compared = [], [], set()
    for kind, name, cut, body in (each for each in types if each[1] in known):
        compared.add(name)
        mappings.append(f"template <> struct Theirs<ours::{name}> {{ using type = {name}; }};")
        checks.append((f"sizeof(ours::{name}) {'<=' if cut else '=='} sizeof({name})", ""))
        if kind == "struct":
            checks += field_checks(name, body)
        for value in known.intersection(re.findall(r"(\w+) =", body)):
            compared.add(value)
            checks.append((f"int(ours::{value}) == int({value})", ""))
    for name in known.intersection(re.findall(r"^using (\w+)", text, re.M)):
        compared.add(name)
        checks.append((f"same<ours::{name}, {name}>", ""))
    for name in known.intersection(re.findall(r"^[\w *]+ (\w+)\(.*\);$", text, re.M)):
        compared.add(name)
        checks.append((f"same<decltype(ours::{name}), decltype({name})>", ""))
    assert compared == declared & known

    source += f'#include "{OURS}"\n{PRELUDE}' + "\n".join(mappings)
    source += "".join(f"\nstatic_assert({static});" for static, _ in checks if static)
    source += f"\nint main() {{ return !({' && '.join(run for _, run in checks if run)}); }}"
    subprocess.run([*compiler, "-o", tmp_path / "compare"], input=source, text=True, check=True)
    subprocess.run([tmp_path / "compare"], check=True)
    return len(compared), declared - known


def test_the_tracing_declarations_match_the_packaged_headers(tmp_path):
    folder = installed("triton/backends/amd/include/rocprofiler-sdk", "triton 3.9").parent
    compared, _ = compare([folder], tmp_path)
    assert compared > 100


def test_all_declarations_match_the_whole_sdk(tmp_path):
    if not (folders := os.environ.get("GPUPROF_ROCM_HEADERS")):
        pytest.skip("needs rocprofiler-sdk's include folder in GPUPROF_ROCM_HEADERS")
    _, missing = compare(list(map(Path, folders.split(":"))), tmp_path)
    assert missing == set()
