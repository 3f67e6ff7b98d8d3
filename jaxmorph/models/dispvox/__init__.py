"""Point-cloud registration: networks, losses and pure functions."""
