use std::ffi::CString;

use proptest::prelude::*;

use super::pattern::Pattern;
use super::syntax::{KEYWORDS, REGIONS_BEGIN, literal};
use super::*;

#[allow(unsafe_code)]
fn libc_matches(pattern: &str, text: &str) -> bool {
    let [pattern, text] = [pattern, text].map(|text| CString::new(text).unwrap());
    // SAFETY: both strings end in NUL and outlive the call.
    unsafe { libc::fnmatch(pattern.as_ptr(), text.as_ptr(), 0) == 0 }
}

/// No class ends a range, which POSIX leaves open. No `-]` follows `[.a.]`, which glibc misreads.
const PATTERNS: &str = concat!(
    r"([ab1/é*?\]!-]|\\[a*\[\\]|",
    r"\[[!^]?\]?([ab1*é]|a-c|c-a|\\\]|\[:(digit|alpha|punct):\]|\[\.a\.\]b|\[=b=\]){1,3}-?\]",
    r"){0,4}(\[[ab]{0,2}|\\)?"
);

fn filters() -> impl Strategy<Value = String> {
    let word = prop_oneof![
        3 => prop::sample::select(&KEYWORDS[4..]).prop_map(String::from),
        1 => prop::sample::select(&KEYWORDS[..4]).prop_map(String::from),
        12 => "[ab*]{1,2}",
        1 => r"[a#\\é\[]{1,3}",
    ];
    let words = prop::collection::vec((word, "[ \t\n]|\r\n"), 0..8);
    words.prop_map(|words| {
        let words: String = words.into_iter().map(|(word, space)| space + &word).collect();
        format!("\u{feff}{REGIONS_BEGIN} EXCLUDE{words}")
    })
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(1000))]

    #[test]
    fn patterns_match_as_libcs_do(
        pattern in PATTERNS,
        texts in prop::collection::vec(r"[abc1/é*\[\]\\!-]{0,3}", 20),
    ) {
        let compiled = Pattern::new(&pattern);
        for text in texts.iter().chain([&pattern]) {
            prop_assert_eq!(compiled.matches(text), libc_matches(&pattern, text), "{}", text);
        }
    }

    #[test]
    fn among_many_patterns_just_those_are_found_that_match(
        patterns in prop::collection::vec(r"([abé*?]|\[ab\]|\[!a\]|\[[a-c][d-z]{2}\]|\[![a-z]{2}\]){1,5}", 1..150),
        names in prop::collection::vec("[abcé]{0,6}", 5),
    ) {
        let filter = Filter::parse(&format!("{REGIONS_BEGIN} EXCLUDE {}", patterns.join(" "))).unwrap();
        for name in &names {
            let mut found: Vec<usize> = filter.by_subject[Subject::Name as usize].matching(&filter.rules, name).concat();
            found.sort_unstable();
            let expected = (0..patterns.len()).filter(|at| libc_matches(&patterns[*at], name));
            prop_assert_eq!(found, expected.collect::<Vec<_>>(), "{}", name);
        }
    }

    #[test]
    fn a_literal_matches_its_name_alone(
        name in r"[ab \t#*?\[\]\\!é-]{1,5}|INCLUDE|MANGLED|SCOREP_REGION_NAMES_END",
        other in r"[ab *\[\\]{1,5}",
    ) {
        let pattern = literal(&name);
        let text = format!("{REGIONS_BEGIN}\nEXCLUDE {pattern}\n{pattern} z\n");
        let filter = Filter::parse(&text).unwrap();
        prop_assert!(filter.excludes("", &name, "") && filter.excludes("", "z", ""));
        prop_assert!(libc_matches(&pattern, &name));
        prop_assert_eq!(filter.excludes("", &other, ""), other == name);
        prop_assert!(filter.literal_names().any(|literal| literal == name));
    }

    #[test]
    fn the_last_match_decides_and_the_portable_text_means_the_same(
        text in filters(),
        name in "[ab]{1,2}",
        mangled in "[ab]{1,2}",
    ) {
        let filter = match Filter::parse(&text) {
            Ok(filter) => filter,
            Err(error) => {
                prop_assert!((1..=text.lines().count()).contains(&error.line));
                return Ok(());
            }
        };
        let last = |for_files: bool| filter.rules.iter().rfind(|rule| {
            let subject = ["b", &name, &mangled][rule.subject as usize];
            (rule.subject == Subject::File) == for_files && libc_matches(&rule.text, subject)
        });
        let expected = [true, false].into_iter().filter_map(last).any(|rule| rule.excludes);
        prop_assert_eq!(filter.excludes("b", &name, &mangled), expected);

        let portable = filter.portable_text();
        let twice = Filter::parse(&portable.repeat(2)).unwrap();
        prop_assert_eq!(twice.excludes("b", &name, &mangled), expected);
        prop_assert!(!portable.contains(['\r', '\u{feff}']), "{:?}", portable);
    }
}

#[test]
fn the_portable_text_keeps_comments_and_has_nothing_that_score_p_6_lacks() {
    let text = "\u{feff}SCOREP_REGION_NAMES_BEGIN # ü\r\n INCLUDE MANGLED a DEMANGLED b";
    let portable =
        "SCOREP_REGION_NAMES_BEGIN # ü\n INCLUDE MANGLED a INCLUDE b\nSCOREP_REGION_NAMES_END\n";
    assert_eq!(Filter::parse(text).unwrap().portable_text(), portable);
}

#[test]
fn invisible_characters_change_no_rule_unnoticed() {
    let with = |rule: &str| format!("\u{feff}{REGIONS_BEGIN}\n{rule}\nSCOREP_REGION_NAMES_END\n");
    let joined = Filter::parse(&(with("EXCLUDE a") + &with("EXCLUDE b"))).unwrap();
    assert!(joined.excludes("", "a", "") && joined.excludes("", "b", ""));
    let error = Filter::parse(&with("EXCLUDE * INCLUDE\u{a0}main")).unwrap_err();
    assert!(error.line == 2 && error.problem.contains("no-break space"), "{error}");
    let escaped = Filter::parse(&with(&format!("EXCLUDE {}", literal("a\u{a0}b")))).unwrap();
    assert!(escaped.excludes("", "a\u{a0}b", ""));
}

#[test]
fn many_stars_take_no_exponential_time() {
    assert!(!Pattern::new(&format!("{}b", "*a".repeat(200))).matches(&"a".repeat(2000)));
}
