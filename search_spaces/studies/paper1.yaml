description: '"Cross Domain Adaptation using Adversarial networks with Cyclic loss", as written'

tasks:
  paper1: {source: udacity-simulator, target: comma-ai}
budget: full
trials: 0
borrow:
  hypotheses:
    [regressor-depth, input-normalisation, activation, generator-objective, batching, threshold, cycle-loss,
     joint-training, discriminator-sharing, published]

notes:
  - Where its prose and its Table 1 differ on kernels and strides, the table wins.
  - It gives no optimiser for phases 2 and 3, loss weights, padding or slope. Ours are Adam at 2e-4 with betas 0.5 and
    0.999, weights of 1, padding that keeps the size, and a slope of 0.2.
  - Phase 2 runs for 200 steps, although one of its figures says epochs.
  - Each loop of the threshold schedule makes at least one update and at most 10, and the discriminators see real and
    generated images in both.
  - The regressor's output is scaled by the size of the labels, and regressor-depth is tested on standardised inputs.
  - It judged the GAN by loss curves and by eye. Stability, distance and retention are our measures of the same.
  - It gives no formula for AARE. Ours is the sum of absolute errors over the sum of absolute labels, so the two
    cannot be compared.
  - It followed target labels while it trained. Here the last checkpoint counts.
