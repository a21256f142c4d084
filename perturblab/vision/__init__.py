"""Image classifiers, the attacks on them and the detectors that guard them."""
