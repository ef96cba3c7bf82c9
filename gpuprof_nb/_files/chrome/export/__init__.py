"""Our own Chrome traces, which load back as the profile that they were written from."""
