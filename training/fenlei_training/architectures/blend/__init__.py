"""Blend: a small convolutional network and linear classifiers, whose logits are added."""
