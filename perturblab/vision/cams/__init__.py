"""Class activation maps: where in an image a model finds its predicted class."""
