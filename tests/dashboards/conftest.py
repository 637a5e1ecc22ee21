import importlib.util

# The numeric tests also run where Panel is not installed, as on a bare GPU server.
collect_ignore_glob = [] if importlib.util.find_spec("panel") else ["test_*.py"]
