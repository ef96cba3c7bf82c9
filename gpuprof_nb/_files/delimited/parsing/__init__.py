"""Reads delimited text as a sheet of cells, however a spreadsheet or locale wrote it."""
