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

from jaxmorph.errors import InputError
from jaxmorph.io.shape import Shape
from jaxmorph.viz.colours import position_colours
from jaxmorph.viz.page import MatchPanel, RegistrationPanel, save_page

SPHERE = trimesh.creation.icosphere(2)
V, F = np.array(SPHERE.vertices), np.array(SPHERE.faces)
NAME = '<img src=x onerror="1"> $viewer & 模型.obj'
REPORT = "</script><!-- <i>distance</i> 0.25"
ORDER = np.random.default_rng(0).permutation(len(V))


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    source, end = Shape(V + 1e6, F, NAME, position_colours(V)), 1.5 * V + 1e6
    target = Shape(end[ORDER], np.argsort(ORDER)[F], colours=source.colours[ORDER])
    path = tmp_path_factory.mktemp("page") / "page.html"
    morph = MatchPanel(source, target, [source.vertices, end], REPORT)
    save_page(
        path, [morph, RegistrationPanel(V * 1000, V[::-1] * (1, 1.2, 1), V, np.zeros(len(V)))]
    )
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
    assert content.count("</script") == 3


def test_frames_of_another_shape_are_refused(tmp_path):
    with pytest.raises(InputError, match="frames: have 9"):
        save_page(tmp_path / "a.html", [MatchPanel(V, V[:9], [V[:9]])])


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
    assert seen["playing"] == ["Pause", 0.5]

    before, after = seen["withoutReference"]
    assert "(centred and scaled)" in seen["text"]
    assert before["colour"][0] > before["colour"][2] + 50, "the template is orange"
    assert after["colour"][2] > after["colour"][0] + 50, "no residual is blue"
    assert seen["registration"][1]["area"] > after["area"]
