import json
from dataclasses import replace

import made_profiles as made
import numpy as np
import pytest
from paths import DATA

import gpuprof_nb as gp
from gpuprof_nb._views.explorer.offline import offline_answers
from gpuprof_nb._views.explorer.requests import Explorer
from gpuprof_nb._views.explorer.selection import Pick, launch_call, work_of
from gpuprof_nb._views.timeline.tracks import timeline_of


def explorer(profile):
    return Explorer(profile, timeline_of(profile))


def ask(profile, want, **request):
    reply = explorer(profile).answer({"want": want, **request})
    return json.loads(json.dumps(reply, allow_nan=False))


def page(profile, table, **request):
    defaults = {"page": 0, "column": 2, "descending": True}
    return ask(profile, "page", table=table, **defaults | request)


def lit(profile, **request):
    traces = ask(profile, "figure", **request)["figure"]["data"]
    over = [trace for trace in traces if trace["marker"]["line"]["width"] > 1]
    return sorted(start for trace in over for start in trace["base"])


def facts(reply):
    return dict(fact for group in reply["details"]["groups"] for fact in group["facts"])


def test_only_tables_with_rows_get_a_tab():
    tabs = ask(made.crowded(5), "opening")["tabs"]
    assert [tab["title"] for tab in tabs] == ["Kernels", "Runs", "Calls"]


@pytest.mark.parametrize("descending", [False, True])
def test_pages_follow_one_stable_order_through_ties(descending):
    profile = made.crowded(100, streams=3)
    order = {"column": 4, "descending": descending}
    pages = [page(profile, "kernels", page=number, **order) for number in range(9)]
    keys = profile.kernels["stream"] * (-1 if descending else 1)
    rows = [row["pick"]["row"] for each in pages for row in each["rows"]]
    assert rows == np.argsort(keys, kind="stable").tolist()
    assert page(profile, "kernels", page=99, **order) == pages[-1]


@pytest.mark.parametrize(("descending", "sizes"), [(0, ["1 B", "3 B"]), (1, ["3 B", "1 B"])])
def test_what_was_not_measured_sorts_last(descending, sizes):
    transfers = made.table("transfers", "copy", [0, 2, 4], [1, 3, 5])
    profile = made.profile(9, transfers=transfers._with(bytes=np.ma.masked_equal([2, 3, 1], 2)))
    rows = page(profile, "transfers", column=3, descending=descending)["rows"]
    assert [row["cells"][3] for row in rows] == [*sizes, ""]


def test_a_time_range_and_a_search_restrict_the_summary():
    def cells(**request):
        return [
            row["cells"][:4] for row in page(made.training_step(), "summary", **request)["rows"]
        ]

    assert cells(window=[5, 10]) == [["gemm", "75%", "3 ms", "1"], ["relu", "25%", "1 ms", "1"]]
    assert cells(search="EL") == [["relu", "100%", "1 ms", "1"]]
    assert cells(search="relu", window=[0, 5]) == []


def test_a_line_a_name_a_run_and_a_search_light_their_work():
    profile = made.training_step()
    assert lit(profile) == []
    assert lit(profile, pick={"table": "source", "row": 2}) == [0]
    assert lit(profile, pick={"table": "source", "row": 3}) == [2, 3, 8]
    assert lit(profile, pick={"table": "summary", "row": 0}) == [2, 3]
    assert lit(profile, pick={"table": "kernels", "row": 1}) == [3]
    assert lit(profile, search="relu") == [8]
    assert lit(profile, search="relu", window=[0, 5]) == []


def test_one_run_is_lit_among_many_that_share_its_pixel():
    assert len(lit(made.crowded(50_000), pick={"table": "kernels", "row": 31_234})) == 1


def test_every_bar_leads_back_to_its_event():
    profile, found = made.training_step(), []
    for trace in ask(profile, "figure")["figure"]["data"]:
        for bar in trace["customdata"]:
            found.append(tuple(ask(profile, "pick", bar=[trace["meta"], *bar])["pick"].values()))
    assert sorted(found) == [
        *[("calls", 0), ("calls", 1), ("kernels", 0), ("kernels", 1), ("kernels", 2)],
        *[("source", 2), ("source", 3), ("source", 5), ("transfers", 0), ("waits", 0)],
    ]


def test_a_repeated_correlation_belongs_to_the_latest_call_before_the_work():
    profile = made.profile(
        100,
        calls=made.table("calls", "launch", [0, 10, 50], [5, 15, 55], correlation=[1, 2, 1]),
        kernels=made.table("kernels", "k", [20, 30, 60], [25, 35, 65], correlation=[1, 2, 1]),
        ranges=made.table("ranges", "step", [0, 8], [16, 70]),
    )
    assert [launch_call(profile, profile.kernels, row) for row in range(3)] == [0, 1, 2]
    assert work_of(profile, Pick("calls", 2), "kernels").tolist() == [2]
    in_ranges = [work_of(profile, Pick("ranges", row), "kernels").tolist() for row in (0, 1)]
    assert in_ranges == [[0, 1], [1, 2]]


def test_a_recorded_run_has_its_call_shape_counters_and_hot_lines():
    profile = gp.load(DATA / "version-1.gpuprof")
    reply = ask(profile, "pick", pick={"table": "kernels", "row": 0})
    expected = {
        "Duration": "328 µs, under replay",
        "Call": "cuLaunchKernel",
        "Threads": "270,336",
        "Occupancy": "100% in theory",
        "compute_throughput": "98.6%",
    }
    assert {key: facts(reply)[key] for key in expected} == expected
    assert reply["details"]["groups"][-1]["title"] == "Hot lines, over all runs"
    unmeasured = ask(profile, "pick", pick={"table": "kernels", "row": 1})
    assert facts(unmeasured)["compute_throughput"] == "98.6%"
    assert unmeasured["details"]["groups"][-2]["title"].startswith("Counters, means of")
    assert page(profile, "summary")["caption"].startswith("† Includes runs measured under replay")


def test_the_offline_report_says_when_it_holds_part_of_a_table():
    profile = replace(made.crowded(2500), calls=made.crowded(10).calls)
    tables = offline_answers(explorer(profile))["tables"]
    assert tables["kernels"]["caption"].strip() == "This report holds the 2,000 longest of 2,500."
    assert tables["calls"]["caption"] == ""
