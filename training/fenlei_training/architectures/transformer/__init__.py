"""Transformer: a pretrained encoder, fine-tuned under a linear layer on its mean state."""
