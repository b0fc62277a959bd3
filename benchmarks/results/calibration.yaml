command: python -m benchmarks.calibration
commit: 3caa4ae; the tables without a test sample in c9a8ef2 and 7f1c12a
version: 0.3.0
hardware: a CPU whose model was not recorded
is_transcribed: true
tables:
  false_verdicts:
  - [simulated variance, 30 images, 100 images, 500 images]
  - ['search, training and images', 0.1% (36.7%), 1.7% (20.8%), 4.2% (9.2%)]
  - [mostly the images, 0.2% (55.0%), 1.5% (56.5%), 2.9% (50.4%)]
  - [search and training only, 0.1% (4.3%), 2.1% (3.9%), 3.8% (3.8%)]
  other_designs:
  - [design, false verdicts]
  - ['one analysis at 6 seeds, the worst of the cases above', 4.3%]
  - ['10 equal arms against one baseline, on 500 images', 2.4% (40.8%)]
  power:
  - [test images, power]
  - ['100', 18%]
  - ['360', 50%]
  - ['900', 66%]
  - ['2,000', 74%]
  block_coverage:
  - [metric, 5 blocks, 8 blocks, 10 blocks]
  - [MSE, '95.9%, 96.0%', '95.8%, 95.9%', '96.2%, 96.3%']
  - [MAE, '97.3%, 97.5%', '98.0%, 98.2%', '98.0%, 98.3%']
  - [AARE, '96.7%, 98.2%', '96.6%, 98.1%', '97.5%, 98.2%']
  - [Pearson's r, '96.7%, 96.5%', '96.9%, 97.0%', '97.0%, 97.2%']
  - [accuracy, '93.1%, 96.4%', '94.8%, 96.5%', '97.1%, 98.2%']
  search_variance:
  - [search sd / training sd, 'one search per seed: false verdicts', coverage, 'one shared search: false verdicts', coverage]
  - ['0.5', 4.5%, 95.5%, 16.6%, 83.4%]
  - ['1', 4.6%, 95.4%, 37.8%, 62.2%]
  - ['2', 4.5%, 95.5%, 63.1%, 36.9%]
  seed_designs:
  - [design, false verdicts]
  - [6 seeds, 5.0%]
  - [3 seeds, 5.5%]
  - ['6 seeds, 4 comparisons', 4.9%]
  - ['6 seeds, up to 24', 4.6%]
  - ['6 seeds, of which 10% or 50% diverge', 1.7% or 3.2%]
  - ['6 seeds, up to 12, in a Holm family with one or two true effects', 4.1% or 4.7%]
  - ['a crossed setting with no main effect, and interactions of twice the training sd', 6.5%]
  divergence_coverage:
  - [divergence rate of one arm, 'coverage, with 6 seeds']
  - [5%, 59%]
