description: The design claims of both papers

tasks:
  digits: {source: mnist-5k, target: optdigits}
  roads:
    source: roads-game
    target: roads-dashcam
    # Rendered roads need a lower resolution than recorded ones.
    budgets: {quick: {settings: {image_size: [12, 24]}}}

# Without augmentation, infomax ranks classifiers better than `combined`; see docs/concepts/model-selection.md.
search_by: infomax

# input-normalisation and cycle-loss are not crossed: the GAN barely translates if either is disabled.
cross: [activation, generator-objective, batching, threshold]

families:
  # Paper 2 decays the CORAL weight on digits only. Searches on photos start from the rising schedule.
  photos:
    settings: {coral_schedule: rising}
    search: {coral_schedule: [constant, rising, falling]}

budgets:
  quick:
    # Three trials are too few to also search the design choices, so they are fixed to the paper's.
    digits:
      settings: {width: 0.5, coral_schedule: falling, anchor_schedule: falling, encoder_interval: 4}
    photos:
      settings: {coral_schedule: rising, anchor_schedule: falling, encoder_interval: 4}

hypotheses:
  # "Combining ADDA with Deep CORAL"
  adaptation:
    claim: CORAL and ADDA each beat training on the source alone, and their combination beats both.
    kind: classification
    arms:
      source-only: {method: source-only}
      coral: {method: coral}
      adda: {method: adda}
      adda-coral: {method: adda-coral}
    comparisons:
      - {arm: coral, baseline: source-only}
      - {arm: adda, baseline: source-only}
      - {arm: adda-coral, baseline: coral}
      - {arm: adda-coral, baseline: adda}
    paper_says: supported
    paper: It found all four, in one run each, and also claims less training time.

  coral-schedule:
    claim: A CORAL weight that falls over training beats a constant or a rising one.
    kind: classification
    vary: coral.coral_schedule
    levels: [constant, rising, falling]
    paper_says: untested
    paper: It uses the falling weight on digits and the rising one on photos, with no comparison.

  anchor-schedule:
    claim: A falling CORAL term keeps ADDA from damaging the encoder, and improves on the model it starts from.
    kind: classification
    arms:
      "off": {method: adda-coral, settings: {anchor_schedule: "off"}}
      constant: {method: adda-coral, settings: {anchor_schedule: constant}}
      coral-trained-on: {method: coral, extend_by: adda-coral}
      falling: {method: adda-coral, settings: {anchor_schedule: falling}}
    comparisons:
      - {arm: falling, baseline: "off", paper_says: supported}
      - {arm: falling, baseline: constant, paper_says: untested}
      - {arm: falling, baseline: coral-trained-on, paper_says: at least as good}
    paper: It uses the falling term, says that plain ADDA damages the encoder, and that the result is at least as good as its start.

  encoder-interval:
    claim: Updating ADDA's encoder at every fourth step beats updating it at every step.
    kind: classification
    vary: adda.encoder_interval
    levels: [1, 4]
    paper_says: untested
    paper: It uses every fourth step, with no comparison.

  # "Cross Domain Adaptation using Adversarial networks with Cyclic loss"
  regressor-depth:
    claim: Three convolution blocks fit the source's angles better than two.
    kind: steering
    vary: source-only.blocks
    levels: [2, 3]
    metrics: [source-mse]
    paper_says: supported
    paper: It found this on raw inputs.

  input-normalisation:
    claim: Standardised inputs give better translations than raw ones.
    vary: translation.normalisation
    levels: [raw, standardised]
    metrics: [distance]
    paper_says: supported
    paper: It judged by the generator's loss.

  activation:
    claim: Leaky ReLU trains the GAN more stably than ReLU.
    vary: translation.activation
    levels: [relu, leaky]
    metrics: [stability, distance]
    paper_says: supported
    paper: It judged by loss curves.

  generator-objective:
    claim: Minimising with flipped labels beats maximising the discriminator's loss.
    vary: translation.objective
    levels: [maximise, flipped]
    metrics: [stability, distance]
    paper_says: supported
    paper: It judged by loss curves.

  batching:
    claim: Separate batches of real and generated images beat one shuffled batch.
    vary: translation.batching
    levels: [shuffled, separate]
    metrics: [stability, distance]
    paper_says: supported
    paper: It judged by loss curves.

  threshold:
    claim: Training each side while its loss is at least 0.8 beats balanced updates and a threshold of 0.7.
    vary: translation.threshold
    levels: [balanced, 0.7, 0.8]
    metrics: [stability, distance]
    paper_says: supported
    paper: It found that 0.8 beats both, and that 0.7 sticks in the generator's loop.

  cycle-loss:
    claim: The cycle loss keeps a frame's content through translation.
    vary: translation.cycle
    levels: [false, true]
    metrics: [retention, distance]
    paper_says: supported
    paper: It judged by eye.

  joint-training:
    claim: Training the regressor together with the GAN beats training it on the source for as long.
    arms:
      source-only-trained-on: {method: source-only}
      cyclic-gan: {method: cyclic-gan}
    metrics: [mse, pearson]
    paper_says: supported
    paper: Its test MSE fell from 0.23 to 0.091. It has no constant baseline.

  discriminator-sharing:
    claim: One discriminator for both directions beats one for each.
    vary: cyclic-gan.discriminators
    levels: [separate, shared]
    metrics: [stability, pearson]
    paper_says: expected
    paper: It expects this, and did not test it fully.

published:
  - {table: &steering_table "Paper 1, Table 2: simulator → comma.ai", kind: steering, method: source-only, metric: mse, value: 0.23}
  - {table: *steering_table, kind: steering, method: cyclic-gan, metric: mse, value: 0.091}
  - {table: *steering_table, kind: steering, method: source-only, metric: aare, value: 0.4352}
  - {table: *steering_table, kind: steering, method: cyclic-gan, metric: aare, value: 0.3143}
  - {table: *steering_table, kind: steering, method: source-only, metric: validation-mse, value: 0.15}
  - {table: *steering_table, kind: steering, method: cyclic-gan, metric: validation-mse, value: 0.082}
  - {table: *steering_table, kind: steering, method: source-only, metric: validation-aare, value: 0.4866}
  - {table: *steering_table, kind: steering, method: cyclic-gan, metric: validation-aare, value: 0.2733}
  # The paper does not state which prediction path its results use.
  - {table: *steering_table, kind: steering, method: cyclic-gan (via-source), metric: mse, value: 0.091}
  - {table: *steering_table, kind: steering, method: cyclic-gan (via-source), metric: aare, value: 0.3143}
  - {table: &digits "Paper 2, Table 1: MNIST → USPS", kind: classification, method: source-only, metric: accuracy, value: 0.2634}
  - {table: *digits, kind: classification, method: adda, metric: accuracy, value: 0.5978}
  - {table: *digits, kind: classification, method: coral, metric: accuracy, value: 0.5430}
  - {table: *digits, kind: classification, method: adda-coral, metric: accuracy, value: 0.9456}
  - {table: &seen "Paper 2, Table 1: 16 classes → noise 0.5", kind: classification, target: &noise "noise:0.5", method: source-only, metric: validation-accuracy, value: 0.2513}
  - {table: *seen, kind: classification, target: *noise, method: coral, metric: validation-accuracy, value: 0.7352}
  - {table: *seen, kind: classification, target: *noise, method: adda-coral, metric: validation-accuracy, value: 0.7769}
  - {table: &unseen "Paper 2, Table 2: the unseen test set", kind: classification, target: *noise, method: source-only, metric: accuracy, value: 0.0534}
  - {table: *unseen, kind: classification, target: *noise, method: coral, metric: accuracy, value: 0.3837}
  - {table: *unseen, kind: classification, target: *noise, method: adda-coral, metric: accuracy, value: 0.5296}
