"""Small databases with the tables and columns that Nsight Systems and rocprofv3 write."""

import sqlite3
from contextlib import closing


def written(path, tables, script=""):
    """`tables` holds each table's rows, as dictionaries."""
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript("PRAGMA page_size = 512; PRAGMA synchronous = OFF")
        for name, rows in tables.items():
            columns = list(dict.fromkeys(column for row in rows for column in row))
            quoted = ", ".join(f'"{column}"' for column in columns)
            connection.execute(f'CREATE TABLE "{name}" ({quoted})')
            connection.executemany(
                f'INSERT INTO "{name}" VALUES ({", ".join("?" * len(columns))})',
                [[row.get(column) for column in columns] for row in rows],
            )
        connection.commit()
        connection.executescript(script)
    return path


def _rows(columns, *values):
    return [dict(zip(columns.split(), row, strict=True)) for row in values]


def nsys(pid=70):
    process = 1 << 48 | pid << 24
    work = {"deviceId": 0, "streamId": 7, "globalPid": process}
    shape = {"gridX": 264, "gridY": 4, "gridZ": 1, "blockX": 256, "blockY": 1, "blockZ": 1}
    names = ["gemm<4>(float*)", "cudaLaunchKernel_v7000", "cudaMemcpyAsync_v3020"]
    names += ["cudaStreamSynchronize_v3020", "step"]
    return {
        "StringIds": _rows("id value", *enumerate(names, 1)),
        "TARGET_INFO_GPU": _rows(
            "id name computeMajor computeMinor smCount", (0, "T4", 7, 5, 40), (3, "H100", 9, 0, 132)
        ),
        "TARGET_INFO_CUDA_DEVICE": _rows("gpuId cudaId pid", (3, 0, pid)),
        "CUPTI_ACTIVITY_KIND_KERNEL": [
            work
            | shape
            | {"start": 2000, "end": 5000, "correlationId": 1, "demangledName": 1}
            | {"registersPerThread": 64, "staticSharedMemory": 1024, "dynamicSharedMemory": 512}
        ],
        "CUPTI_ACTIVITY_KIND_MEMCPY": [
            work | row
            for row in _rows(
                "start end correlationId bytes copyKind srcKind dstKind",
                (5000, 5400, 2, 64, 1, 1, 2),
                (6000, 6400, 3, 8, 2, 2, 0),
            )
        ],
        "CUPTI_ACTIVITY_KIND_MEMSET": [work | {"start": 100, "end": 200, "bytes": 4096}],
        "CUPTI_ACTIVITY_KIND_RUNTIME": [
            row | {"globalTid": process | 71}
            for row in _rows(
                "start end correlationId nameId",
                *((1000, 1100, 1, 2), (1200, 1300, 2, 3), (1400, 6500, 3, 3), (6600, 7000, 4, 4)),
            )
        ],
        "NVTX_EVENTS": [
            row | {"globalTid": process | 71}
            for row in _rows(
                "start end eventType text textId",
                (-5, None, 75, "a domain", None),
                (900, 6800, 59, None, 5),
                (950, None, 60, "open", None),
            )
        ],
    }


def rocpd(suffix="_0000_aaaa", architecture="gfx942"):
    strings = ["HIP_RUNTIME_API_EXT", "MARKER_CORE_RANGE_API", "hipLaunchKernel"]
    strings += ["hipDeviceSynchronize", "roctxThreadRangeA", "MEMORY_COPY_HOST_TO_DEVICE"]
    sizes = {"workgroup_size_x": 256, "workgroup_size_y": 1, "workgroup_size_z": 1}
    sizes |= {"grid_size_x": 1000, "grid_size_y": 2, "grid_size_z": 1, "group_segment_size": 512}
    tables = {
        "string": _rows("id string", *enumerate(strings, 1)),
        "info_thread": _rows("id tid", (1, 71)),
        "info_agent": _rows(
            "id absolute_index name product_name extdata",
            (0, 0, "EPYC", "EPYC", "{}"),
            (2, 2, architecture, "Instinct", '{"cu_count": 304}'),
        ),
        "info_kernel_symbol": _rows(
            "id kernel_name display_name arch_vgpr_count accum_vgpr_count sgpr_count",
            (8, "_Z4gemmPf.kd", "gemm(float*)", 64, 64, 32),
        ),
        "info_pmc": _rows("id name", (40, "SQ_WAVES")),
        "event": _rows(
            "id category_id stack_id correlation_id extdata",
            *((1, 1, 11, 0, "{}"), (2, None, 11, 0, "{}"), (3, 1, 12, 0, "{}")),
            *((4, 2, 10, 0, '{"message": "step"}'), (5, None, 13, 0, "{}"), (6, None, 14, 0, "{}")),
        ),
        "kernel_dispatch": [
            row | sizes | {"agent_id": 2, "kernel_id": 8, "stream_id": 4}
            for row in _rows("start end event_id", (6000, 6500, 6), (2000, 5000, 2))
        ],
        "pmc_event": _rows("event_id pmc_id value", (6, 40, 3.0), (6, 40, 5.0)),
        "memory_copy": _rows(
            "start end name_id src_agent_id dst_agent_id size stream_id event_id",
            (100, 400, 6, 0, 2, 4096, 4, 5),
        ),
        "region": _rows(
            "tid start end name_id event_id",
            (1, 1000, 1100, 3, 1),
            (1, 1200, 5100, 4, 3),
            (1, 900, 7000, 5, 4),
        ),
    }
    return {f"rocpd_{name}{suffix}": rows for name, rows in tables.items()}


def rocpd_schema_4():
    """The same events, with their times and places in tables of their own."""
    tables, times, tracks = rocpd(""), [], []
    for name in ("kernel_dispatch", "memory_copy", "region"):
        for row in tables[f"rocpd_{name}"]:
            for edge in ("start", "end"):
                row[f"{edge}_id"] = len(times)
                times.append({"id": len(times), "value": row.pop(edge)})
            row["track_id"] = len(tracks)
            place = {key: row.pop(key, None) for key in ("tid", "agent_id", "stream_id")}
            tracks.append({"id": len(tracks), **place})
    return tables | {"rocpd_timestamp": times, "rocpd_track": tracks}
