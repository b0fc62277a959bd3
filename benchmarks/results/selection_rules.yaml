command: python -m benchmarks.rule_pool DATA pools udacity && python -m benchmarks.rules pools
commit: 3a06a73 and 8e7fdb0
version: 0.2.0
hardware: a CPU whose model was not recorded
is_transcribed: true
tables:
  regret:
  - [task, best correlation in the pool, regret of `motion`, regret of `combined`]
  - [udacity-lake → ch2, '0.657', '0.000', '0.047']
  - [udacity-jungle → ch2, '0.695', '0.001', '0.078']
  - [udacity-ch2 → lake, '0.655', '0.003', '0.411']
  - [udacity-lake → jungle, '0.611', '0.008', '0.017']
  - [mean, '', '0.003', '0.138']
  details:
  - [quantity, measured]
  - ['correlation of the optical flow with the true angle, over all frames', '0.97 on udacity-ch2, 0.90 on udacity-lake, 0.83 on udacity-jungle']
  - ['ASHA, replayed on these pools', 'saves 20% of the steps, and costs 0.006 of correlation']
