command: make accuracy ARGS="--data DIR office31 pacs aerial head-pose"
commit: 536c115
version: 0.2.0
hardware: a CPU whose model was not recorded
is_transcribed: true
tables:
  accuracy:
  - [data set, target, tasks, logistic regression, '`source-only`', recommended, held-out thresholds, oracle]
  - [Office-31, original, '6', '86.8', '87.7', '92.8', '92.8', '93.5']
  - [Office-31, skewed, '6', '85.1', '87.0', '90.9', '90.9', '90.3']
  - [PACS, original, '6', '79.5', '80.2', '92.5', '86.9', '93.4']
  - [PACS, skewed, '6', '78.8', '80.4', '87.1', '89.0', '88.1']
  - [aerial, original, '2', '44.6', '47.9', '51.1', '51.4', '56.8']
  - [aerial, skewed, '2', '43.5', '46.6', '44.3', '48.6', '58.8']
  - [all of the above, '', '28', '77.1', '78.6', '84.7', '84.2', '86.5']
  - [PACS, extremely imbalanced, '6', '75.7', '76.3', '75.7', '76.7', '80.4']
  - ['head poses, correlation × 100', original, '2', '', '96.9', '96.9', '96.9', '96.9']
  worst_cases:
  - [case, measured]
  - [tasks on which the recommended model is more than 1 point below logistic regression, '3 of 28, all skewed: by 3 of 50, 2 of 39 and 2 of 48 test images']
  - ['largest gain of the oracle: skewed aerial photos, far → near', 54% against 27%]
  - [with `feature_precision=bfloat16`, 'the same mean over the 28 tasks, but single rows move by up to 8 points; the oracle has 87.8%']
  - [test images per task, 31 to 564; 7 to 26 on extremely imbalanced targets]
