"""What JAX tells of itself."""

import sys


def profiler_is_running() -> bool:
    state = getattr(sys.modules.get("jax._src.profiler"), "_profile_state", None)
    return bool(getattr(state, "profile_session", None))
