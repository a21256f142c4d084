"""`margin` lives in classifier.py."""

from perturblab.vision.models.classifier import margin

__all__ = ["margin"]
