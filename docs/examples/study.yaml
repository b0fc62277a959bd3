description: Does minimising the target's entropy help?

tasks:
  digits: {source: mnist-5k, target: optdigits}

define:
  minimum-entropy: entropy:MinimumEntropy
methods: [minimum-entropy]

settings: {backbone: "entropy:Backbone"}
search:
  minimum-entropy.augmentation: {low: 0.5, high: 1.5}

hypotheses:
  decay:
    claim: A decaying learning rate beats a constant one.
    vary: minimum-entropy.lr_decay
    levels: [false, true]
