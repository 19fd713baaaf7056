"""The report in a real browser, and text that must stay text."""

import html.parser
import os
import shutil
import subprocess
import zlib

import numpy as np
import pytest
from markdown_it import MarkdownIt

from spvmorph.ir.grammar import op
from spvmorph.targets.records import StageResult
from tests.hunt.stand_ins import StandIn, hunt_here, wrong_with

MARKUP = "</pre></code><i id=mine>`` ``` [link](x) $(touch here)</i>"
FRAGMENT = """#version 450
layout(location = 0) out vec4 colour;
void main() { vec4 here = gl_FragCoord; vec4 copy = here; colour = floor(copy) / 32.0; }
"""


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    shader = folder / "<b>`a`.frag"
    shader.write_text(FRAGMENT)
    crash = StageResult("crash", MARKUP, frames=(MARKUP,), log=f"\x1b[2J\n```\n{MARKUP}\n")
    with pytest.MonkeyPatch.context() as patch:
        for fault in [
            wrong_with(op.CopyMemory),
            lambda module, *_: bool(module.by_opcode[op.CopyMemory]) and crash,
        ]:
            target = StandIn(fault)
            target.version, target.environment = MARKUP, {"NAME": MARKUP}
            hunt_here(patch, folder, target, references=[shader], variants=2)
    return folder / "out"


class Page(html.parser.HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_the_report_in_chromium(out, tmp_path):
    browser = shutil.which("chromium") or pytest.skip("Chromium is not installed")
    quiet = "disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"
    flags = [f"--{flag}" for flag in ["headless", *quiet.split(), *["no-sandbox"] * (os.geteuid() == 0)]]
    command = [browser, *flags, f"--user-data-dir={tmp_path}", "--dump-dom", (out / "report.html").as_uri()]
    page = Page(subprocess.run(command, capture_output=True, text=True, timeout=300, check=True).stdout)
    assert "2 buckets" in page.text and "OpCopyMemory" in page.text and MARKUP in page.text
    assert not {"i", "script"} & {tag for tag, _ in page.tags}
    assert [each["alt"] for tag, each in page.tags if tag == "img"] == ["expected", "actual", "difference"]
    assert sum(tag == "polyline" for tag, _ in page.tags) == 3
    links = [each["href"] for tag, each in page.tags if tag == "a" and not each["href"].startswith("#")]
    assert links and all((out / link).is_file() for link in links)


def test_the_markdown_holds_no_markup_of_a_compilers(out):
    source = (out / "buckets/002-stand-in-crash/README.md").read_text()
    page = Page(MarkdownIt().render(source))
    assert not {"i", "b", "a"} & {tag for tag, _ in page.tags} and "\x1b" not in source
    assert page.text.count(MARKUP) >= 5 and "<b>`a`.frag" in page.text


def test_the_images_show_which_pixel_is_wrong(out):
    def pixels(name):
        data = (out / "buckets/001-stand-in-wrong" / name).read_bytes()
        rows = zlib.decompress(data[data.index(b"IDAT") + 4 :])
        return np.frombuffer(rows, np.uint8).reshape(32, 1 + 32 * 3)[:, 1:].reshape(32, 32, 3).astype(int)

    expected, difference = pixels("expected.png"), pixels("difference.png")
    assert expected[8, 16].tolist() == [127, 63, 0]
    assert np.argwhere(difference[..., 0] != difference[..., 1]).tolist() == [[0, 0]]
