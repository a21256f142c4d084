"""Chinese event extraction and adversarial image detection.

The public names stand in __init__.pyi. Each is imported when first used, so `import perturblab` loads no torch.
"""

import lazy_loader

__version__ = "0.2.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
