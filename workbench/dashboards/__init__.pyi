from .boxcox import BoxCox as BoxCox
from .optimizers import Optimizers as Optimizers
from .private_sgd import Privacy as Privacy
