//! Samples and unwinds the call stacks of a program.
