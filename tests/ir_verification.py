"""Run the IR's verifier after every pass, in the compiler's own tests."""

import pytest

from cl_compiler._ir.verify import InvalidIR, verify
from cl_compiler._passes import table


@pytest.fixture(autouse=True)
def verify_between_passes(request):
    lower = table.lower

    def verifying(kernel, device, preconditions, add_site, observe=None):
        def check(name, stage):
            try:
                verify(stage, lowered=False)
            except InvalidIR as error:
                error.add_note(f"after the pass {name!r}")
                raise
            if observe:
                observe(name, stage)

        return lower(kernel, device, preconditions, add_site, check)

    with pytest.MonkeyPatch.context() as patch:
        if request.path.parent.name in ("compiler", "fuzz"):
            patch.setattr(table, "lower", verifying)
        yield
