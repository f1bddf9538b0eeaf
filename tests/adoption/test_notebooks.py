"""The notebooks run, draw a picture, and show devices and profiles as tables."""

import base64
import importlib.util
import io
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import cl_core as cl

NOTEBOOKS = Path(__file__).parents[2] / "examples" / "notebooks"


def cells_of(html):
    return [[cell.text or "" for cell in row] for row in ElementTree.fromstring(html).iter("tr")]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "tables"), [("julia", 1), ("mandelbrot", 2), ("transpose", 2)])
def test_notebook(require, tmp_path, monkeypatch, name, tables):
    for package in ("nbclient", "ipykernel", "matplotlib"):
        require(importlib.util.find_spec(package), package)
    import matplotlib.image
    import nbclient
    import nbformat

    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    notebook = nbformat.read(NOTEBOOKS / f"{name}.ipynb", 4)
    nbclient.execute(notebook, cwd=tmp_path, timeout=300)
    shown = [output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", ())]
    assert [len(cells_of(data["text/html"])) > 1 for data in shown if "text/html" in data] == [True] * tables
    (picture,) = [base64.b64decode(data["image/png"]) for data in shown if "image/png" in data]
    (tmp_path / f"{name}.png").write_bytes(picture)
    pixels = matplotlib.image.imread(io.BytesIO(picture))[..., :3]
    assert (np.ptp(pixels, axis=2) > 0.1).mean() > 0.1, "the picture has hardly any colour"


def test_devices_are_a_table_whose_names_stay_text():
    heading, *rows = cells_of(cl.devices()._repr_html_())
    assert [row[heading.index("device")] for row in rows] == [device.name for device in cl.devices()]
    odd = cl.device().restricted(name="<b>R&D</b>")
    assert cells_of(odd._repr_html_())[1][0] == "<b>R&D</b>"


def test_a_profile_is_a_table(device):
    with cl.profile() as profile:
        cl.Buffer.from_host(np.ones(1 << 16)).to_host()
    assert [" ".join(row).split() for row in cells_of(profile._repr_html_())] == [
        line.split() for line in profile.table().splitlines() if line
    ]
