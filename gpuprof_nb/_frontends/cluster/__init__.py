"""`--cluster`: profiles a cell on ipyparallel's engines."""
