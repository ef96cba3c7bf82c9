"""What is particular to one framework. Nothing here imports the framework itself."""
