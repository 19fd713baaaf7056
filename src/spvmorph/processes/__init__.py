"""Child processes: compilers, users' tests and a hunt's workers all run under one supervisor."""
