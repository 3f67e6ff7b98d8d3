"""One call for each command: files in, files out."""
