use std::sync::Arc;

use parking_lot::Mutex;

const LONGEST_LINE: usize = 500;

/// Shows each warning once, as one line, when it arises, and keeps it for the experiment.
#[derive(Clone)]
pub struct Warnings {
    shown: Arc<Mutex<Vec<String>>>,
    hidden: Arc<Mutex<Vec<String>>>,
    show: fn(&str),
}

impl Warnings {
    /// `show` is called from any thread.
    pub fn new(show: fn(&str)) -> Self {
        Self { shown: Arc::default(), hidden: Arc::default(), show }
    }

    /// Masks these words from here on, since others may read a job's output.
    pub fn hide(&self, words: impl IntoIterator<Item = String>) {
        let mut hidden = self.hidden.lock();
        hidden.extend(words);
        hidden.sort();
        hidden.dedup();
    }

    /// Gives the line, unless it has been shown before.
    pub fn warn(&self, text: &str) -> Option<String> {
        let mut text = text.to_owned();
        perfrig_experiment::privacy::mask_known(&mut text, &self.hidden.lock());
        let visible = |character: char| if character.is_control() { ' ' } else { character };
        let line: String = text.trim().chars().map(visible).take(LONGEST_LINE).collect();
        let mut shown = self.shown.lock();
        if shown.contains(&line) {
            return None;
        }
        shown.push(line.clone());
        drop(shown);
        (self.show)(&line);
        Some(line)
    }

    pub fn all(&self) -> Vec<String> {
        self.shown.lock().clone()
    }
}
