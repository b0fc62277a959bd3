command: sweep run extensions --source udacity-lake --target udacity-ch2 --seeds 3 --set image_size=[12,24]
commit: d02b3ef
version: 0.2.0
hardware: 2 CPU cores
is_transcribed: true
tables:
  effects:
  - [change, effect]
  - ['a skip connection, a deeper generator, or autoencoder initialization', 'at most 0.04 in `distance`, each']
  - [a separate regressor for the target's style, '−0.02 [−0.27, +0.23] in correlation']
