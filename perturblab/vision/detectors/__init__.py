"""Detectors of adversarial images, behind one interface."""
