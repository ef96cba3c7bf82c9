"""The subcommands of `gpuprof`."""
