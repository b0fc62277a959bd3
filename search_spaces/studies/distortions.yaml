description: Paper 2's models, each adapted to one distortion of 16 ImageNet classes and tested on all

tasks:
  uniform-noise:
    source: imagenet16
    target: "imagenet16+uniform-noise:0.5"
    also_test_on: &distortions ["uniform-noise:0.5", salt-and-pepper, low-pass, high-pass, rotation]
  salt-and-pepper: {source: imagenet16, target: imagenet16+salt-and-pepper, also_test_on: *distortions}
  low-pass: {source: imagenet16, target: imagenet16+low-pass, also_test_on: *distortions}
  high-pass: {source: imagenet16, target: imagenet16+high-pass, also_test_on: *distortions}
  rotation: {source: imagenet16, target: imagenet16+rotation, also_test_on: *distortions}

trials: 0
search_by: infomax
borrow:
  hypotheses: [published]

hypotheses:
  coral-over-adda:
    claim: CORAL beats ADDA on the distortion that both were adapted to.
    arms: &adda_and_coral
      adda: {method: adda}
      coral: {method: coral}
    comparisons:
      - {arm: coral, baseline: adda, paper_says: {high-pass: refuted, default: supported}}
    paper: Its Figure 3 shows this by a large margin, except on high-pass.

  unseen-domains:
    claim: CORAL beats ADDA on the distortions that neither was adapted to.
    arms: *adda_and_coral
    metrics: [unseen-accuracy]
    paper_says: supported
    paper: It puts this down to CORAL changing the encoder less.

  combination:
    claim: ADDA with CORAL beats CORAL alone under heavy noise.
    targets: [uniform-noise]
    arms:
      coral: {method: coral}
      adda-coral: {method: adda-coral}
    paper_says: supported
    paper: These are its Tables 1 and 2.

# A frozen backbone's features discard the information that a distortion masks, so the backbone is trained.
settings: {frozen: false, centre_crop: true, coral_schedule: rising}
budgets:
  smoke:
    photos:
      settings: {image_size: 32, steps: 4, evaluations: 1, batch_size: 8}
  quick:
    photos:
      settings: {image_size: 64, steps: 150, evaluations: 2, source-only.lr: 0.003, coral.lr: 0.003}
  full:
    photos:
      settings: {backbone: resnet50.tv_in1k}

notes:
  - The noise is that of Geirhos et al., on grey images at 30% contrast, so the published figures are for another shift.
