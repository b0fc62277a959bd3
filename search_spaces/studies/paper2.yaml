description: '"Combining ADDA with Deep CORAL", as written'

tasks:
  digits: {source: mnist, target: usps}
  noise: {source: imagenet16, target: "imagenet16+uniform-noise:0.5"}
budget: full
trials: 0
search_by: infomax
borrow:
  hypotheses: [adaptation, coral-schedule, anchor-schedule, encoder-interval, published]

families:
  photos:
    settings:
      backbone: resnet50.tv_in1k
      frozen: false
      centre_crop: true
      source-only.lr: 1.0e-4
      coral.lr: 1.0e-4
      coral_schedule: rising

notes:
  - Its published figures, LeNet, the direction MNIST → USPS and the optimiser for CORAL come from a public
    repository with the same data sets (Joselyn19/Image-Classification). They are single runs, and its code has no
    CORAL term in the adversarial phase, which the paper and our adda-coral have.
  - CORAL's weight falls from 1 on digits, and rises to 1 on the 16 classes.
  - We train every method for 5,000 steps. LeNet learns at 0.005, since it starts from scratch.
  - Tiny-16-Class-ImageNet is not published. Ours has the same sizes, and may have other images.
  - The backbone's pretraining has seen the 16 classes.
  - The noise is that of Geirhos et al., on grey images at 30% contrast. That repository keeps colour and contrast,
    and adds its noise after normalising; imagenet16+colour-noise is the nearest to it.
  - It adapts to its validation set and scores the same images. Our validation accuracy is on a fifth of that set,
    which adaptation does not see.
