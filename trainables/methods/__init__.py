"""The built-in methods, one per module. `trainables.registry` maps their names to their classes.

Notation: f is the encoder, h the head, and p(x) = softmax(h(f(x))). (x_s, y_s) is a labelled
source batch and x_t an unlabelled target batch. L_sup is the supervised loss: the cross-entropy or, for
regression, the MSE divided by the constant baseline's MSE.
"""
