"""A mixture model of the target's frozen features, anchored to the source's class means."""

from torch import Tensor
from torch.nn import functional as F

from trainables.method import Settings, setting
from trainables.networks.geometry import NeighborGraph
from trainables.probe import Probe

EM_ITERATIONS = 5


class AnchoredMixtureSettings(Settings):
    centring: float = setting(
        0.75, "fraction of the difference between the domain means to remove", ge=0, le=1
    )
    anchor: float = setting(30.0, "weight of each source class mean, as a number of target samples", gt=0)
    concentration: float = setting(25.0, "concentration κ of the von Mises-Fisher components", gt=0)
    neighbours: int = setting(7, "number of nearest neighbors in the label-spreading graph", ge=1, le=1000)
    penalty: float = setting(0.7, "L2 penalty of the initial ridge probe", gt=0)


class AnchoredMixture(Probe):
    """A von Mises-Fisher mixture of target features, anchored to the source (after Zanella et al. 2025).

    Hard EM starts from a ridge probe. The E step smooths the predictions over the target's nearest-neighbor
    graph and assigns each sample to a class. With m_k the source mean of class k, and n_k target samples
    assigned to it, the M step sets:

        μ_k = normalize(anchor · m_k + Σ_{x assigned to k} x)
        logit_k(x) = κ · μ_kᵀx + log(n_k + 1)

    It assumes that each class is one cluster in the target.

    References:
        Zanella, Fuchs, De Vleeschouwer and Ben Ayed (2025). Realistic Test-Time Adaptation of Vision-Language
        Models. CVPR.
    """

    settings_class = AnchoredMixtureSettings

    def fit(self, source: Tensor, labels: Tensor, weights: Tensor, target: Tensor) -> None:
        settings = self.settings
        class_count = len(self.task.classes)
        graph = NeighborGraph(target, settings.neighbours)
        source, target = self.center_domains(source, target, settings.centring)
        class_weights = F.normalize(F.one_hot(labels, class_count).T * weights, p=1)
        anchors = settings.anchor * class_weights @ source
        self.fit_ridge(source, labels, weights, settings.penalty)
        for _ in range(EM_ITERATIONS):
            assignments = graph.spread_labels(self.head(target).softmax(dim=1)).argmax(dim=1)
            means = F.normalize(anchors.index_add(0, assignments, target))
            log_counts = (assignments.bincount(minlength=class_count) + 1).log()
            self.set_head(settings.concentration * means, log_counts)
