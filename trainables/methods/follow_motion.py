"""Steering with the target video's optical flow as a weak label."""

from trainables.batching.batches import Batch
from trainables.method import Losses, descend, log_range, replayable, setting
from trainables.predictor import FineTuning, FineTuningSettings


class FollowMotionSettings(FineTuningSettings):
    motion_weight: float = setting(
        3.0, "weight of the optical-flow loss on the target", log_range(1, 10), ge=0
    )
    video_augmentation: float = setting(
        0.15, "augmentation strength of the target's frames; the default mostly flips them", ge=0, le=3
    )
    lr: float = setting(3e-3, "Adam learning rate", log_range(1e-3, 1e-2), gt=0)


class FollowMotion(FineTuning):
    """Uses the horizontal optical flow of the target's video as a pseudo-label for the steering angle.

    Flow is measured in pixels, so it is rescaled to the root mean square of the source's angles: the method
    assumes that both domains steer equally much. With u_t that rescaled flow:

        L = L_sup(h(f(x_s)), y_s) + motion_weight · L_sup(h(f(x_t)), u_t)

    The trained model predicts from single frames.
    """

    settings_class = FollowMotionSettings
    problems = ("steering",)

    def why_unsuited(self) -> str | None:
        return None if self.task.has_motion else "the target is not a video with steady motion"

    @replayable
    def update(self, batch: Batch) -> Losses:
        flow_angles = self.task.label_scale * batch.optical_flow
        frames, flow_angles = batch.view_target(self.settings.video_augmentation, flow_angles)
        source_angles, target_angles = map(self.head, self.encode_both(batch, frames))
        losses = {
            "source": self.supervised_loss(source_angles, batch.labels),
            "motion": self.supervised_loss(target_angles, flow_angles),
        }
        descend(losses["source"] + self.settings.motion_weight * losses["motion"], self.optimiser)
        return losses
