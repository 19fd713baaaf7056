"""Rules that span instructions or hang on decorations. A check gives a step that runs after its instruction's own."""
