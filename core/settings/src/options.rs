//! The values of plugins' options.

use perfrig_sdk::{OptionKind, OptionSpec};

/// The value as the plugin can parse it, or what was expected.
pub fn parse_option_value(spec: &OptionSpec, value: &str) -> Result<String, String> {
    let word = value.trim();
    match &spec.kind {
        OptionKind::Flag => match word.to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Ok("true".into()),
            "false" | "no" | "off" | "0" => Ok("false".into()),
            _ => Err("true or false".into()),
        },
        OptionKind::Integer => word
            .parse::<i64>()
            .map(|number| number.to_string())
            .map_err(|_| "a whole number".into()),
        OptionKind::Number if word.parse::<f64>().is_ok_and(f64::is_finite) => Ok(word.into()),
        OptionKind::Number => Err("a number, such as 2.5".into()),
        OptionKind::Choice(choices) => {
            let choice = choices.iter().find(|choice| choice.eq_ignore_ascii_case(word));
            choice.cloned().ok_or_else(|| format!("one of: {}", choices.join(", ")))
        }
        _ => Ok(value.into()),
    }
}
