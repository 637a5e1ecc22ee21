"""/precision."""
