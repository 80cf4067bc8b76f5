"""The docs' examples train models, so they share the fixtures of the training tests."""

from tests.training.conftest import default_encoders, fenlei, quick_config, tiny_encoder

__all__ = ["default_encoders", "fenlei", "quick_config", "tiny_encoder"]
