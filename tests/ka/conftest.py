"""Make the example projects importable without installing them."""

import sys
from pathlib import Path

_EXAMPLES = Path(__file__).parents[2] / "examples"
sys.path += [str(_EXAMPLES / project / "src") for project in ("ensemble_ode", "threads_backend")]
