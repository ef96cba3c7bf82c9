"""`--children`: follows the Python processes that the profiled code starts.

`startup`, `agent`, `process_hooks` and `mailbox` run in every such process, whatever it has
installed, so they import only the standard library, each other and `import_watch`.
"""
