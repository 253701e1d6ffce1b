use super::{Panel, Plot, TIME_LABEL};

/// Okabe and Ito's, which people with colour blindness can tell apart.
const COLOURS: [&str; 6] = ["#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9"];
const LEFT: f64 = 90.0;
const WIDTH: f64 = 640.0;
const HEIGHT: f64 = 200.0;
const HEADING: f64 = 40.0;
/// With its title above and its time axis below.
const PANEL: f64 = HEIGHT + 85.0;

fn text(x: f64, y: f64, style: &str, text: &str) -> String {
    let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    format!("<text x=\"{x:.1}\" y=\"{y:.1}\" {style}>{text}</text>\n")
}

fn path(data: &str, style: &str) -> String {
    format!("<path d=\"{data}\" fill=\"none\" {style}/>\n")
}

impl Plot {
    pub fn svg(&self) -> String {
        let labels =
            self.panels.iter().flat_map(|panel| &panel.curves).map(|it| it.0.chars().count());
        let width = LEFT + WIDTH + 60.0 + 8.0 * labels.max().unwrap_or(0) as f64;
        let height = HEADING + PANEL * self.panels.len() as f64;
        let mut svg = format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" \
             viewBox=\"0 0 {width} {height}\" font-family=\"sans-serif\" font-size=\"12\">\n\
             <rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n"
        );
        svg += &text(LEFT, 26.0, "font-size=\"16\" font-weight=\"bold\"", &self.title);
        for (at, panel) in self.panels.iter().enumerate() {
            svg += &panel.svg(HEADING + 28.0 + PANEL * at as f64);
        }
        svg + "</svg>\n"
    }
}

impl Panel {
    fn svg(&self, top: f64) -> String {
        const GRID: &str = "stroke=\"#ddd\"";
        const CENTRED: &str = "text-anchor=\"middle\"";
        let (x, y) = (|share| LEFT + share * WIDTH, |share: f64| top + (1.0 - share) * HEIGHT);
        let mut svg = text(LEFT, top - 10.0, "font-weight=\"bold\"", &self.title);
        for (share, label) in self.value.ticks() {
            svg += &path(&format!("M{LEFT} {:.1}h{WIDTH}", y(share)), GRID);
            svg += &text(LEFT - 8.0, y(share) + 4.0, "text-anchor=\"end\"", &label);
        }
        for (share, label) in self.time.ticks() {
            svg += &path(&format!("M{:.1} {top}v{HEIGHT}", x(share)), GRID);
            svg += &text(x(share), y(0.0) + 18.0, CENTRED, &label);
        }
        svg += &text(x(0.5), y(0.0) + 38.0, CENTRED, TIME_LABEL);
        for (at, ((label, points), colour)) in self.curves.iter().zip(COLOURS).enumerate() {
            let style = format!(
                "stroke=\"{colour}\" stroke-width=\"1.5\" stroke-linecap=\"round\" stroke-linejoin=\"round\""
            );
            let steps = points.iter().map(|point| {
                let (x, y) = (x(self.time.share(point.seconds)), y(self.value.share(point.value)));
                // The short stroke makes a lone sample visible.
                if point.is_joined {
                    format!("L{x:.1} {y:.1}")
                } else {
                    format!("M{x:.1} {y:.1}h.5")
                }
            });
            svg += &path(&steps.collect::<String>(), &style);
            let line = top + 8.0 + 18.0 * at as f64;
            svg += &path(&format!("M{} {line}h20", x(1.0) + 16.0), &style);
            svg += &text(x(1.0) + 42.0, line + 4.0, "", label);
        }
        svg
    }
}
