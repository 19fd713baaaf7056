"""The report in a real browser, and text that must stay text."""

import html.parser
import json
import os
import shutil
import subprocess
import zlib
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from markdown_it import MarkdownIt

from spvmorph.ir.grammar import op
from spvmorph.report.publish import republish
from spvmorph.targets.records import StageResult
from spvmorph.triage.store import MERGED, Store
from testbed.planted import reference
from tests.hunt.stand_ins import StandIn, hunt_here, wrong_with

MARKUP = "</pre></code></textarea></script><i id=mine>`` ``` [link](x) $(touch here)</i>"
FRAGMENT = """#version 450
layout(location = 0) out vec4 colour;
void main() { vec4 here = gl_FragCoord; vec4 copy = here; colour = floor(copy) / 32.0; }
"""


def with_copies(result):
    return lambda module, *_: bool(module.by_opcode[op.CopyMemory]) and result()


def broken(*_):
    raise KeyError("ours")


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    """Buckets 1 to 7: wrong, crash, hang, flaky, unconfirmed, known, and one that is merged into the first."""
    folder, calls = tmp_path_factory.mktemp("pages"), count()
    shader = folder / "<b>`a`.frag"
    shader.write_text(FRAGMENT)
    (folder / "known").write_text("filed long ago")
    faults = [
        wrong_with(op.CopyMemory),
        with_copies(lambda: StageResult("crash", MARKUP, frames=(MARKUP,), log=f"\x1b[2J\n```\n{MARKUP}\n")),
        with_copies(lambda: StageResult("hang", "did not finish in time")),
        with_copies(lambda: next(calls) % 2 and StageResult("crash", "lost a race")),
        wrong_with(op.CopyMemory),
        with_copies(lambda: StageResult("crash", "filed long ago")),
        wrong_with(op.CopyMemory),
    ]
    with pytest.MonkeyPatch.context() as patch:
        hunt = partial(hunt_here, patch, folder, references=[shader], known=folder / "known")
        for number, fault in enumerate(faults, 1):
            target = StandIn(fault)
            target.name, target.version, target.environment = f"t{number}", MARKUP, {"NAME": MARKUP}
            hunt(target, variants=4 if number == 2 else 2)
        hunt(StandIn(), generator=broken, variants=1)
        undefined = reference(folder, "/ (word - word) +", "divides.comp")
        hunt(target, references=[undefined, shader], only=["add_synonym"], variants=2)
        target.fault = wrong_with(op.CopyObject, op.CopyMemory)
        hunt(target, references=[undefined, shader], only=["add_synonym"], variants=4, grace=0, shrink_share=0)
    with Store(folder / "out") as store:
        entries = {each.number: each for each in store.entries() if each.state == "bucket"}
        entries[3].bug.is_new = False
        entries[5].finding = replace(
            entries[5].finding, confirmation=entries[5].finding.confirmation._replace(doubt="OpMystery")
        )
        entries[7].state, entries[7].parent, entries[7].count = MERGED, entries[1].id, 0
        for entry in entries.values():
            store.save(entry)
        store.commit()
    republish(folder / "out")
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


def use(out, profile):
    """What harness.html sees."""
    browser = shutil.which("chromium") or pytest.skip("Chromium is not installed")
    quiet = "disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"
    own = "headless allow-file-access-from-files virtual-time-budget=60000 dump-dom"
    flags = [f"--{flag}" for flag in [*own.split(), *quiet.split(), *["no-sandbox"] * (os.geteuid() == 0)]]
    address = f"{Path(__file__).with_name('harness.html').as_uri()}#{(out / 'report.html').as_uri()}"
    command = [browser, *flags, f"--user-data-dir={profile}", address]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=300, check=True).stdout
    return json.loads(html.unescape(dom.partition('<pre id="seen">')[2].partition("</pre>")[0]))


@pytest.fixture(scope="module")
def seen(out, tmp_path_factory):
    return use(out, tmp_path_factory.mktemp("profile"))


def test_the_page_opens_on_what_is_new_and_wrong(seen):
    assert seen["text"].startswith("5 bugs: 4 new, 2 wrong results") and seen["first"] == [1, 5, 2, 4, 3]
    for words in [
        "Ended 20",
        "the last new bug came after",
        "unconfirmed",
        "flaky",
        "1 already filed",
        "only shrinking",
    ]:
        assert words in seen["text"]
    for words in ["failures waiting", "1 reference set aside", "1 fault of spvmorph's", "OpSDiv", "These count runs"]:
        assert words in seen["text"]


def test_filters_search_and_order_are_kept_in_the_address(seen):
    assert (seen["hangs"], seen["address"], seen["searched"]) == ([3], "#outcome=hang", [4])
    assert (seen["byHits"][0], seen["old"]) == (2, [3])


def test_links_lead_somewhere_and_one_to_a_merged_bucket_to_the_one_that_stays(seen, out):
    assert (seen["opened"], seen["focused"], seen["lostLinks"]) == (["bucket-1"], "bucket-1", [])
    files = [link for link in seen["links"] if not link.startswith("#")]
    assert files and all((out / link).is_file() for link in files)


def test_a_bug_shows_its_module_and_copies_its_text(seen, out):
    assert len(seen["marksInView"]) >= 4 and all(seen["marksInView"])
    assert seen["copied"] == (out / "buckets/001-t1-wrong/README.md").read_text()
    assert seen["captions"][:2] == ["reference.spv, as it should be", "variant.spv on t1"]


def test_it_reads_on_a_phone_and_by_keyboard(seen):
    assert (seen["width"] <= 375, seen["brokenCells"], seen["unreachable"]) == (True, 0, 0)


def test_a_compilers_text_stays_text(seen):
    assert MARKUP in seen["allText"] and "<b>`a`.frag" in seen["allText"] and "i" not in seen["tags"]


def test_an_empty_hunt(monkeypatch, tmp_path):
    hunt_here(monkeypatch, tmp_path, StandIn(), variants=1)
    seen = use(tmp_path / "out", tmp_path / "profile")
    assert seen["text"].startswith("Nothing found") and (seen["first"], seen["hasForm"]) == ([], False)


def test_the_markdown_holds_no_markup_of_a_compilers(out):
    source = (out / "buckets/002-t2-crash/README.md").read_text()
    page = Page(MarkdownIt().render(source))
    assert not {"i", "b"} & {tag for tag, _ in page.tags} and source.count("](") == source.count("[link](x)") + 1
    assert "\x1b" not in source
    assert page.text.count("[link](x) $(touch here)") >= 4


def test_the_images_show_which_pixel_is_wrong(out):
    def pixels(name):
        data = (out / "buckets/001-t1-wrong" / name).read_bytes()
        rows = zlib.decompress(data[data.index(b"IDAT") + 4 :])
        return np.frombuffer(rows, np.uint8).reshape(32, 1 + 32 * 3)[:, 1:].reshape(32, 32, 3).astype(int)

    expected, difference = pixels("expected.png"), pixels("difference.png")
    assert expected[8, 16].tolist() == [127, 63, 0]
    assert np.argwhere(difference[..., 0] != difference[..., 1]).tolist() == [[0, 0]]
