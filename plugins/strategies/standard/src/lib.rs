//! The strategies that look ever closer at one program. The later two build on an earlier run.

mod detailed;
mod finetuned;
mod initial;
mod tuning;
