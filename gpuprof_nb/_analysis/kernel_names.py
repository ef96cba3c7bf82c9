"""What a kernel's name tells of who wrote it and what it does."""

import re

TORCH_KERNEL = re.compile(r"\bat::|\bc10::|at_cuda_detail|^_ZN2at")
INDUCTOR_KERNEL = re.compile(r"^triton_(poi|red|per|tem|for)?_")
XLA_KERNEL = re.compile(r"(^|_)fusion(_dot\w*|_\d+)?$|^wrapped_\w+$")
CUPY_KERNEL = re.compile(r"^cupy_")
MATMUL = re.compile(
    r"(?i)[sdh]gemm|gemm_[a-z]+\d|gemv[2xNT]|nvjet|cutlass|xmma|cublas|^Cijk_|gemm_fusion"
)
LIBRARY_KERNEL = re.compile(
    "|".join(each.pattern for each in (TORCH_KERNEL, INDUCTOR_KERNEL, XLA_KERNEL, CUPY_KERNEL))
    + rf"|(?i:{MATMUL.pattern.removeprefix('(?i)')}|cudnn|miopen|nccl|flash::|fmha|\bcub::|thrust::"
    r"|cufft|cusolver|cusparse)"
)
"""Its caller cannot change its launch shape or its code."""
ELEMENTWISE = re.compile(r"elementwise_kernel|^cupy_(?!sum|max|min|mean|prod|arg|scan|take)\w+__")
