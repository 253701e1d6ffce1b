//! Job scripts, and the list of submitted jobs.
