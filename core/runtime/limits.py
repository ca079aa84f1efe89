"""Stated limits, all above what real work needs. docs/limits.md gives them to users."""

MAX_CLASSES = 1_000
MAX_BANDS = 2_000
MAX_CLASS_CODE = 2**31 - 1
MAX_TRAINING_VALUES = 500_000_000  # pixels x (bands + 5 for class, group and place): 4 GB
MAX_MODEL_BYTES = 2**30
