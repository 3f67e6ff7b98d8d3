"""One mesh through all the frames of a take."""
