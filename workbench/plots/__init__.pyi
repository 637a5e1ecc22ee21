from .audits import audit_scores as audit_scores
from .boxcox import box_cox_likelihood as box_cox_likelihood
from .descent import descent_paths as descent_paths
from .descent import loss_curves as loss_curves
from .descent import surface_relief as surface_relief
from .stability import stability_regions as stability_regions
from .tradeoff import privacy_curve as privacy_curve
from .tradeoff import privacy_map as privacy_map
