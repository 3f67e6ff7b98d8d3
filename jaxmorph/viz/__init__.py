"""Pictures, animations and the viewer page."""
