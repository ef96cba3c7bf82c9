"""What each reason for a warp's stall means, and what to try."""

_FEWER_ACCESSES = "Make fewer and wider accesses, such as of four floats"
MEANINGS = {
    "long_scoreboard": (
        "for global or local memory",
        "Keep more loads in flight: give each thread several independent elements, or wider loads.",
    ),
    "short_scoreboard": (
        "for shared memory or special functions",
        "Remove bank conflicts, keep reused values in registers, or call fewer special functions.",
    ),
    "barrier": (
        "at barriers",
        "Give a block's warps equal work between barriers, or use warp shuffles in their place.",
    ),
    "wait": (
        "for the instruction before",
        "Give each thread independent chains of work, as by unrolling, and do not build in debug.",
    ),
    "lg_throttle": (
        "for room in the queue of global accesses",
        f"{_FEWER_ACCESSES}, and coalesce them.",
    ),
    "mio_throttle": (
        "for room in the queue of shared accesses and special functions",
        f"{_FEWER_ACCESSES}, and remove bank conflicts.",
    ),
    "math_pipe_throttle": (
        "for an arithmetic pipe",
        "Do less arithmetic of that kind, or use a narrower type.",
    ),
    "tex_throttle": (
        "for room in the queue of textures, which FP64 shares on many chips",
        "Fetch fewer textures, and look for FP64 arithmetic.",
    ),
    "no_instruction": ("for instructions to be fetched", "Unroll and inline less."),
    "branch_resolving": ("for branches", "Use fewer branches, and unroll short loops."),
    "membar": ("at memory fences", "Use fewer fences, or ones of a narrower scope."),
    "drain": ("for their stores to finish", "Coalesce the stores, or use fewer atomics."),
}
