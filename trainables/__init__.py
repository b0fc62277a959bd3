"""The domain adaptation methods, with their datasets, training, Tune Trainables and deployment."""
