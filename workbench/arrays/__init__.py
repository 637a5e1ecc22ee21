"""What every kernel needs to know about arrays: their device, their dtype, and threads."""
