"""A model folder as ONNX, as LiteRT, or as the files of the VectorCam app, each checked against the model."""
