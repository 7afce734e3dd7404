"""Machine operations that numba has no words for, in LLVM IR that suits any processor."""
