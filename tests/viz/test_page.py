import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import trimesh

from jaxmorph.io.extras import Extras, Polygons
from jaxmorph.io.materials import BASE_COLOUR, Material, Texture, as_png
from jaxmorph.io.shape import Shape
from jaxmorph.report.report import Report
from jaxmorph.viz.page import save_page
from jaxmorph.viz.panels import AnimationPanel, MatchPanel, Partners, RegistrationPanel

SPHERE = trimesh.creation.icosphere(2)
V, F = np.array(SPHERE.vertices), np.array(SPHERE.faces)
NAME = '<img src=x onerror="1"> $viewer & 模型.obj'
REPORT = "</script><!-- <i>distance</i> 0.25"
ORDER = np.random.default_rng(0).permutation(len(V))


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    green = Material("a", textures={BASE_COLOUR: Texture(as_png(np.uint8([[[0, 255, 0, 255]]])))})
    uvs = np.random.default_rng(0).random((1, F.size, 2))
    extras = Extras(V, Polygons.of(F), uvs, None, [green], np.zeros(len(F), int))
    source, end, everywhere = Shape(V + 1e6, F, NAME, None, extras), 1.5 * V + 1e6, np.ones(len(V))
    target = Shape(end[ORDER], np.argsort(ORDER)[F])
    partners = Partners(
        source.vertices[ORDER], everywhere > 0, everywhere > 0, everywhere, 0 * everywhere
    )
    report = Report(0, 0, 1, 0, False, (REPORT,))
    # A few strays must not stretch the scale of the colours.
    residuals = np.where(np.arange(len(V)) < 5, 900, 0.1)
    path = tmp_path_factory.mktemp("page") / "page.html"
    panels = [
        MatchPanel(source, target, partners, np.array([source.vertices, end]), report=report),
        RegistrationPanel(Shape(V * 1000), Shape(V[::-1] * (1, 1.2, 1)), V, residuals),
        AnimationPanel(Shape(V, F), np.array([V, V / 2]), "Atlas", modes=["Mode 1"]),
    ]
    save_page(path, panels)
    return path


@pytest.fixture(scope="module")
def seen(page):
    chromium = shutil.which("chromium") or pytest.skip("needs chromium on PATH")
    driver = Path(__file__).with_name("drive_page.js").read_text()
    driven = page.with_name("driven.html")
    driven.write_text(f"{page.read_text('utf-8')}<script>{driver}</script>", "utf-8")
    flags = [
        "--headless",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--use-angle=swiftshader",
        "--enable-unsafe-swiftshader",
        "--window-size=700,900",
        "--virtual-time-budget=60000",
        "--dump-dom",
    ]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    command = [chromium, *flags, f"--user-data-dir={page.parent / 'profile'}", driven.as_uri()]
    dom = subprocess.run(command, capture_output=True, check=True, timeout=180).stdout.decode()
    return json.loads(html.unescape(re.search('<div id="observed">(.*?)</div>', dom)[1]))


def test_page_is_self_contained_and_carries_the_licence(page):
    content = page.read_text("utf-8")
    assert "default-src 'none'" in content and "three.js authors" in content
    assert not re.search(r"<(script|link|img)\b[^>]*\b(src|href)=", content)
    assert content.count("</script") == 4


def test_page_in_a_browser(seen):
    """One test, so that parallel workers do not each start a browser."""
    assert NAME in seen["text"] and REPORT in seen["text"] and seen["injected"] == 0

    source, start, target = seen["start"]
    assert source["area"] > 3000
    assert start["area"] == pytest.approx(source["area"], rel=0.02)
    assert seen["end"][1]["area"] == pytest.approx(target["area"], rel=0.02)
    assert target["area"] == pytest.approx(1.5**2 * source["area"], rel=0.05)
    assert target["colour"] == pytest.approx(source["colour"], abs=3)
    assert seen["zoomedOut"][0]["area"] < 0.8 * source["area"]
    assert seen["playing"] == ["Pause", pytest.approx(0.5)]

    assert seen["text"].startswith("Correspondence FAILED") and seen["pageScrolls"]
    assert seen["panned"][0]["area"] > 500 and seen["reset"] == seen["Match"]
    red, green, blue = seen["Own colours"][0]["colour"]
    assert (
        green > 5 * max(red, blue) and seen["Pattern"][0]["colour"][0] < 0.9 * source["colour"][0]
    )
    sure, _, unsure = (view["colour"] for view in seen["Confidence"])
    assert sure[2] > sure[0] + 50 and unsure[0] > unsure[2] + 50
    ours, _, theirs = map(int, re.findall(r"vertex (\d+)", seen["status"]))
    assert ORDER[theirs] == ours and all(view["mark"] for view in seen["marked"])
    assert seen["afterBack"][1]["area"] == pytest.approx(target["area"], rel=0.02)
    assert seen["restored"] == seen["afterBack"]
    assert seen["mode"][0]["area"] == pytest.approx(seen["mean"][0]["area"] / 4, rel=0.05)

    before, after = seen["withoutReference"]
    assert "(centred and scaled)" in seen["text"]
    assert before["colour"][0] > before["colour"][2] + 50, "the template is orange"
    assert after["colour"][0] > after["colour"][2] + 50, "a poor fit is red"
    assert "0.08 in the reference's units" in seen["text"] and "only turned" in seen["text"]
    assert seen["registration"][1]["area"] > after["area"]
