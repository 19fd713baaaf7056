"""The templates. Whatever a compiler or a user wrote stays text in them."""

from __future__ import annotations

import re
import shlex
from functools import cache

import jinja2

from spvmorph import __version__
from spvmorph.oracle.symptoms import OUTCOMES
from spvmorph.wording import counted, duration, printable


def render(template: str, **values: object) -> str:
    return templates().get_template(template).render(values)


@cache
def templates() -> jinja2.Environment:
    found = jinja2.Environment(
        loader=jinja2.PackageLoader("spvmorph.report"),
        autoescape=jinja2.select_autoescape(["html"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )
    found.filters.update(code=_code, fenced=_fenced, quoted=shlex.quote, duration=duration, counted=counted)
    found.filters.update(thousands="{:,}".format)
    found.globals.update(outcomes=OUTCOMES, release=__version__)
    return found


def _code(text: object) -> str:
    """A Markdown code span. Nothing in one is markup, a link or a mention."""
    line = " ".join(printable(str(text)).split()) or " "
    ticks = _more_ticks(line, 1)
    return f"{ticks} {line} {ticks}" if "`" in line else f"`{line}`"


def _fenced(text: str, language: str = "") -> str:
    ticks = _more_ticks(text, 3)
    return f"{ticks}{language}\n{printable(text).rstrip()}\n{ticks}"


def _more_ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
