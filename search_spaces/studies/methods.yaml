description: Every method that supports the task, to find the best model with few or no target labels

methods:
  [source-only, adabn, coral, adda, adda-coral, dann, cdan, mcc, shot, self-training, cyclic-gan, follow-motion]
on_features:
  [source-only, linear-probe, label-shift, aligned-probe, graph, aligned-graph, anchored-mixture, fine-tuning]

# A search per seed would roughly triple the run time.
trials: {quick: 0}

# The augmentation strength is searched for every method, including the baseline.
settings:
  augmentation: 1.0
  lr_decay: true
  evaluations: 4
  adabn.steps: 100
  adabn.augmentation: 0.0
  self-training.extra_augmentation: 0.25 # Low enough that `augmentation` determines the strong view.
  labelled-self-training.extra_augmentation: 0.25
search:
  augmentation: {low: 0.5, high: 1.5}
  adabn.augmentation: {low: 0.0, high: 0.5}

families:
  digits:
    settings:
      {network: convnet, source-only.lr: 0.02, coral.lr: 0.02, self-training.lr: 0.003, labelled-self-training.lr: 0.003}
    search:
      source-only.lr: &lr_range {low: 0.005, high: 0.1, log: true}
      coral.lr: *lr_range
      self-training.lr: {low: 0.001, high: 0.005, log: true}
  photos:
    settings: {views: 0, feature_map: true, coral_schedule: rising}
    search: {coral_schedule: [constant, rising, falling]}
  steering:
    settings: {crop_to_road: true, source-only.lr: 0.002, dropout: 0.0}
    search:
      source-only.lr: {low: 0.001, high: 0.01, log: true}

budgets:
  quick:
    digits:
      settings: {source-only.steps: 1000, coral.steps: 1000, self-training.steps: 2000, labelled-self-training.steps: 1200}
    photos:
      settings: {backbone: vit_small_patch14_dinov2.lvd142m, evaluations: 2}
    steering:
      settings:
        source-only.steps: 800
        coral.steps: 400
        adda.steps: 400
        dann.steps: 400
        self-training.steps: 800
        follow-motion.steps: 1200
        labelled-self-training.steps: 800
        labelled-follow-motion.steps: 1200
  full:
    photos:
      settings: {backbone: vit_base_patch14_dinov2.lvd142m}
