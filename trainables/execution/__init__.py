"""The worker's side of the engine: it runs any Trainable as a job. It imports torch only to check a GPU."""
