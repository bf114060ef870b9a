"""`python -m rootmesh`."""

import sys

from rootmesh.cli import main

sys.exit(main())
