command: make bench ARGS="--replicates 0 1"
commit: f5f4bbe, d1d78e3, 76580cc and ee5d88b
version: 0.2.0
hardware: 2 cores of a virtual AMD EPYC (AVX2, no bfloat16 instructions), with torch 2.14 and Ray 2.61
is_transcribed: true
tables:
  durations:
  - [quantity, measured]
  - ['the main job, replicates 0 and 1', '23 and 24 minutes; 1.18 times as long as 0.1.0, with up to twice the seeds and one search per seed']
  - ['the main job''s memory, over all processes, sampled every 30 s', 3.1 GB]
  - ['evaluation, as a fraction of the workers'' time', 8.8%]
  - ['core utilization, on 2 cores', 93%]
  - ['core utilization, on 32 simulated cores, with a critical path of 54 s', 93%]
  - ['start-up, until the first evaluation', about 20 s]
  - ['the sweep of `adaptation`, and of `discriminator-sharing`', 156 s and 117 s]
  - ['`run methods` on 1,500 photos', 233 s]
  - ['`--help`; `list` and `status`', 0.3 s; 0.7 s]
  - ['the GAN''s step at 80×160, as a fraction of the CPU''s matrix-multiplication throughput', '68% in phase 2, 80% in phase 3']
  savings:
  - [optimization, fraction of the time saved against the stock script]
  - ['one Tuner, without barriers between searches', 37 to 38%]
  - [reused actors, 25 to 30%]
  - [earlier phases trained once, 17 to 19%]
  - [faster steps, 15 to 18%]
