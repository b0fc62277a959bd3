command: make accuracy ARGS="--data DIR"
commit: 8e7fdb0
version: 0.2.0
hardware: a CPU whose model was not recorded
is_transcribed: true
tables:
  digits:
  - [task, '`source-only`', recommended, oracle]
  - [MNIST → USPS, '95.9', '98.0', '98.0']
  - [USPS → MNIST, '89.9', '98.0', '98.0']
  - [MNIST → MNIST-M, '87.1', '94.9', '94.9']
  driving:
  - [task, '`source-only` ensemble', 'recommended: `follow-motion` ensemble', oracle]
  - ['udacity-lake → udacity-ch2, 922 test frames', '0.52', '0.64', '0.67']
  - [udacity-jungle → udacity-ch2, '0.28', '0.68', '0.68']
