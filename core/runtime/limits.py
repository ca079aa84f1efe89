"""The general limits. They are higher than real projects need, and docs/limits.md documents them."""

MAX_CLASSES = 1_000
MAX_BANDS = 2_000
MAX_CLASS_CODE = 2**31 - 1
MAX_TRAINING_VALUES = 500_000_000  # pixels x (bands + 5 for class, group and position): 4 GB
MAX_MODEL_BYTES = 2**30
