"""The page /tracing."""
