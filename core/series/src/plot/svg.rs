use askama::Template;

use super::{Panel, Plot, Point, TIME_LABEL};

/// Okabe and Ito's, which people with colour blindness can tell apart.
const COLOURS: [&str; 6] = ["#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9"];
const LEFT: usize = 90;
const WIDTH: usize = 640;
const HEIGHT: usize = 200;
const HEADING: usize = 40;
/// With its title above and its time axis below.
const PANEL: usize = HEIGHT + 85;

#[derive(Template)]
#[template(path = "plot.svg")]
struct Svg<'a> {
    plot: &'a Plot,
    width: usize,
    height: usize,
}

fn x(share: f64) -> String {
    format!("{:.1}", LEFT as f64 + share * WIDTH as f64)
}

fn y(top: usize, share: f64) -> String {
    format!("{:.1}", top as f64 + (1.0 - share) * HEIGHT as f64)
}

impl Plot {
    pub fn svg(&self) -> String {
        let curves = self.panels.iter().flat_map(|panel| &panel.curves);
        let longest_label = curves.map(|(label, _)| label.chars().count()).max().unwrap_or(0);
        let width = LEFT + WIDTH + 60 + 8 * longest_label;
        Svg { plot: self, width, height: HEADING + PANEL * self.panels.len() }.to_string()
    }
}

impl Panel {
    fn path(&self, top: usize, points: &[Point]) -> String {
        let step = |point: &Point| {
            let (x, y) = (x(self.time.share(point.seconds)), y(top, self.value.share(point.value)));
            // The short stroke makes a lone sample visible.
            if point.is_joined { format!("L{x} {y}") } else { format!("M{x} {y}h.5") }
        };
        points.iter().map(step).collect()
    }
}
