"""Donated functions come in by steps of `add_function`."""

from spvmorph.transforms.donation.donate import donate
from spvmorph.transforms.kinds.functions.add_function import AddFunction
from spvmorph.transforms.step import proposer_of

proposer_of(AddFunction)(donate)
