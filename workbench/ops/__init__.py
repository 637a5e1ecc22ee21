"""An op is a readable formula (``reference.py``) paired with fast kernels that must agree with it.

Each op's ``op.py`` holds its public function and its derivative rules, and ``registry.py`` lists it.
"""
