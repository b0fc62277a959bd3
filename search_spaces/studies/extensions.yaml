description: The four extensions that paper 1 proposes but does not test

tasks:
  roads:
    source: roads-game
    target: roads-dashcam
    # Rendered roads need a lower resolution than recorded ones.
    budgets: {quick: {settings: {image_size: [12, 24]}}}

hypotheses:
  skip-connections:
    claim: A skip connection from the generator's second block to its fourth gives better translations.
    vary: translation.skip_connections
    levels: [false, true]
    metrics: [distance, retention]
    paper_says: untested

  deeper-generator:
    claim: Two more layers in the middle of the generator give better translations.
    vary: translation.middle_layers
    levels: [0, 2]
    metrics: [distance, retention]
    paper_says: untested

  autoencoder-init:
    claim: Generators that start as one domain's encoder and the other's decoder translate better in as many steps.
    vary: translation.autoencoder_init
    levels: [false, true]
    metrics: [distance, retention]
    paper_says: untested

  target-regressor:
    claim: A regressor for the target's style alone steers better than one for both styles.
    vary: cyclic-gan.target_regressor
    levels: [false, true]
    metrics: [pearson]
    paper_says: untested

notes:
  - None of these four settings is searched, so the shared settings are tuned for the paper's design, and favour it.
