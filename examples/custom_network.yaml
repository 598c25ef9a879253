extends: vectorbrain
profile: quick
variants:
  small:
    network: {class_path: custom_network.SmallNet, init_args: {width: 16}}
    learning_rate: 0.003
    head_rate_factor: 1
