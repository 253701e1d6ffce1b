//! Model-specific registers, and who may touch which.
