# YOLO masks a cage's frames, and CLIP, fine-tuned with a supervised contrastive loss, tells infected from control.
name: dengue
media: videos
network: clip
backbone: resnet18.a1_in1k # of image_only
batch_size: 8
weight_decay: 0

# Each class lists its other spellings. Case, spaces, dots, hyphens and underscores never matter.
# Classes that are not listed are kept as the table spells them.
tasks:
  label:
    classes:
      control: [ctrl, uninfected, non-infected, not infected, healthy, mock, negative, neg]
      infected: [dengue, dengue-infected, DENV, DENV-infected, positive, pos]

clip:
  prompts:
    control:
      train: [Healthy mosquitoes remaining in the central area of the cage]
      inference: a non-infected mosquito
    infected:
      train: [DENV2-infected mosquitoes exploring cage corners]
      inference: a DENV2-infected mosquito

variants:
  full: {description: "YOLO masks, both CLIP towers fine-tuned", origin: paper, published: 98.54 % of frames}
  frozen:
    description: CLIP as it comes (zero-shot)
    origin: paper
    published: 50.0 % of frames
    zero_shot: true
    frozen_depth: 1
  projection_only: {description: Only the two projections learn, origin: paper, frozen_depth: 1}
  frozen_text: {description: The text tower is frozen, origin: paper, clip.freeze_text: true}
  lstm: {description: An LSTM over the frames' embeddings, origin: paper, published: 43.59 % of frames, network: clip_lstm}
  motion: {description: Frame differences in place of YOLO, origin: paper, published: 97.19 % of frames, view.mask: motion}
  no_mask: {description: The frames as recorded, view.mask: none}
  vision_only:
    description: CLIP's image tower with a linear head
    origin: paper
    published: 99.01 % of frames
    network: clip_vision
  image_only:
    description: An ImageNet network with a linear head
    origin: paper
    published: 97.60 % of frames
    network: vectorbrain
    fusion: false
    head_width: 0
  plain_clip_loss: {description: Diagonal targets in place of the same-class mask, clip.targets: diagonal}
  trails: {description: CLIP on pictures of the last seconds of movement, view.mask: trails}
  kinematics:
    description: Movement statistics into a linear classifier
    network: kinematics
    view.mask: kinematics
    augmentation: null
    learning_rate: 0.1
    head_rate_factor: 1
    weight_decay: 0.1
    label_smoothing: 0.1
    batch_size: 64
    sampling: weighted
    schedule: cosine
    monitor: null
  combined:
    description: Trails through frozen CLIP, and the statistics, into one linear classifier
    network: combined
    view.mask: combined
    view.frames: 8
    augmentation: null
    learning_rate: 0.03
    head_rate_factor: 1
    weight_decay: 0.1
    label_smoothing: 0.1
    batch_size: 64
    sampling: weighted
    schedule: cosine
    monitor: null
  video_split: {description: "What the published split by video, not by cohort, would claim", group_by: video, site_folds: 0}
  shuffled_labels: {description: "Trained on other videos' labels, so it should be at chance", shuffle_labels: true, site_folds: 0}

profile: best
profiles:
  paper:
    summary: The published protocol, but split by cohort where the data names cohorts.
    learning_rate: 0.00001
    schedule: constant
    max_epochs: 30
    monitor: train_loss
    patience: 5
    sampling: uniform
    clip: {normalise: false, train_inference_prompts: false}
    calibrate: false
    cutoff: 0
    detector: {model: yolo11n, epochs: 80}
    variants:
      lstm: {batch_size: 4, accumulate: 2, head_rate_factor: 10}
      kinematics: {max_epochs: 60}
      combined: {max_epochs: 15}

  best:
    summary: Fine-tunes on balanced batches, trains the inference prompts too, and stops on the validation loss.
    # Of variants that tie on validation data, the first is taken.
    train: [combined, kinematics, trails, full]
    learning_rate: 0.00001
    head_rate_factor: 30
    batch_size: 16
    max_epochs: 10
    monitor: val_loss
    patience: 3
    sampling: balanced
    augmentation: {flip: true}
    variants:
      trails: {frozen_depth: 0.92, learning_rate: 0.0001, batch_size: 32}
      projection_only: {learning_rate: 0.0003}
      lstm: {batch_size: 4, accumulate: 2}
      image_only: {learning_rate: 0.0003}
      kinematics: {max_epochs: 60}
      combined: {max_epochs: 15}

  quick:
    summary: 16 frames a video. Only the last layer of each CLIP tower learns; under the LSTM and in image_only, none.
    skip: [video_split]
    view: {frames: 16}
    frozen_depth: 0.92
    learning_rate: 0.0001
    head_rate_factor: 10
    batch_size: 32
    max_epochs: 6
    sampling: balanced
    detector: {epochs: 30}
    variants:
      projection_only: {learning_rate: 0.001, max_epochs: 12}
      lstm: {frozen_depth: 1, learning_rate: 0.001, head_rate_factor: 1, batch_size: 8, max_epochs: 12}
      image_only: {frozen_depth: 1, learning_rate: 0.001, max_epochs: 12}
      kinematics: {max_epochs: 60}
      combined: {max_epochs: 15}

search:
  space:
    learning_rate: {low: 0.000003, high: 0.0003, log: true}
    weight_decay: {low: 0.0001, high: 0.1, log: true}
    frozen_depth: {choices: [0.5, 0.75, 0.92]}
    clip.train_inference_prompts: {choices: [true, false]}
