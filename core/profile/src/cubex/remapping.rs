use crate::Definitions;
pub fn has_wait_states(_: &Definitions) -> bool {
    false
}
