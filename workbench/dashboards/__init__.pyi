from .boxcox.page import BoxCox as BoxCox
from .crossentropy import CrossEntropy as CrossEntropy
from .descent.page import Optimizers as Optimizers
from .gradientcheck import GradientCheck as GradientCheck
from .graphs.page import Tracing as Tracing
from .privacy.page import Privacy as Privacy
