use serde::Serialize;

/// JSON in which no text can end the script element that holds it.
pub fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default().replace('<', "\\u003c")
}
