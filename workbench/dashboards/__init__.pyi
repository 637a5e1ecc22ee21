from .boxcox import BoxCox as BoxCox
from .crossentropy import CrossEntropy as CrossEntropy
from .gradientcheck import GradientCheck as GradientCheck
from .graphs import Tracing as Tracing
from .optimizers import Optimizers as Optimizers
from .private_sgd import Privacy as Privacy
