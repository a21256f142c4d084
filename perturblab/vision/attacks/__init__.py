"""Adversarial attacks, the tuning of their strength and the making of pair sets."""
