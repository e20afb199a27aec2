"""Check a logistic regression, name its bug, and explain its gradient descent."""

import lazy_loader

__version__ = "0.1.0"

# The names in __init__.pyi load on first use, so that the shell starts without any scientific library.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
