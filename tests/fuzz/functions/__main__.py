"""The command line is in campaign.py, which worker processes can import."""

import sys

from fuzz.functions.campaign import main

sys.exit(main())
