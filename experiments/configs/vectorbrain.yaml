# VectorBrain: YOLO crops a specimen, and a multi-task EfficientNet names its species, sex and abdomen status.
name: vectorbrain
media: photos
network: vectorbrain
backbone: efficientnet_b1.ra4_e3600_r240_in1k

# Each class lists its other spellings. Case, spaces, dots, hyphens and underscores never matter.
# Classes that are not listed are kept as the table spells them.
tasks:
  species:
    classes:
      Anopheles funestus: [An. funestus, A. funestus, funestus, Anopheles funestus s.l., An. funestus s.l.]
      Anopheles gambiae: [An. gambiae, A. gambiae, gambiae, Anopheles gambiae s.l., An. gambiae s.l.]
      Anopheles other: [An. other, other Anopheles, Anopheles others]
      Culex: [Cx., Culex sp., Culex spp.]
      Aedes: [Ae., Aedes sp., Aedes spp.]
      Mansonia: [Ma., Mansonia sp., Mansonia spp.]
      Non-Mosquito: [not mosquito, not a mosquito, non-mosquitoes]
  sex:
    classes:
      Female: [F, fem, females, ♀]
      Male: [M, males, ♂]
    not_applicable:
      species: [Non-Mosquito]
  abdomen:
    classes:
      Unfed: [UF, U, not fed, non-fed, not blood fed, non-blood-fed]
      Fully Fed: [FF, BF, fed, full fed, blood fed, freshly fed, engorged]
      Gravid: [G, GR]
    not_applicable:
      species: [Non-Mosquito]
      sex: [Male]

variants:
  full:
    description: Crops, fused EfficientNet-B1, a branch per task
    origin: paper
    published: accuracy 94.44 % on species, 97.66 % on sex, 82.20 % on abdomen
  foundation: {description: "Crops, a pretrained DINOv2 encoder, a head per task", network: foundation}
  distilled: {description: "The network of full, taught by foundation, for phones", teacher: foundation}
  no_crop: {description: Whole photos, origin: paper, published: over 5 points lower on species, crop: false}
  no_fusion: {description: The late feature map only, fusion: false}
  single_task: {description: The first task alone, max_tasks: 1}
  no_weighted_sampling: {description: Every photo equally often, sampling: uniform}
  no_augmentation: {description: The crops as they are, augmentation: null}
  pretrained_domain:
    description: Starts from a model of another mosquito set (first_set)
    origin: paper
    published: 2 points higher on species than from ImageNet
    warm_start: true
  resnet18: {description: ResNet-18 backbone, origin: paper, backbone: resnet18.a1_in1k}
  densenet121: {description: DenseNet-121 backbone, origin: paper, backbone: densenet121.ra_in1k}
  mobilenetv2: {description: MobileNetV2 backbone, origin: paper, backbone: mobilenetv2_100.ra_in1k}
  efficientnet_b4: {description: EfficientNet-B4 backbone, origin: paper, backbone: efficientnet_b4.ra2_in1k}
  vit_large: {description: ViT-L/16 backbone, origin: paper, backbone: vit_large_patch16_224.augreg_in21k_ft_in1k}
  yolo_one_step:
    description: YOLO finds the insect and names the species
    origin: paper
    published: 8.5 points lower on species
    network: yolo
  image_split: {description: "What a split by photo, not by specimen, would claim", group_by: image, site_folds: 0}
  shuffled_labels: {description: "Trained on other specimens' labels, so it should be at chance", shuffle_labels: true, site_folds: 0}

profile: best
profiles:
  paper:
    summary: The published protocol.
    skip: [foundation, distilled]
    head_convolution: true
    normalisation: imagenet
    learning_rate: 0.005
    schedule: constant
    max_epochs: 100
    monitor: val_accuracy
    patience: 10
    augmentation: {flip: true, rotate: 90, zoom: 0.1, colour: 0.2}
    calibrate: false
    cutoff: 0.8
    detector: {model: yolov5s, image_size: 640, close_ups: false, epochs: 100, tiles: 2048}
    compare_detectors: [yolov5n, yolov5s, yolov5m, yolov5l, faster_rcnn]
    variants:
      foundation: &foundation
        backbone: vit_small_patch14_dinov2.lvd142m
        image_size: 224
        frozen_depth: 0.5
        kept_patches: 0.5
        patch_dropout: 0.5
        parts: 24
        refit_heads: true
        cached_views: 10
        head_width: 0
        dropout: 0.2
        learning_rate: 0.00003
        head_rate_factor: 3
        schedule: cosine
        monitor: null
        gradient_limit: 1
        weight_decay: 0.05
        label_smoothing: 0.1
        batch_size: 16
        max_epochs: 12
        rebalance: 0.5
        balance_sites: true
        augmentation: {flip: true, rotate: 180, zoom: 0.35, colour: 0.4, tint: 0.15, degrade: 0.3}

  best: &fine_tuning
    summary: Fine-tunes half of the foundation encoder, and all but the first stage of the paper's network.
    train: [foundation]
    skip: [efficientnet_b4, vit_large]
    # The same B1, with weights that transfer better, and that stay stable where the others can collapse.
    backbone: tf_efficientnet_b1.ns_jft_in1k
    keep_statistics: [tf_efficientnet_b1.ns_jft_in1k]
    image_size: 320
    frozen_depth: 0.2
    learning_rate: 0.0003
    head_rate_factor: 10
    gradient_limit: 1
    weight_decay: 0.05
    label_smoothing: 0.1
    batch_size: 16
    max_epochs: 25
    rebalance: 0.5
    augmentation: {flip: true, rotate: 180, zoom: 0.15, colour: 0.2, tint: 0.1}
    detector: {image_size: 128, epochs: 40}
    variants:
      foundation: *foundation
      distilled: {image_size: 240, balance_sites: true}
      vit_large: &vit_large {learning_rate: 0.00003, head_rate_factor: 100, image_size: 224}

  short:
    <<: *fine_tuning
    summary: As best, but for fewer epochs.
    image_size: 240
    max_epochs: 12
    detector: {image_size: 128, epochs: 20}
    variants:
      foundation: {<<: *foundation, cached_views: 4, max_epochs: 5}
      vit_large: *vit_large

  quick:
    summary: Backbones are frozen, and only the layers on top of them learn.
    train: [foundation]
    skip: [efficientnet_b4, vit_large, densenet121, yolo_one_step]
    frozen_depth: 1
    cached_views: 5
    head_width: 128 # On frozen maps, twice the width takes twice as long and gains little.
    learning_rate: 0.0001
    head_rate_factor: 50
    keep_statistics: true
    weight_decay: 0.05
    label_smoothing: 0.1
    max_epochs: 15
    validation_share: 0.1
    rebalance: 0.5
    augmentation: {flip: true, rotate: 20, zoom: 0.1, colour: 0.1, tint: 0.05}
    detector: {image_size: 128, epochs: 7}
    variants:
      foundation:
        <<: *foundation
        frozen_depth: 1
        kept_patches: 1
        refit_heads: false
        cached_views: 1
        learning_rate: 0.00001
        batch_size: 64
        max_epochs: 3
        augmentation: {flip: true, rotate: 180, zoom: 0.25, colour: 0.25, tint: 0.08, degrade: 0.15}
      # Only full, foundation and distilled are also fitted without each site.
      no_crop: &brief {site_folds: 0}
      no_fusion: *brief
      single_task: *brief
      no_weighted_sampling: *brief
      no_augmentation: *brief
      resnet18: *brief
      mobilenetv2: *brief

search:
  space:
    learning_rate: {low: 0.00003, high: 0.001, log: true}
    weight_decay: {low: 0.001, high: 0.2, log: true}
    dropout: {low: 0.0, high: 0.5}
    rebalance: {low: 0.0, high: 1.0}
    tasks.sex.weight: {low: 0.25, high: 2.0, log: true}
