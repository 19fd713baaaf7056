"""For a plug-in's formats."""

from spvmorph.errors import MalformedError
from spvmorph.formats.format import Format, TestCase

__all__ = ["Format", "MalformedError", "TestCase"]
