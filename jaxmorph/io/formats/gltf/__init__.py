"""glTF 2.0, as one binary file or as JSON with side files."""
