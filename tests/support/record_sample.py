"""Records tests/data/h100-records.json.gz: python tests/support/record_sample.py OUTPUT"""

import gzip
import json
import sys
from dataclasses import fields

import torch

import gpuprof_nb as gp
from gpuprof_nb._capture import native
from gpuprof_nb._capture.assembly.records import Records

CELL = """\
with gp.Session() as session:
    with torch.cuda.nvtx.range("forward"):
        loss = model(batch.cuda()).square().mean()
    loss.backward()
    graph.replay()
    value = loss.item()
"""

if __name__ == "__main__":
    taken, take = [], Records.take
    Records.take = lambda session: taken.append(take(session)) or taken[-1]
    gp.Session().start().close()
    model = torch.nn.Sequential(torch.nn.Linear(512, 512), torch.nn.ReLU()).cuda()
    batch, counter, graph = torch.randn(256, 512), torch.zeros(8).cuda(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        counter.add_(1).mul_(2)
    for _ in range(2):
        exec(compile(CELL, "<cell>", "exec"))

    session = globals()["session"]
    records = taken[-1]
    tables = {table.name: getattr(records, table.name) for table in fields(records)}
    sample = {
        name: {
            column: [
                native.text(value) if column in ("name", "text", "function", "file") else value
                for value in table[column].tolist()
            ]
            for column in table.dtype.names
        }
        for name, table in tables.items()
    }
    print(session.profile)
    with gzip.open(sys.argv[1], "wt") as file:
        json.dump(
            {
                "cell": CELL,
                "thread": session._native_thread,
                "device": session.profile.devices[0].name,
            }
            | sample,
            file,
        )
