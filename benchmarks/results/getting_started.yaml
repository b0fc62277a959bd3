command: python -m sweep run methods --source mnist-5k --target optdigits --only adabn,mcc --seeds 3 --out digits
commit: 2a4f470
version: 0.3.0
hardware: 2 CPU cores (AMD EPYC)
values: {minutes: 2}
tables:
  verdicts:
  - [hypothesis, task, arm, baseline, metric, effect, p, seeds, steps, diverged, verdict, seeds needed, paper says]
  - [adabn, mnist-5k-to-optdigits, adabn, source-only, accuracy (%), '+10.6 [−32.4, +53.7]', '0.27', '3', '1,100', '0', inconclusive, about 10, '']
  - [mcc, mnist-5k-to-optdigits, mcc, source-only, accuracy (%), '+25.7 [−14.5, +65.9]', '0.058', '3', '1,400', '0', inconclusive, about 4, '']
  methods:
  - [task, method, metric, mean, steps, over test images, gain, baseline steps, verdict, seeds, diverged, label-free score, seconds, selected by, recommended]
  - [mnist-5k-to-optdigits, constant, accuracy (%), '10.6 [8.6, 12.8]', '0', '[8.6, 12.8]', '−66.7 [−80.1, −53.2]', '1,000', '', '0', '0', –, '0', none, '']
  - [mnist-5k-to-optdigits, source-only, accuracy (%), '77.2 [70.4, 84.0]', '1,000', '[74.4, 79.9]', –, '', '', '3', '0', '0.7667', '14.2', none, '']
  - [mnist-5k-to-optdigits, 'source-only, 1,100 steps', accuracy (%), '74.4 [48.9, 99.8]', '1,100', '[71.4, 77.2]', –, '', '', '3', '0', –, '12.5', none, '']
  - [mnist-5k-to-optdigits, 'source-only, 1,400 steps', accuracy (%), '71.0 [44.4, 97.7]', '1,400', '[68.0, 74.0]', –, '', '', '3', '0', –, '17.4', none, '']
  - [mnist-5k-to-optdigits, adabn, accuracy (%), '85.0 [79.0, 90.9]', '1,100', '[82.5, 87.3]', '+10.6 [−32.4, +53.7]', '1,100', inconclusive, '3', '0', '0.8754', '15.1', none, '']
  - [mnist-5k-to-optdigits, mcc, accuracy (%), '96.7 [94.7, 98.5]', '1,400', '[95.4, 97.8]', '+25.7 [−14.5, +65.9]', '1,400', inconclusive, '3', '0', '0.9684', '24', none, '']
  - [mnist-5k-to-optdigits, mcc (ensemble), accuracy (%), '**97.8 [96.6, 98.6]**', '4,200', '[96.6, 98.6]', '+26.7 [−27.9, +81.4]', '1,400', '', '3', '0', –, '72.1', consensus, 'yes']
  - [mnist-5k-to-optdigits, constant, source-accuracy (%), '7.5 [5.9, 9.3]', '0', '[5.9, 9.3]', '−91.3 [−93.8, −88.7]', '1,000', '', '0', '0', –, '0', none, '']
  - [mnist-5k-to-optdigits, source-only, source-accuracy (%), '98.8 [97.9, 99.5]', '1,000', '[98.0, 99.4]', –, '', '', '3', '0', '0.7667', '14.2', none, '']
  - [mnist-5k-to-optdigits, 'source-only, 1,100 steps', source-accuracy (%), '98.6 [97.6, 99.3]', '1,100', '[97.7, 99.2]', –, '', '', '3', '0', –, '12.5', none, '']
  - [mnist-5k-to-optdigits, 'source-only, 1,400 steps', source-accuracy (%), '98.8 [97.8, 99.6]', '1,400', '[98.0, 99.4]', –, '', '', '3', '0', –, '17.4', none, '']
  - [mnist-5k-to-optdigits, adabn, source-accuracy (%), '98.8 [97.9, 99.5]', '1,100', '[98.0, 99.4]', '+0.2 [−0.9, +1.4]', '1,100', '', '3', '0', '0.8754', '15.1', none, '']
  - [mnist-5k-to-optdigits, mcc, source-accuracy (%), '98.7 [97.5, 99.6]', '1,400', '[97.7, 99.3]', '−0.2 [−2.5, +2.2]', '1,400', '', '3', '0', '0.9684', '24', none, '']
  - [mnist-5k-to-optdigits, mcc (ensemble), source-accuracy (%), '**99.3 [98.6, 99.7]**', '4,200', '[98.6, 99.7]', '+0.5 [−0.9, +1.9]', '1,400', '', '3', '0', –, '72.1', consensus, 'yes']
  scores:
  - [task, score, metric, spearman, jobs]
  - [mnist-5k-to-optdigits, combined, accuracy, '0.888', '15']
  - [mnist-5k-to-optdigits, infomax, accuracy, '0.902', '15']
  - [mnist-5k-to-optdigits, bnm, accuracy, '0.911', '15']
  - [mnist-5k-to-optdigits, class-ami, accuracy, '0.922', '15']
  - [mnist-5k-to-optdigits, consistency, accuracy, '0.913', '15']
  - [mnist-5k-to-optdigits, entropy, accuracy, '0.809', '15']
  - [mnist-5k-to-optdigits, snd, accuracy, −0.0877, '15']
  - [mnist-5k-to-optdigits, source-accuracy, accuracy, −0.0865, '15']
  - [mnist-5k-to-optdigits, neighbours, accuracy, '0.927', '15']
