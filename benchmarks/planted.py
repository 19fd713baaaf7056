"""Bugs planted in an imaginary compiler, each a pattern in the module. It is also their test:

    python benchmarks/planted.py BUG MODULE

It reads the binary by itself, so that a call starts quickly and owes nothing to the code under measurement.
"""

import os
import sys
from array import array

FUNCTION, PARAMETER, CALL, VARIABLE, LOAD, STORE, COPY_MEMORY, CHAIN = 54, 55, 57, 59, 61, 62, 63, 65
SHUFFLE, CONSTRUCT, EXTRACT, INSERT, COPY = 79, 80, 81, 82, 83
ADD, SUBTRACT, MULTIPLY, NOT, SELECT = 128, 130, 132, 168, 169
SHIFTS, COMPARISONS = range(194, 197), range(170, 192)
PHI, LOOP, SELECTION, LABEL, BRANCH, CONDITIONAL, RETURN, RETURN_VALUE = 245, 246, 247, 248, 249, 250, 253, 254
NO_RESULT = {STORE, COPY_MEMORY, 56, 99, 224, 225, 228, *range(246, 256)}


class Function:
    def __init__(self, words):
        self.id, self.control = words[1], words[2]
        self.insts = []
        self.opcode_of = {}

    def all(self, *opcodes):
        return [words for opcode, words in self.insts if opcode in opcodes]

    def feeds(self, producers, consumers):
        """Whether a result of one of these opcodes is an operand of one of those."""
        return any(
            self.opcode_of.get(word) in producers
            for opcode, words in self.insts
            if opcode in consumers
            for word in (words if opcode in NO_RESULT else words[2 : 3 if opcode == EXTRACT else None])
        )


def functions_of(binary):
    words, functions, start = array("I", binary).tolist(), [], 5
    while start < len(words):
        opcode, operands = words[start] & 0xFFFF, words[start + 1 : start + (words[start] >> 16)]
        start += words[start] >> 16
        if opcode == FUNCTION:
            functions.append(Function(operands))
        elif functions:
            functions[-1].insts.append((opcode, operands))
            if opcode not in NO_RESULT and len(operands) > 1:
                functions[-1].opcode_of[operands[1]] = opcode
    return functions


def called(functions):
    targets = {words[2] for function in functions for words in function.all(CALL)}
    return [function for function in functions if function.id in targets]


def unrolled_loop_with_two_exits(functions):
    return any(
        loop[2] & 1 and sum(loop[0] in branch[1:3] for branch in function.all(CONDITIONAL)) > 1
        for function in functions
        for loop in function.all(LOOP)
    )


def copy_of_memory_beside_a_select(functions):
    return any(function.all(COPY_MEMORY) and function.feeds([SELECT], [CHAIN]) for function in functions)


def call_result_through_a_phi(functions):
    return any(function.feeds([CALL], [EXTRACT]) and function.feeds([EXTRACT], [PHI]) for function in functions)


def uncalled_function_with_a_loop(functions):
    return any(function.all(LOOP) and function.all(PARAMETER) for function in set(functions) - set(called(functions)))


def negation_steers_a_branch_in_a_callee(functions):
    return any(function.control and function.feeds([NOT], [CONDITIONAL]) for function in called(functions))


def insert_into_an_insert_that_is_read(functions):
    return any(function.feeds([INSERT], [INSERT]) and function.feeds([INSERT], [EXTRACT]) for function in functions)


def copy_is_stored_in_a_flattened_selection(functions):
    return any(
        function.feeds([COPY], [STORE]) and any(merge[1] & 1 for merge in function.all(SELECTION))
        for function in functions
    )


def three_functions_that_shift(functions):
    return sum(bool(function.all(*SHIFTS)) for function in called(functions)) >= 3


def callee_with_a_loop_and_two_returns(functions):
    return any(
        function.all(LOOP) and len(function.all(RETURN_VALUE)) > 1 and function.feeds([MULTIPLY], [ADD, SUBTRACT])
        for function in called(functions)
    )


def phi_of_a_shuffled_lane(functions):
    return any(function.feeds([SHUFFLE], [EXTRACT]) and function.feeds([PHI], [PHI]) for function in functions)


def comparison_of_a_parameter_is_returned(functions):
    return any(
        function.feeds([PARAMETER], COMPARISONS) and function.feeds([CONSTRUCT], [RETURN_VALUE])
        for function in functions
    )


def eight_branches_to_one_place(functions):
    return any(sum(branch[1] == branch[2] for branch in function.all(CONDITIONAL)) >= 8 for function in functions)


# The search's weights were chosen on the first group alone.
TUNED_ON = [
    unrolled_loop_with_two_exits,
    copy_of_memory_beside_a_select,
    call_result_through_a_phi,
    uncalled_function_with_a_loop,
    insert_into_an_insert_that_is_read,
    three_functions_that_shift,
]
HELD_OUT = [
    negation_steers_a_branch_in_a_callee,
    copy_is_stored_in_a_flattened_selection,
    callee_with_a_loop_and_two_returns,
    phi_of_a_shuffled_lane,
    comparison_of_a_parameter_is_returned,
    eight_branches_to_one_place,
]
BUGS = {bug.__name__: bug for bug in TUNED_ON + HELD_OUT}


def shows(bug, binary):
    return bool(BUGS[bug](functions_of(binary)))


if __name__ == "__main__":
    if "CALLS" in os.environ:
        with open(os.environ["CALLS"], "a") as calls:
            calls.write("\n")
    with open(sys.argv[2], "rb") as module:
        sys.exit(not shows(sys.argv[1], module.read()))
