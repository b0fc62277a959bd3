"""The task types. Training code calls the task's `TaskType` instead of branching on its name."""

from trainables.task_types.base import TaskType
from trainables.task_types.classification import Classification
from trainables.task_types.regression import Regression
from trainables.task_types.steering import Steering

TASK_TYPES: dict[str, TaskType] = {
    task_type.name: task_type for task_type in (Classification(), Regression(), Steering())
}
