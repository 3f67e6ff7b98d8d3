"""Correspondence, interpolation and registration for shapes that bend.

`__init__.pyi` lists the public names, for type checkers and for this module alike. They load on
first use, so importing the package is quick and changes no JAX setting.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
