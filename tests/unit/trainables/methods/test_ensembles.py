"""Every predicting method can be a member of an exported ensemble."""

import pytest
import torch

from tests.support.trainers import UNSUPERVISED_PIXEL_METHODS, build_trainer
from trainables.batching.pixels import to_float_images
from trainables.deployment.ensemble import merge_checkpoints
from trainables.deployment.exported_model import InferencePipeline, assemble_model
from trainables.training import checkpoint


@pytest.mark.parametrize("task_type", ["classification", "steering"])
def test_ensemble_of_all_methods_predicts_member_mean(tasks, task_type):
    task = tasks[task_type]
    trainers = [
        build_trainer(task, name)
        for method_task_type, name in UNSUPERVISED_PIXEL_METHODS
        if method_task_type == task_type
    ]
    trainers = [trainer for trainer in trainers if trainer.method.predicts]
    states = [
        checkpoint.build_state(trainer.model_spec, trainer.method, evaluation_count=1, is_final=True)
        for trainer in trainers
    ]
    pipeline = InferencePipeline(*assemble_model(merge_checkpoints(states), None, None, {}, origin={}))

    pixels = trainers[0].data.target_test.tensor[:4]
    outputs = torch.stack([trainer.method.eval().predict(to_float_images(pixels)) for trainer in trainers])
    if task.classes:
        outputs = outputs.softmax(dim=2)
    assert torch.allclose(pipeline(pixels), outputs.mean(dim=0), atol=1e-5)
