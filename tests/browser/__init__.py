"""A package, so that its server and browser stop before the other tests start."""
