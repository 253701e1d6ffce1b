//! x86 counters, through model-specific registers.
