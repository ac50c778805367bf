"""Vector routines, written as LLVM IR. Trees and ferns are their data, never their code."""
