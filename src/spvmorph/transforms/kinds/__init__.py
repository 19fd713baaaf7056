"""One package a subject, which is its kinds' family. Every module here is loaded, so a kind needs no registration."""

# The modules that hold spirv-fuzz's kinds and passes. Its command starts sooner without the rest.
SPIRV_FUZZ_MODULES = """
arithmetic.equivalents arithmetic.linear_algebra control_flow.add_loop_preheader control_flow.conditionals
control_flow.dead_edges control_flow.dead_exit control_flow.duplicate_region control_flow.flatten_conditional_branch
control_flow.merge_blocks control_flow.split_block control_flow.wrap_region declarations.constant_kinds
declarations.proposers declarations.type_kinds declarations.variable_kinds functions.add_function functions.donation
functions.early_terminators functions.function_call functions.inline_function functions.merge_function_returns
functions.outline_function functions.parameters hints.accesses hints.controls hints.decorations memory.access_chain
memory.add_copy_memory memory.copies memory.load_store memory.mutate_pointer memory.replace_load_store_with_copy_memory
operands.add_image_sample_unused_components operands.constant_passes
operands.replace_boolean_constant_with_constant_binary operands.replace_constant_with_uniform
operands.replace_id_with_synonym operands.replace_irrelevant operands.swaps order.layout order.move_instruction_down
order.propagate_instruction synonyms.add_loop_to_create_int_constant_synonym synonyms.add_opphi_synonym
synonyms.add_synonym synonyms.composite_kinds synonyms.equation_instruction synonyms.expansion_kinds
synonyms.push_id_through_variable synonyms.record_synonymous_constants synonyms.vector_kinds
""".split()  # noqa: SIM905
