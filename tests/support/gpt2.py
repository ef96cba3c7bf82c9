"""A GPT-2 training step. As a script, it prints torch.profiler's view of one step."""

import json

SETUP = """
import torch, transformers
torch.manual_seed(0)
model = transformers.GPT2LMHeadModel(transformers.GPT2Config()).cuda().train()
optimiser = torch.optim.AdamW(model.parameters())
batch = torch.randint(0, 50257, (8, 512), device="cuda")
"""
STEP = """\
loss = model(batch, labels=batch).loss
loss.backward()
optimiser.step()
optimiser.zero_grad()
value = loss.item()
"""
WARM = SETUP + STEP * 3

if __name__ == "__main__":
    import torch

    names = {}
    exec(WARM, names)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
        exec(STEP, names)
    on_gpu = [event for event in profiler.events() if event.device_type.name == "CUDA"]
    kernels = [event for event in on_gpu if not event.name.startswith(("Memcpy", "Memset"))]
    print(json.dumps([(event.name, event.device_time * 1000) for event in kernels]))
