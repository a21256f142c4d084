"""Chinese event extraction and adversarial image detection."""
