#!/bin/sh
# The planted bug of the benchmark of features: no reference has this instruction.
spirv-dis --raw-id "$1" | grep -q OpCopyMemory
