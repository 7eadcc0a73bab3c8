//! Charts of fractions, as SVG that stands alone or inside a page, in light and dark.

use std::fmt::{self, Display, Formatter};

use super::markup::Text;

/// Okabe and Ito's colours, which stay apart for colour-blind readers.
const COLOURS: [&str; 7] = [
    "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#888888",
];
const WIDTH: f64 = 760.0;

fn open(f: &mut Formatter, title: &str, height: f64) -> fmt::Result {
    write!(
        f,
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" role="img" font-family="system-ui,sans-serif" font-size="13" fill="currentColor"><title>{}</title>"#,
        Text(title)
    )
}

fn label(f: &mut Formatter, [x, y]: [f64; 2], anchor: &str, text: &str) -> fmt::Result {
    write!(
        f,
        r#"<text x="{x:.1}" y="{:.1}" text-anchor="{anchor}">{}</text>"#,
        y + 4.5,
        Text(text)
    )
}

fn rule(f: &mut Formatter, [x, y]: [f64; 2], [to_x, to_y]: [f64; 2], opacity: f64) -> fmt::Result {
    write!(
        f,
        r#"<path d="M{x:.1} {y:.1}L{to_x:.1} {to_y:.1}" stroke="currentColor" opacity="{opacity}"/>"#
    )
}

/// Horizontal bars from 0 to 100%.
pub struct Bars<'a> {
    pub title: &'a str,
    pub bars: Vec<Bar>,
}

pub struct Bar {
    pub name: String,
    pub value: f64,
    pub interval: Option<[f64; 2]>,
    /// Bars of one group share a colour.
    pub group: usize,
}

impl Display for Bars<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        const ROW: f64 = 28.0;
        let x = |value: f64| 270.0 + 330.0 * value.clamp(0.0, 1.0);
        open(f, self.title, ROW * self.bars.len() as f64)?;
        for (
            nth,
            Bar {
                name,
                value,
                interval,
                group,
            },
        ) in self.bars.iter().enumerate()
        {
            let y = ROW * (nth as f64 + 0.5);
            label(f, [x(0.0) - 10.0, y], "end", name)?;
            for (end, fill) in [(1.0, "#8882"), (*value, COLOURS[group % COLOURS.len()])] {
                let (left, top, width) = (x(0.0), y - 9.0, x(end) - x(0.0));
                write!(
                    f,
                    r#"<rect x="{left}" y="{top}" width="{width:.1}" height="18" fill="{fill}"/>"#
                )?;
            }
            let mut figure = format!("{:.1}%", 100.0 * value);
            if let Some([low, high]) = *interval {
                rule(f, [x(low), y], [x(high), y], 1.0)?;
                [low, high]
                    .iter()
                    .try_for_each(|&end| rule(f, [x(end), y - 5.0], [x(end), y + 5.0], 1.0))?;
                figure += &format!(" ({:.0} to {:.0})", 100.0 * low, 100.0 * high);
            }
            label(f, [x(1.0) + 10.0, y], "start", &figure)?;
        }
        f.write_str("</svg>")
    }
}

/// A fraction against any quantity from 0 up.
pub struct Lines<'a> {
    pub y_name: &'a str,
    pub x_name: &'a str,
    pub series: Vec<Series>,
}

pub struct Series {
    pub name: String,
    pub points: Vec<[f64; 2]>,
    /// Whether a line joins the points.
    pub joined: bool,
}

impl Display for Lines<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let widest = self
            .series
            .iter()
            .flat_map(|series| &series.points)
            .fold(1.0, |most, point| point[0].max(most));
        let step = round_step(widest / 5.0);
        let ticks = (widest / step).ceil();
        let at = |[x, y]: [f64; 2]| [55.0 + 480.0 * x / (ticks * step), 240.0 - 205.0 * y];
        open(
            f,
            &format!("{} against {}", self.y_name, self.x_name),
            290.0,
        )?;
        label(f, [10.0, 10.0], "start", self.y_name)?;
        label(f, [295.0, 278.0], "middle", self.x_name)?;
        for percent in (0..=100).step_by(25) {
            let [left, right] = [0.0, ticks * step].map(|x| at([x, f64::from(percent) / 100.0]));
            rule(f, left, right, 0.15)?;
            label(f, [left[0] - 8.0, left[1]], "end", &format!("{percent}%"))?;
        }
        for tick in (0..=ticks as usize).map(|nth| nth as f64 * step) {
            label(
                f,
                [at([tick, 0.0])[0], 255.0],
                "middle",
                &(tick as f32).to_string(),
            )?;
        }
        for (
            nth,
            Series {
                name,
                points,
                joined,
            },
        ) in self.series.iter().enumerate()
        {
            let (colour, legend) = (
                COLOURS[nth % COLOURS.len()],
                [560.0, 40.0 + 22.0 * nth as f64],
            );
            let points: Vec<[f64; 2]> = points.iter().copied().map(at).collect();
            if *joined {
                let path: Vec<String> = points
                    .iter()
                    .map(|[x, y]| format!("{x:.1},{y:.1}"))
                    .collect();
                write!(
                    f,
                    r#"<polyline points="{}" fill="none" stroke="{colour}" stroke-width="2"/>"#,
                    path.join(" ")
                )?;
            }
            for [x, y] in points.iter().filter(|_| !joined).chain([&legend]) {
                write!(
                    f,
                    r#"<circle cx="{x:.1}" cy="{y:.1}" r="4.5" fill="{colour}" opacity="0.85"/>"#
                )?;
            }
            label(f, [legend[0] + 12.0, legend[1]], "start", name)?;
        }
        f.write_str("</svg>")
    }
}

/// The least of 1, 2 and 5 times a power of ten that is no less than `least`.
fn round_step(least: f64) -> f64 {
    let power = 10f64.powf(least.log10().floor());
    [1.0, 2.0, 5.0]
        .into_iter()
        .map(|factor| factor * power)
        .find(|&step| step >= least)
        .unwrap_or(10.0 * power)
}
