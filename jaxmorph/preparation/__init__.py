"""From shapes on the host to the arrays that the pure functions take."""
