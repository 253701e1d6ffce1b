//! Whether a type as GCC writes it can be one that a demangler has written.

use super::signature::{ANY, ONE, is_in_word, outer_text};

const BUILT_IN: &str = "void bool char wchar_t char8_t char16_t char32_t short int long signed unsigned \
    float double __int128 __float128 true false";

pub fn is_built_in(word: &str) -> bool {
    BUILT_IN.split_whitespace().any(|known| known == word)
}

#[derive(PartialEq)]
struct Shape {
    pointers: usize,
    /// 1 for `&`, and 2 for `&&`.
    reference: usize,
    is_const: bool,
}

struct Type {
    /// A class's name without its scope, a number, or the words of a built-in type in one order.
    base: String,
    /// Whether that is a built-in type or a number, and so no alias.
    is_plain: bool,
    shape: Shape,
}

impl Type {
    fn parse(text: &str) -> Self {
        let outer = outer_text(text);
        let outer = outer.rsplit_once("::").map_or(outer.clone(), |(front, name)| {
            format!("{} {name}", front.rsplit_once(' ').map_or("", |(qualifiers, _)| qualifiers))
        });
        let mut words = Vec::from_iter(
            outer.split(|character| !is_in_word(character)).filter(|word| !word.is_empty()),
        );
        let count = |signs: &[char]| outer.matches(signs).count();
        let (pointers, reference) =
            (count(&['*', ANY]), if count(&['&']) == 2 { 2 } else { count(&['&']).min(1) });
        let is_const = words.contains(&"const") && pointers + reference > 0;
        words.retain(|word| !["const", "volatile", "__restrict__", "restrict"].contains(word));
        // GCC has `long unsigned int` for `unsigned long`, and `3` for `3ul`.
        if words.len() > 1 {
            words.retain(|word| *word != "int");
        }
        words.sort_unstable();
        let is_number =
            words.iter().all(|word| word.starts_with(|first: char| first.is_ascii_digit()));
        let base = words.join(" ");
        Self {
            base: if is_number { base.trim_end_matches(['u', 'l']).into() } else { base },
            is_plain: is_number || words.iter().all(|word| is_built_in(word)),
            shape: Shape { pointers, reference, is_const },
        }
    }
}

pub fn is_plain(text: &str) -> bool {
    Type::parse(text).is_plain
}

/// Symbols have no aliases. So a name that is not `real`'s is taken for an alias where one is
/// usual: of a built-in type, a template's instance or a pointer.
pub fn can_be(written: &str, real: &str) -> bool {
    let inner = written.trim_end_matches(ANY);
    if inner.is_empty() || inner.contains([ANY, ONE]) || inner.contains('(') && real.contains('(') {
        return true;
    }
    let (own, other) = (Type::parse(written), Type::parse(real));
    let has_aliases =
        other.is_plain || real.contains(['<', '(']) || other.shape.pointers > own.shape.pointers;
    let fits_alias = own.shape.pointers <= other.shape.pointers
        && [0, other.shape.reference].contains(&own.shape.reference)
        && (other.shape.is_const || !own.shape.is_const);
    match own.base == other.base {
        true => own.shape == other.shape || inner != written && fits_alias,
        false => !own.is_plain && has_aliases && fits_alias,
    }
}
