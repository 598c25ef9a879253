"""Trains detectors. Only `worker` and the modules it imports touch ultralytics, in a process of their own."""
