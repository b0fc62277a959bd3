command: sweep run hypotheses --source udacity-lake --target udacity-ch2 --seeds 4
commit: 9e12004
version: 0.2.0
hardware: 2 CPU cores
is_transcribed: true
tables:
  verdicts:
  - [hypothesis, comparison, paper says, metric, effect, verdict]
  - ['`regressor-depth`', 3 against 2 blocks, supported, source MSE, '−0.00003 [−0.00012, +0.00006]', inconclusive]
  - ['`input-normalisation`', standardised against raw, supported, distance, '+0.40 [+0.01, +0.79]', supported]
  - ['`activation`', leaky against ReLU, supported, stability, '+0.033 [−0.015, +0.082]', equivalent]
  - ['`activation`', leaky against ReLU, supported, distance, '0.000 [−0.089, +0.089]', inconclusive]
  - ['`generator-objective`', flipped against maximise, supported, stability, '+0.107 [+0.021, +0.194]', supported]
  - ['`generator-objective`', flipped against maximise, supported, distance, '−0.002 [−0.025, +0.021]', inconclusive]
  - ['`batching`', separate against shuffled, supported, stability, '+0.04 [−0.07, +0.15]', inconclusive]
  - ['`batching`', separate against shuffled, supported, distance, '−0.072 [−0.146, +0.002]', inconclusive]
  - ['`threshold`', 0.8 against balanced, supported, stability, '+0.43 [+0.27, +0.58]', supported]
  - ['`threshold`', 0.8 against balanced, supported, distance, '−0.014 [−0.076, +0.048]', inconclusive]
  - ['`threshold`', 0.8 against 0.7, supported, stability, '+0.01 [−0.11, +0.13]', inconclusive]
  - ['`threshold`', 0.8 against 0.7, supported, distance, '−0.024 [−0.051, +0.003]', inconclusive]
  - ['`cycle-loss`', on against off, supported, retention, '+0.01 [−0.23, +0.25]', inconclusive]
  - ['`cycle-loss`', on against off, supported, distance, '−0.04 [−0.17, +0.08]', inconclusive]
  - ['`joint-training`', phase 3 against phase 1 trained on, supported, MSE, '−0.0009 [−0.0054, +0.0037]', inconclusive]
  - ['`joint-training`', phase 3 against phase 1 trained on, supported, correlation, '+0.036 [−0.031, +0.104]', inconclusive]
  - ['`discriminator-sharing`', shared against separate, expected, stability, '+0.36 [+0.23, +0.48]', supported]
  - ['`discriminator-sharing`', shared against separate, expected, correlation, '−0.008 [−0.043, +0.026]', equivalent]
  methods:
  - [model, published MSE, MSE, correlation, MSE on held-out source frames]
  - [driving straight, not given, '0.0611', '0', '0.00275']
  - ['`source-only`', '0.23', '0.0589 [0.0573, 0.0606]', '0.25 [0.04, 0.46]', '0.00209']
  - ['`cyclic-gan`, on the frame', '0.091', '0.0596 [0.0585, 0.0607]', '0.30 [0.03, 0.58]', '0.00207']
  - ['`cyclic-gan`, on its translation', '', '0.0611 [0.0603, 0.0620]', '0.05 [−0.18, 0.28]', '']
  - [the recommended ensemble of `cyclic-gan`, '', '0.0595', '0.35', '0.00201']
