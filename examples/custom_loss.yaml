extends: vectorbrain
profile: quick
callbacks: [{class_path: custom_loss.LogRate}]
variants:
  focal: {loss: {class_path: custom_loss.FocalLoss, init_args: {gamma: 2}}}
