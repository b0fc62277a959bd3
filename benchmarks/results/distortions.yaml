command: sweep run distortions --data DIR --seeds 3 --set batch_size=16 --set steps=120 --set evaluations=1
commit: 9b24ea5
version: 0.2.0
hardware: 2 CPU cores
is_transcribed: true
values: {constant_accuracy: 19.2%, combination_effect: '+0.9 [−0.7, +2.5]'}
tables:
  accuracy:
  - [model, clean, 'uniform-noise:0.5', 'salt-and-pepper:0.2', 'low-pass:7', 'high-pass:0.7', 'rotation:90']
  - [source-only, '49.2', '10.5', '10.2', '14.7', '12.8', '22.4']
  - [adda → uniform-noise, '14.3', '16.3', '14.2', '14.5', '15.4', '15.9']
  - [coral → uniform-noise, '49.4', '13.8', '14.0', '18.9', '18.0', '23.9']
  - [adda-coral → uniform-noise, '14.2', '15.5', '15.2', '16.0', '18.0', '15.2']
  - [adda → salt-and-pepper, '12.7', '14.2', '17.0', '14.9', '10.2', '15.5']
  - [coral → salt-and-pepper, '54.1', '14.3', '14.9', '15.4', '15.4', '25.4']
  - [adda → low-pass, '19.5', '9.8', '10.5', '24.7', '8.9', '14.7']
  - [coral → low-pass, '54.6', '13.2', '14.0', '19.4', '11.5', '23.5']
  - [adda → high-pass, '11.0', '11.6', '11.1', '10.9', '16.7', '10.0']
  - [coral → high-pass, '57.0', '9.9', '8.3', '16.6', '11.5', '26.7']
  - [adda → rotation, '25.7', '8.5', '9.9', '16.2', '8.9', '24.6']
  - [coral → rotation, '54.1', '15.3', '14.4', '14.6', '12.8', '23.3']
  effects:
  - [adapted to, '`coral-over-adda` (points)', the paper favors, '`unseen-domains` (points)', the paper favors]
  - [uniform noise, '−1.7 [−6.5, +3.1]', coral, '+2.2 [−5.9, +10.3]', coral]
  - [salt and pepper, '−3.2 [−4.6, −1.9]', coral, '+5.0 [−2.0, +12.1]', coral]
  - [low-pass, '−6.2 [−14.3, +1.8]', coral, '+2.2 [−4.5, +8.9]', coral]
  - [high-pass, '−1.3 [−6.8, +4.2]', adda, '+5.5 [−15.2, +26.2]', coral]
  - [rotation, '+1.0 [−2.3, +4.4]', coral, '+1.3 [−2.1, +4.7]', coral]
