"""The private SGD dashboard: its settings in ``page``, and a module for each tab."""
