//! Draws with plain ASCII, which also survives a job's log file.

use super::{Panel, Plot, TIME_LABEL};

const MARKS: [char; 6] = ['*', '+', 'o', 'x', '#', '@'];
const FEWEST_ROWS: usize = 12;

impl Plot {
    /// The axes fit into `width` characters.
    pub fn text(&self, width: usize) -> String {
        self.panels
            .iter()
            .fold(format!("{}\n", self.title), |text, panel| text + &panel.text(width))
    }
}

impl Panel {
    fn text(&self, width: usize) -> String {
        let margin = self.value.ticks().map(|tick| tick.1.len()).max().unwrap_or(0);
        let columns = width.saturating_sub(margin + 8).clamp(30, 400);
        // So that each tick falls on a row.
        let rows = FEWEST_ROWS.next_multiple_of(self.value.steps);
        let mut grid = vec![vec![' '; columns + 1]; rows + 1];
        for ((_, points), mark) in self.curves.iter().zip(MARKS) {
            let mut from = (0.0, 0.0);
            for point in points {
                let x = self.time.share(point.seconds) * columns as f64;
                let y = (1.0 - self.value.share(point.value)) * rows as f64;
                let (dx, dy) = if point.is_joined { (from.0 - x, from.1 - y) } else { (0.0, 0.0) };
                let steps = dx.abs().max(dy.abs()).ceil().max(1.0);
                for share in (0..steps as usize).map(|step| step as f64 / steps) {
                    grid[(y + dy * share).round() as usize][(x + dx * share).round() as usize] =
                        mark;
                }
                from = (x, y);
            }
        }

        let mut labels = vec![String::new(); rows + 1];
        for (share, label) in self.value.ticks() {
            labels[((1.0 - share) * rows as f64).round() as usize] = label;
        }
        let mut text = format!("\n{}\n", self.title);
        for (label, row) in labels.iter().zip(grid) {
            text += &format!("{label:>margin$} |{}\n", String::from_iter(row).trim_end());
        }
        let (mut axis, mut times) = (vec!['-'; columns + 1], String::new());
        for (share, label) in self.time.ticks() {
            let column = (share * columns as f64).round() as usize;
            axis[column] = '+';
            if times.is_empty() || times.len() < column {
                times = format!("{times:column$}{label}");
            }
        }
        let indent = " ".repeat(margin + 2);
        text += &format!(
            "{indent}{}\n{indent}{times}\n{indent}{TIME_LABEL}\n",
            String::from_iter(axis)
        );
        for ((label, _), mark) in self.curves.iter().zip(MARKS) {
            text += &format!("{indent}{mark} {label}\n");
        }
        text
    }
}
