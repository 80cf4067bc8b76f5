"""The commands that need the training extra. They import torch only when run."""
