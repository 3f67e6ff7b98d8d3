"""The point encoder: positions and normals in, a place on a template out."""
