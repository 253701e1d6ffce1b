//! What must hold of the copy of a user's job script, for any text at all.

use std::io::Write;

use perfrig_batch::jobs::script::{Choice, OwnScript, Resources, Tracking};

const RUN: &str = "\u{1}run";

/// Gives the number of commands that it would measure.
pub fn adjust_all(text: &str) -> usize {
    let saved = |text: &str| {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(text.as_bytes()).map(|()| file).unwrap()
    };
    let Ok(script) = OwnScript::read(saved(text).path()) else { return 0 };
    let chosen = match script.choose(None) {
        Ok(Choice::Clear(one)) => vec![one],
        Ok(Choice::Among(several)) => several,
        Err(_) => return 0,
    };
    assert!(chosen.iter().all(|candidate| script.on_lines(&[*candidate.lines.start()]).is_ok()));
    let tracking = Tracking::new("/list".into(), "initial".into(), "/results".into());
    let lines = tracking.lines("perfrig".as_ref()).unwrap();
    let copy = script.adjust(&Resources::default(), &lines, &chosen, RUN);
    assert_eq!(copy.matches(RUN).count(), text.matches(RUN).count() + chosen.len());
    assert_eq!(Tracking::read(saved(&copy).path()).ok(), Some(tracking), "{copy}");

    // Only an `exec`, and the `-` of a trap, may go. The shell joins one that is quoted or split.
    let joined = text.replace(['\\', '\'', '"', '\r', '\n'], "");
    let hides_exec = joined.matches("exec").count() > text.matches("exec").count();
    let text = if hides_exec { &joined } else { text };
    let kept = text.replace("exec", "").replace(['-', '\r', '\n', '\u{feff}'], "");
    let mut rest = copy.chars();
    assert!(
        kept.chars().all(|wanted| rest.any(|character| character == wanted)),
        "text is lost:\n{copy}"
    );
    chosen.len()
}
