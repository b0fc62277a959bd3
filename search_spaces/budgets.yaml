# Presets for image sizes, steps, trials and seeds. A setting that is not listed keeps the method's default.

smoke:
  seeds: 3
  trials: 3
  parallel_trials: 2
  families:
    digits:
      settings: {image_size: 16, max_images: 256, steps: 40, evaluations: 4, width: 0.5, discriminator_width: 32}
    photos:
      settings:
        {backbone: resnet18.a1_in1k, image_size: 64, max_images: 256, views: 1, steps: 40, evaluations: 4, discriminator_width: 32}
    steering:
      settings: {image_size: [8, 16], max_images: 128, steps: 12, evaluations: 4, batch_size: 8, width: 0.2}

# There is one search per seed, so each has few trials, over ranges in which small models converge.
quick:
  seeds: 6
  max_seeds: 12
  trials: 3
  parallel_trials: 1
  families:
    digits:
      settings: {image_size: 28, max_images: 10000, steps: 400, evaluations: 4, discriminator_width: 256}
      search: &classifier_search
        source-only.lr: &lr_range {low: 0.003, high: 0.015, log: true}
        coral.lr: *lr_range
        coral.coral_weight: &weight_range {low: 0.03, high: 1.0, log: true}
        adda.lr: &adversarial_lr_range {low: 1.0e-4, high: 5.0e-4, log: true}
        adda.discriminator_lr: *adversarial_lr_range
        adda-coral.lr: *adversarial_lr_range
        adda-coral.discriminator_lr: *adversarial_lr_range
        adda-coral.anchor_weight: *weight_range
    photos:
      settings:
        {backbone: resnet18.a1_in1k, image_size: 224, max_images: 4000, steps: 400, evaluations: 4, discriminator_width: 256}
      search: *classifier_search
    steering:
      settings:
        image_size: [20, 40]
        max_images: 10000
        batch_size: 16
        evaluations: 4
        width: 0.34
        source-only.steps: 800
        translation.steps: 160
        cyclic-gan.steps: 120
        # Without these, no small model beats the constant baseline on recorded frames.
        # At this strength, augmentation is mostly horizontal flips.
        crop_to_road: true
        augmentation: 0.1
        source-only.dropout: 0.7
        source-only.lr_decay: true
        cyclic-gan.lr_decay: true
        # Three trials are too few to also search the design choices, so they are fixed to the paper's.
        source-only.blocks: 3
        translation.normalisation: standardised
        translation.activation: leaky
        translation.objective: flipped
        translation.batching: separate
        translation.threshold: 0.8
        translation.cycle: true
        cyclic-gan.discriminators: separate
      search:
        source-only.lr: {low: 0.003, high: 0.01, log: true}
        translation.lr: {low: 0.004, high: 0.01, log: true}
        translation.discriminator_lr: {low: 5.0e-4, high: 1.5e-3, log: true}
        translation.cycle_weight: &cycle_weight_range {low: 5, high: 15, log: true}
        cyclic-gan.lr: {low: 3.0e-4, high: 1.5e-3, log: true}
        cyclic-gan.discriminator_lr: {low: 2.0e-4, high: 8.0e-4, log: true}
        cyclic-gan.regressor_lr: {low: 5.0e-4, high: 0.003, log: true}
        cyclic-gan.cycle_weight: *cycle_weight_range
        cyclic-gan.steering_weight: {low: 1, high: 30, log: true}

full:
  seeds: 10
  trials: 40
  parallel_trials: 8
  families:
    digits:
      settings: {image_size: 28}
    photos:
      settings: {backbone: resnet50.a1_in1k, image_size: 224, source-only.lr: 1.0e-4, coral.lr: 1.0e-4}
      search:
        source-only.lr: {low: 1.0e-4, high: 1.0e-2, log: true}
        coral.lr: {low: 1.0e-4, high: 1.0e-2, log: true}
    steering:
      settings: {image_size: [80, 160]}
