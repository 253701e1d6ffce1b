//! Lets a pattern that was written for Score-P's names of C++ functions match perfrig's.
//!
//! Score-P has GCC's spelling, as in `Real_t& Domain::x(Index_t)`, and perfrig the symbol's, as in
//! `Domain::x(int)`. A symbol tells neither the return type nor any alias, so a pattern is taken
//! apart, and only what both have is compared.

mod signature;
mod types;

use std::collections::HashMap;

use self::signature::{ANY, ONE, Signature, is_in_word, split};
use super::lookup::Lookup;
use super::pattern::Pattern;
use super::rule::{Rule, Subject};

#[derive(Clone, Debug, Default)]
pub(super) struct GccSpelling {
    /// For each such rule, one whose pattern has only its scope and its name.
    outlines: Vec<Rule>,
    lookup: Lookup,
    wanted: Vec<Wanted>,
}

#[derive(Clone, Debug)]
struct Wanted {
    /// Of the rule, in its filter.
    position: usize,
    signature: Signature,
    /// Those of `[with T = int]`.
    values: Vec<String>,
}

impl GccSpelling {
    pub fn new(rules: &[Rule]) -> Self {
        let of_names = rules.iter().enumerate().filter(|(_, rule)| rule.subject == Subject::Name);
        let wanted = Vec::from_iter(
            of_names.filter_map(|(position, rule)| Wanted::of(position, &rule.text)),
        );
        let outline = |wanted: &Wanted| Rule {
            pattern: pattern(&wanted.signature.outline),
            ..rules[wanted.position].clone()
        };
        let outlines = Vec::from_iter(wanted.iter().map(outline));
        Self { lookup: Lookup::new(outlines.iter().enumerate()), outlines, wanted }
    }

    /// The positions of the rules that mean the function that a demangler calls `name`.
    pub fn matching(&self, name: &str) -> Vec<&[usize]> {
        if self.wanted.is_empty() {
            return Vec::new();
        }
        let real = Signature::parse(
            &name.replace("(anonymous namespace)", "{anonymous}").replace("[abi:cxx11]", ""),
        );
        let candidates = self
            .lookup
            .matching(&self.outlines, &real.outline)
            .into_iter()
            .flatten()
            .map(|at| &self.wanted[*at]);
        candidates
            .filter(|wanted| wanted.means(&real))
            .map(|wanted| std::slice::from_ref(&wanted.position))
            .collect()
    }
}

impl Wanted {
    /// `None` if it cannot be a name in GCC's spelling, or says nothing about the name itself.
    fn of(position: usize, pattern: &str) -> Option<Self> {
        let mut text = with_plain_wildcards(pattern);
        // `void*solve*` spares its writer the escaped space.
        if text.split_once(ANY).is_some_and(|(first, _)| types::is_built_in(first))
            && !text.contains(' ')
        {
            text = text.replacen(ANY, &format!(" {ANY}"), 1);
        }
        if !text.contains([' ', '(', '<', '{']) {
            return None;
        }
        let (head, bindings) =
            text.split_once(" [with").map_or((&*text, None), |(head, list)| (head, Some(list)));
        let bindings = split(bindings.unwrap_or("").trim_end_matches([']', ANY]), ';');
        let bindings = HashMap::from_iter(bindings.iter().filter_map(|binding| {
            let (name, value) = binding.split_once(" = ")?;
            Some((name.rsplit(' ').next()?, value))
        }));
        let mut signature = Signature::parse(head);
        let lists = signature.class_arguments.iter_mut().chain(&mut signature.parameters);
        lists.flatten().for_each(|written| *written = substituted(written, &bindings));

        let Signature { front, outline, parameters, tail, .. } = &signature;
        let can_have_front =
            !front.is_empty() || outline.starts_with(ANY) || signature.returns_nothing();
        let is_whole = parameters.is_some() || tail.ends_with(ANY) || outline.ends_with(ANY);
        let is_gccs = can_have_front
            && is_whole
            && signature.own_arguments.is_none()
            && is_qualifier_list(tail);
        let values = bindings
            .into_values()
            .flat_map(|value| split(value.trim_matches(['{', '}']), ','))
            .collect();
        (is_gccs && outline.contains(is_in_word)).then_some(Self { position, signature, values })
    }

    fn means(&self, real: &Signature) -> bool {
        let own = &self.signature;
        let has_return_type = own.front.split(' ').any(|word| {
            word.contains(is_in_word) && !["virtual", "constexpr", "explicit"].contains(&word)
        });
        // `main` and the functions of C have only a name.
        if !real.has_parenthesis {
            return own.has_parenthesis && !own.front.is_empty();
        }
        let all_can_be = |written: &[String], real: &[String]| {
            written.iter().zip(real).all(|(written, real)| types::can_be(written, real))
        };
        let has_class = |written: &Vec<String>| {
            real.class_arguments.iter().any(|real| all_can_be(written, real))
        };
        let is_bound = |real: &String| {
            !types::is_plain(real) || self.values.iter().any(|value| types::can_be(value, real))
        };
        let has_parameters = own.parameters.as_deref().zip(real.parameters.as_deref()).is_none_or(
            |(written, real)| {
                // A wildcard or a pack stands for any number of them.
                let open =
                    written.iter().position(|one| one.starts_with(ANY) || one.contains("..."));
                (open.is_some() || written.len() == real.len())
                    && all_can_be(&written[..open.unwrap_or(written.len())], real)
            },
        );
        let is_const = |signature: &Signature| signature.tail.contains("const");
        let has_qualifier = is_const(own) == is_const(real)
            || own.parameters.is_none()
            || own.tail.starts_with(ANY) && !is_const(own);
        !(has_return_type && real.returns_nothing())
            && is_qualifier_list(&real.tail)
            && own.class_arguments.iter().all(has_class)
            && (self.values.is_empty() || real.own_arguments.iter().flatten().all(is_bound))
            && has_parameters
            && has_qualifier
    }
}

/// Anything else after the parameters belongs to something inside the function, such as a lambda.
fn is_qualifier_list(tail: &str) -> bool {
    tail.split([' ', '&', ANY]).all(|word| ["", "const", "volatile"].contains(&word))
}

fn with_plain_wildcards(pattern: &str) -> String {
    let (mut characters, mut text) = (pattern.chars(), String::new());
    while let Some(character) = characters.next() {
        text.extend(match character {
            '\\' => characters.next(),
            '*' => Some(ANY),
            '?' => Some(ONE),
            _ => Some(character),
        });
    }
    text
}

fn pattern(text: &str) -> Pattern {
    let written = |character| match character {
        ANY => "*".into(),
        ONE => "?".into(),
        _ => format!("\\{character}"),
    };
    Pattern::new(&String::from_iter(text.chars().map(written)))
}

/// With the value of each template parameter in its place.
fn substituted(text: &str, bindings: &HashMap<&str, &str>) -> String {
    let replaced = |piece: &str| {
        let word = piece.trim_end_matches(|character| !is_in_word(character));
        format!("{}{}", bindings.get(word).unwrap_or(&word), &piece[word.len()..])
    };
    text.split_inclusive(|character| !is_in_word(character)).map(replaced).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use crate::Filter;
    use crate::filter::syntax::{REGIONS_BEGIN, literal};

    fn excludes(pattern: &str, name: &str) -> bool {
        Filter::parse(&format!("{REGIONS_BEGIN} EXCLUDE {pattern} \n"))
            .is_ok_and(|filter| filter.excludes("", name, "_Z"))
    }

    /// One function in each line: as Score-P 8.4 with GCC 12 names it, and as perfrig does.
    const NAMES: &str = include_str!("../../../../../tests/data/filters/gcc-names.tsv");

    #[test]
    fn each_of_gccs_names_means_its_own_function_alone() {
        let pairs = Vec::from_iter(NAMES.lines().map(|line| line.split_once('\t').unwrap()));
        assert!(pairs.len() > 40);
        for (gccs, own) in &pairs {
            let meant =
                pairs.iter().map(|pair| pair.1).filter(|name| excludes(&literal(gccs), name));
            assert_eq!(Vec::from_iter(meant), [*own], "{gccs}");
        }
    }

    #[test]
    fn wildcards_keep_their_meaning() {
        for (pattern, name, is_meant) in [
            (r"*\ Domain::*", "Domain::x(int)", true),
            (r"Real_t&\ Domain::*", "Domain::x(int)", true),
            (r"Real_t&\ Domain::*", "Domain::Domain(int)", false),
            (r"void\ Comm*", "CommSend(Domain&)", true),
            (r"void\ Comm*", "net::CommSend(Domain&)", false),
            ("void*Comm*", "net::CommSend(Domain&)", true),
            ("*Domain::x(Index_t)", "Domain::x(int)", true),
            (r"int\ main(int,\ char**)", "main", true),
            (r"*\ f(const\ char*,\ *)", "f(char const*, int, int)", true),
            (r"*\ f(const\ char*,\ *)", "f(double, int)", false),
            (r"*\ Vec<T>::push(*", "Vec<double>::push(double)", true),
            ("*Vec<int>::push(*", "Vec<double>::push(double)", false),
            ("*{anonymous}::*", "(anonymous namespace)::f()", true),
            // The return type is all that these ask for, and it is not known.
            (r"void\ *", "f(int)", false),
            (r"void\ *(*", "f(int)", false),
            // A pattern in perfrig's own spelling stays exact.
            ("f(Foo&)", "f(int&)", false),
            (r"void\ f<int>(int)", "void f<long>(int)", false),
            (r"*\ solve*", "solve_it", false),
        ] {
            assert_eq!(excludes(pattern, name), is_meant, "{pattern} for {name}");
        }
    }

    proptest! {
        #[test]
        fn a_name_means_itself_whatever_it_holds(name in "(operator|const| \\[with |::|[ aé<>(){},;=&*?\\]]){1,14}") {
            let pattern = literal(&name);
            prop_assert!(excludes(&pattern, &name));
            let bare = pattern.replace(r"\*", "*");
            prop_assert!(excludes(&bare, &name));
        }
    }
}
