"""Machine-made labels and the corrections that people make to them."""
