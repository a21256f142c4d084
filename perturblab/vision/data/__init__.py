"""Users' images and labels, and the stored clean and pair sets."""
