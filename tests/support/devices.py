import contextlib
from dataclasses import dataclass

import numpy as np
import optree

PARAMETERS = ["cpu"]


@dataclass
class Device:
    name: str
    array_type: type
    put: object

    def run(self, function, *args, **options):
        result = function(*optree.tree_map(self.put, args), **options)
        return optree.tree_map(np.asarray, result)


@contextlib.contextmanager
def opened(name):
    yield Device(name, np.ndarray, np.asarray)
