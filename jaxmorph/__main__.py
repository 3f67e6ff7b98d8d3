"""`python -m jaxmorph`."""

import sys

from jaxmorph.cli import main

if __name__ == "__main__":
    sys.exit(main())
