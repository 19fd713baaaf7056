"""A hunt as a JUnit file: a test for each bug, which fails if it is new, and one for each target."""

from __future__ import annotations

from collections import defaultdict
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from spvmorph.wording import printable


def junit_file(findings: dict[str, Any]) -> bytes:
    """`findings` is what `findings.json` holds."""
    suites: defaultdict[str, Element] = defaultdict(lambda: Element("testsuite"))

    def add(suite: str, name: str, verdict: str = "", message: str = "", details: str = "") -> None:
        # XML cannot hold a control character.
        case = SubElement(suites[suite], "testcase", classname=printable(suite), name=printable(name))
        if verdict:
            SubElement(case, verdict, message=printable(message)).text = printable(details)

    for target in findings["targets"]:
        add("targets", f"{target['name']} was tested", "error" if target["trouble"] else "", target["trouble"])
    for bucket in findings["buckets"]:
        verdict, message = ("failure", bucket["title"]) if bucket["new"] else ("skipped", "a baseline has it")
        add(bucket["component"], _name(bucket), verdict, message, f"{bucket['message']}\n{bucket['folder']}/README.md")
    for bucket in findings["known"]:
        add(bucket["component"], _name(bucket), "skipped", "already filed")
    for bucket in findings["fixed"]:
        add(bucket["component"], _name(bucket))
    root = Element("testsuites", name="spvmorph", time=str(findings["seconds"]))
    for name, suite in suites.items():
        suite.set("name", printable(name))
        root.append(suite)
    for each in (root, *root):
        for count, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
            each.set(count, str(len(each.findall(f".//{tag}"))))
    indent(root)
    data: bytes = tostring(root, "utf-8", xml_declaration=True)
    return data + b"\n"


def _name(bucket: dict[str, Any]) -> str:
    return f"{bucket['id']}: {bucket['signature']}"
