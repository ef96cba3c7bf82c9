"""What the Python threads did, from the call tree and the samples."""
