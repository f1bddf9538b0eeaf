"""The command line is in campaign.py, which worker processes can import."""

import sys

from fuzz.campaign import main

sys.exit(main())
