"""A PyTorch operator that launches a real OpenCL kernel, so that there is work with no GPU."""

import torch
from opencl_work import Work

work = Work()


@torch.library.custom_op("test::spin", mutates_args=())
def spin(x: torch.Tensor, steps: int) -> torch.Tensor:
    work.spin(steps).wait()
    return x.clone()


def remember(ctx, inputs, output):
    ctx.steps = inputs[1]
    ctx.save_for_backward(inputs[0])


def backward(ctx, gradient):
    (x,) = ctx.saved_tensors
    return spin(gradient, ctx.steps) + 0 * x, None


spin.register_fake(lambda x, steps: torch.empty_like(x))
spin.register_autograd(backward, setup_context=remember)
