# Names in the docs and notebooks of 0.1.0, 0.2.0 and 0.3.0. Add to this file; never remove or rename an entry.
attributes:
  sweep: [run, BadInput]
  analysis: [load]
  analysis.comparison: [combined, protocol]
  trainables.data.pair: [prepare]
  trainables.data.readers: [open_domain]
  trainables.data.settings: [DataSettings]
  trainables.export: [Model, Model.predict]
  trainables.losses: [entropy]
  trainables.method:
    [descend, log_range, replayable, setting, Method, Method.update, Method.predict, Method.problems, Method.starts_from,
     Method.score, Method.why_unsuited, Method.measure, Method.measure_briefly, Method.uses_labels]
  trainables.predictor: [FineTuning, FineTuningSettings, FineTuning.encode_both, FineTuning.supervised_loss]
  trainables.probe: [Probe, Probe.fit]
  trainables.tune:
    [MethodTrainable, SourceOnlyTrainable, CoralTrainable, AddaTrainable, AddaCoralTrainable, RegressorTrainable,
     TranslationTrainable, CyclicGanTrainable]

batch_methods: [view_target, whole_source, whole_target, frozen]

command_options:
  run:
    [source, target, data, budget, only, seeds, trials, max-seeds, replicate, set, labels, select-by, out, address,
     gpus-per-trial, no-images, dry-run, executor]
  list: [study]
  inspect: [source, target, out]
  prepare: [source, target, set]
  status: []
  report: [out, no-images]
  suggest: [count, random, out, task]
  score: [labels, task]
  labels: [out, task]
  export: [out, method, task, no-onnx, trust-code]
  predict: [out, probabilities, unknown, device, trust-code]
  translate: [out, task, trust-code]

dataset_options:
  [table=none, "table=labels.xlsx:train", images=photos, path=file, label=one-hot, label=folders, label=none, split=none,
   group=patient, group=none, "rows=domain:photo", rows=all, type=classes, type=numbers, blank=-1, class=NA, "rename=a:b",
   combinations=keep, unit=degrees, unit=radians, unit=25, positive=left, level=2, spelling=exact, spelling=loose,
   encoding=gbk, "range=0:4095", "bands=4:3:2", bands=1, alpha=white, alpha=black, masks=keep, masks=skip, names=current,
   names=previous, unlisted=keep, unlisted=skip, skip=old, unreadable=skip, unlabelled=skip]

data_settings:
  [image_size, max_images, whole_target, backbone, weights, pretrained, feature_precision, frozen, views, feature_map,
   crop_to_road, max_angle, centre_crop, mirror_images]

training_settings: [steps, batch_size, evaluations, augmentation, lr_decay, precision]

# By task type and method, as `sweep list METHOD` showed them.
method_settings:
  classification:
    source-only: [network, width, lr, head_lr_factor, momentum, weight_decay]
    coral: [network, width, lr, head_lr_factor, momentum, weight_decay, coral_weight, coral_schedule]
    adda-coral: [lr, discriminator_lr, discriminator_width, encoder_interval, anchor_weight, anchor_schedule]
    adda: [lr, discriminator_lr, discriminator_width, encoder_interval]
    adabn: []
    dann: [lr, statistics, domain_weight, discriminator_width]
    cdan: [lr, statistics, domain_weight, discriminator_width]
    mcc: [lr, statistics, confusion_weight, temperature]
    shot: [lr, statistics, pseudo_label_weight, refresh_interval]
    self-training: [lr, statistics, confidence, target_weight, weak_augmentation, extra_augmentation, balance]
    labelled-self-training: [lr, statistics, label_weight, confidence, target_weight, weak_augmentation, extra_augmentation,
      balance]
    linear-probe: [inverse_penalty]
    label-shift: [sharpening]
    graph: [centring, coral, shrinkage, penalty, neighbours, target_weight]
    aligned-graph: [centring, coral, shrinkage, penalty, neighbours, target_weight]
    anchored-mixture: [centring, anchor, concentration, neighbours, penalty]
    aligned-probe: [centring, coral, shrinkage, penalty]
    fine-tuning: [lr, head_lr]
    labelled-probe: [centring, coral, shrinkage, penalty, label_weight, neighbours]
  regression:
    source-only: [network, width, lr, head_lr_factor, momentum, weight_decay]
    coral: [lr, statistics, coral_weight]
    adda: [lr, discriminator_lr, discriminator_width, encoder_interval]
    adabn: []
    dann: [lr, statistics, domain_weight, discriminator_width]
    self-training: [lr, statistics, target_weight, extra_augmentation, teacher_rate]
    labelled-self-training: [lr, statistics, label_weight, target_weight, extra_augmentation, teacher_rate]
    linear-probe: [penalty]
    aligned-probe: [centring, coral, shrinkage, penalty]
    fine-tuning: [lr, head_lr]
    labelled-probe: [centring, coral, shrinkage, penalty, label_weight, neighbours]
  steering:
    source-only: [width, blocks, dropout, lr]
    translation: [width, normalisation, activation, objective, batching, threshold, loop_cap, cycle, cycle_weight, lr, discriminator_lr,
      skip_connections, middle_layers, autoencoder_init]
    cyclic-gan: [discriminators, lr, discriminator_lr, regressor_lr, cycle_weight, steering_weight, target_regressor]
    coral: [lr, statistics, coral_weight]
    adda: [lr, discriminator_lr, discriminator_width, encoder_interval]
    adabn: []
    dann: [lr, statistics, domain_weight, discriminator_width]
    self-training: [lr, statistics, target_weight, extra_augmentation, teacher_rate]
    labelled-self-training: [lr, statistics, label_weight, target_weight, extra_augmentation, teacher_rate]
    follow-motion: [lr, statistics, motion_weight, video_augmentation]
    labelled-follow-motion: [lr, statistics, label_weight, motion_weight, video_augmentation]

# By the class in search_spaces.schema that holds them.
study_keys:
  Study: [settings, search, description, borrow, tasks, define, scores, methods, on_features, hypotheses, cross, budget, trials,
    search_by, select_by, families, budgets, published, notes]
  TaskSpec: [source, target, also_test_on, budgets]
  Hypothesis: [claim, kind, targets, vary, levels, arms, comparisons, metrics, margins, paper_says, paper]
  Arm: [method, settings, extend_by]
  Comparison: [arm, baseline, paper_says]

listed_names: [bnm, class-ami, colour-noise, combined, comma-ai, consistency, distortions, entropy, extensions, high-pass,
  hypotheses, imagenet16, infomax, low-pass, methods, mirror, mnist, mnist-5k, motion, neighbours, optdigits, paper1, paper2,
  roads-dashcam, roads-game, rotation, salt-and-pepper, smoothness, snd, source-accuracy, source-fit, udacity-simulator, uniform-noise,
  usps]

columns:
  verdicts: [hypothesis, task, arm, baseline, metric, effect, ci_low, ci_high, p_value, seeds, diverged, verdict, paper_says,
    collapsed, arm_mean, baseline_mean, margin, level, seeds_needed, search_chose, exploratory, arm_steps, baseline_steps,
    arm_diverged, baseline_diverged, arm_collapsed, baseline_collapsed, averaged_over]
  methods: [task, method, metric, mean, ci_low, ci_high, seeds, selected_by, recommended, rank, test_low, test_high, gain,
    gain_low, gain_high, score, diverged, collapsed, steps, seconds]
  trials: [key, task, method, arms, stage, seed, status, steps, seconds, device, score, label, settings, error]
  searches: [task, method, seed, trial, key, settings, status, steps, rule, score, won]
  winners: [task, method, setting, paper, winner, lowest, highest, importance]
  selection: [task, method, metric, label_free_pick, label_free, labelled_pick, labelled, gap]
  scores: [task, score, metric, spearman, jobs]
  published: [table, method, metric, paper, task, ours, ci_low, ci_high]
  savings: [task, jobs, stopped, steps_trained, steps_saved_by_asha, steps_saved_by_sharing, seconds]
  domains: [task, method, domain, accuracy, ci_low, ci_high]
  curves: [key, task, method, stage, seed, step, measure, value]

environment_variables: [SWEEP_CACHE_GB, SWEEP_CHECKPOINT_SECONDS, SWEEP_CUDA_GRAPHS, SWEEP_GPU_DEVICE, SWEEP_SILENT_SECONDS,
  SWEEP_WAIT_SECONDS]
