//! What must hold of a filter, for any text at all.

use perfrig_profile::Filter;

/// The text's own words serve as names. Gives the number of those that it excludes.
pub fn parse_all(text: &str) -> usize {
    let names: Vec<&str> = text.split([' ', '\t', '\n']).rev().take(12).collect();
    let verdicts = |text: &str| {
        let filter = Filter::parse(text)?;
        let excluded: Vec<bool> =
            names.iter().map(|name| filter.excludes(name, name, "")).collect();
        Ok::<_, perfrig_profile::SyntaxError>((filter.pattern_count(), excluded))
    };
    let plain = verdicts(text);
    if !text.contains('\r') {
        let saved_on_windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        assert_eq!(verdicts(&saved_on_windows), plain);
    }
    let Ok(filter) = Filter::parse(text) else { return 0 };
    assert_eq!(verdicts(filter.portable_text()), plain, "the portable form means something else");
    for name in names.iter().filter(|name| !name.is_empty()).take(2) {
        let longer = Filter::text_with(Some(text), &[name.to_string()]).unwrap();
        assert!(Filter::parse(&longer).unwrap().excludes("", name, ""), "{name:?} is not excluded");
    }
    plain.unwrap().1.into_iter().filter(|excluded| *excluded).count()
}
