"""A ridge probe on frozen features whose first two moments are aligned between the domains."""

from typing import ClassVar

from torch import Tensor
from torch.nn import functional as F

from search_spaces.task_types import TaskTypeName
from trainables.method import Settings, setting
from trainables.networks.geometry import apply_covariance_power
from trainables.probe import Probe


class AlignedProbeSettings(Settings):
    centring: float = setting(
        0.75, "fraction of the difference between the domain means to remove", ge=0, le=1
    )
    coral: bool = setting(True, "transform the source features to the target's covariance")
    shrinkage: float = setting(
        10.0, "diagonal regularizer of both covariances, in units of the mean variance", gt=0
    )
    penalty: float = setting(0.7, "L2 penalty of the ridge regression", gt=0)


class AlignedProbe(Probe):
    """Ridge regression on frozen features after mean and covariance alignment (CORAL; Sun et al. 2016).

    Each domain is centered. The source features are then whitened with their regularized covariance C_s,
    and colored with the target's, C_t. With sample weights w and labels Y, one-hot for classes, the head
    minimizes:

        Σ_i w_i ‖W z_i + b − Y_i‖² + penalty · ‖W‖²,  where z = normalize(C_t^½ C_s^−½ x_s)

    It assumes that the target's class prior is roughly the source's.

    References:
        Sun, Feng and Saenko (2016). Return of Frustratingly Easy Domain Adaptation. AAAI.
    """

    settings_class: ClassVar[type[Settings]] = AlignedProbeSettings
    problems: ClassVar[tuple[TaskTypeName, ...]] = ("classification", "regression")

    def fit(self, source: Tensor, labels: Tensor, weights: Tensor, target: Tensor) -> None:
        source, _ = self.align_domains(source, target)
        self.fit_ridge(source, labels, weights, self.settings.penalty)

    def align_domains(self, source: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """Center both domains and, with `coral`, give the source the target's covariance."""
        source, target = self.center_domains(source, target, self.settings.centring)
        if self.settings.coral:
            whitened = apply_covariance_power(source, source, -0.5, self.settings.shrinkage)
            source = F.normalize(apply_covariance_power(whitened, target, 0.5, self.settings.shrinkage))
        return source, target
