command: sweep run hypotheses --source mnist --target usps
commit: c2a44c3
version: 0.3.0
hardware: 2 CPU cores
is_transcribed: true
tables:
  methods:
  - [method, published, 400 steps, 800 steps]
  - ['`source-only`', 26.3%, '69.3% [66.6, 71.9]', '74.3% [71.2, 77.4]']
  - ['`coral`', 54.3%, '72.7% [70.4, 75.0]', '77.0% [74.1, 79.8]']
  - ['`adda`', 59.8%, '', '78.2% [75.5, 80.9]']
  - ['`adda-coral`', 94.6%, '', '79.4% [76.1, 82.6]']
  verdicts:
  - [hypothesis, comparison, paper says, effect (points), verdict]
  - ['`adaptation`', coral against source-only, supported, '+3.4 [+1.7, +5.0]', supported]
  - ['`adaptation`', adda against source-only, supported, '+4.5 [+1.8, +7.2]', supported]
  - ['`adaptation`', adda-coral against coral, supported, '+2.9 [+0.5, +5.3]', supported]
  - ['`adaptation`', adda-coral against adda, supported, '+1.9 [+0.1, +3.6]', supported]
  - ['`coral-schedule`', falling against constant, uses falling, '−2.5 [−4.4, −0.6]', refuted]
  - ['`coral-schedule`', falling against rising, uses falling, '−2.3 [−4.3, −0.2]', refuted]
  - ['`anchor-schedule`', falling against off, supported, '−1.2 [−1.8, −0.6]', refuted]
  - ['`anchor-schedule`', falling against constant, uses falling, '+0.9 [+0.0, +1.8]', supported]
  - ['`anchor-schedule`', falling against coral trained on, at least as good, '+2.9 [+0.5, +5.3]', supported]
  - ['`encoder-interval`', every 4th step against every step, uses every 4th, '−1.9 [−3.4, −0.4]', refuted]
