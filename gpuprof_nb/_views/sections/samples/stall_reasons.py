"""What a sample's reason means, in plain words."""

RUNNING = "running"
"""The only reason on a device that reports no stalls."""
_MEANINGS = {
    RUNNING: "Running this code. The device does not say whether it was stalled.",
    "selected": "Not a stall: the warp was issuing an instruction.",
    "not_selected": "Ready, but another warp had its turn. There are warps enough to hide waits.",
    "long_scoreboard": (
        "Waiting for data from global, local or texture memory. The wait shows where the value is"
        " first used, so look for the load before it."
    ),
    "short_scoreboard": (
        "Waiting for a result from shared memory, or from special math such as exp or sqrt. Bank"
        " conflicts lengthen the wait."
    ),
    "barrier": (
        "Waiting at a barrier for the block's other warps, often because the work before it is"
        " uneven."
    ),
    "membar": "Waiting at a memory fence for earlier reads and writes to finish.",
    "wait": (
        "Waiting the fixed few cycles that an earlier instruction takes. More warps or more"
        " independent work would hide it."
    ),
    "math_pipe_throttle": "The arithmetic unit that this instruction needs was fully busy.",
    "mio_throttle": (
        "The queue for shared memory, special math and indirect branches was full. Fewer, wider"
        " shared loads ease it."
    ),
    "lg_throttle": (
        "The queue for global and local memory was full. Look for many narrow accesses, or for"
        " spilled registers."
    ),
    "tex_throttle": "The queue for texture and surface operations was full.",
    "branch_resolving": "Waiting to learn where a branch leads.",
    "dispatch_stall": "Ready, but the dispatcher held the instruction back over a conflict.",
    "drain": "Finished, and waiting for its last writes to reach memory.",
    "imc_miss": "Waiting for a constant, such as a kernel argument, that was not in the cache.",
    "no_instructions": (
        "Waiting for the next instruction to be fetched. Usual in very short kernels, and in large"
        " ones that jump about."
    ),
    "sleeping": "Every thread of the warp was asleep, blocked or yielding.",
    "gmma": "Waiting for a warp group's matrix multiply on the tensor cores.",
    "warpgroup_arrive": "Waiting where a warp group synchronises around its matrix multiplies.",
    "misc": "Held up for a reason that the hardware does not name.",
    # AMD's.
    "waitcnt": (
        "Waiting at an s_waitcnt for earlier memory operations to finish. Look for the loads and"
        " stores before it."
    ),
    "alu_dependency": "Waiting for the result of an earlier arithmetic instruction.",
    "barrier_wait": "Waiting at a barrier for the workgroup's other waves.",
    "arbiter_not_win": "Ready, but another wave's instruction was picked to issue.",
    "arbiter_win_ex_stall": "Picked to issue, but the unit that runs it could not take it yet.",
    "no_instruction_available": "The next instruction was not yet in the instruction cache.",
    "internal_instruction": "Running an internal instruction, which goes to no execution unit.",
    "sleep_wait": "The wave was asleep.",
    "other_wait": "Some other wait, as for a memory access to be acknowledged (XNACK).",
    "none": "The wave issued nothing, and the hardware gave no reason.",
}


def meaning(reason: str) -> str:
    return _MEANINGS.get(reason, "The device's own name for this state; no explanation is known.")
