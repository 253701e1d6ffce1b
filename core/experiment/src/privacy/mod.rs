//! Keeps copies of private files private, and masks secrets in commands. `docs/privacy.md` has the
//! rules.

mod modes;
mod secrets;

pub use modes::{Limit, take_over};
pub use secrets::{
    MASK, has_secret, mask_command, mask_known, mask_script, mask_value, secrets_in,
};
