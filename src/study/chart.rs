//! Charts of fractions, as SVG that stands alone, in light and dark.
//!
//! This file works out where everything goes, and `templates/chart.svg` draws it.

use std::fmt::{self, Display, Formatter};

use askama::Template;

use crate::report::markup::filters;

/// Okabe and Ito's colours, which stay apart for colour-blind readers, and a grey.
const COLOURS: [&str; 7] = [
    "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#888888",
];

/// Shapes on a canvas that is 760 units wide. Later shapes cover earlier ones.
#[derive(Template)]
#[template(path = "chart.svg")]
struct Drawing {
    title: String,
    height: f64,
    shapes: Vec<Shape>,
}

enum Shape {
    Text {
        baseline: Point,
        /// `start`, `middle` or `end`.
        anchor: &'static str,
        text: String,
    },
    Line {
        from: Point,
        to: Point,
        opacity: f64,
    },
    Rectangle {
        corner: Point,
        width: f64,
        height: f64,
        colour: &'static str,
    },
    Curve {
        points: Vec<Point>,
        colour: &'static str,
    },
    Dot {
        centre: Point,
        colour: &'static str,
    },
}

/// From the top left corner of the canvas.
#[derive(Clone, Copy)]
struct Point {
    x: f64,
    y: f64,
}

impl Point {
    const fn new(x: f64, y: f64) -> Self {
        Self { x, y }
    }

    fn shifted(self, right: f64, down: f64) -> Self {
        Self::new(self.x + right, self.y + down)
    }
}

impl Drawing {
    fn new(title: String, height: f64) -> Self {
        Self {
            title,
            height,
            shapes: Vec::new(),
        }
    }

    /// Adds text whose letters are centred on the height of `at`.
    fn text(&mut self, at: Point, anchor: &'static str, text: &str) {
        const HALF_LETTER_HEIGHT: f64 = 4.5;
        self.shapes.push(Shape::Text {
            baseline: at.shifted(0.0, HALF_LETTER_HEIGHT),
            anchor,
            text: text.into(),
        });
    }

    fn line(&mut self, from: Point, to: Point, opacity: f64) {
        self.shapes.push(Shape::Line { from, to, opacity });
    }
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
        const ROW_HEIGHT: f64 = 28.0;
        let mut drawing = Drawing::new(self.title.into(), ROW_HEIGHT * self.bars.len() as f64);
        for (row, bar) in self.bars.iter().enumerate() {
            bar.draw(&mut drawing, ROW_HEIGHT * (row as f64 + 0.5));
        }
        drawing.fmt(f)
    }
}

impl Bar {
    const LEFT: f64 = 270.0;
    const FULL_WIDTH: f64 = 330.0;
    const HEIGHT: f64 = 18.0;
    const BACKGROUND: &str = "#8882";
    const TEXT_GAP: f64 = 10.0;
    /// Half the height of the strokes at the ends of an interval.
    const WHISKER: f64 = 5.0;

    /// Where `value` lies on the bar whose middle is at height `y`.
    fn point(value: f64, y: f64) -> Point {
        Point::new(Self::LEFT + Self::FULL_WIDTH * value.clamp(0.0, 1.0), y)
    }

    fn rectangle(value: f64, y: f64, colour: &'static str) -> Shape {
        Shape::Rectangle {
            corner: Point::new(Self::LEFT, y - Self::HEIGHT / 2.0),
            width: Self::point(value, y).x - Self::LEFT,
            height: Self::HEIGHT,
            colour,
        }
    }

    fn draw(&self, drawing: &mut Drawing, y: f64) {
        let name_end = Self::point(0.0, y).shifted(-Self::TEXT_GAP, 0.0);
        drawing.text(name_end, "end", &self.name);
        drawing.shapes.extend([
            Self::rectangle(1.0, y, Self::BACKGROUND),
            Self::rectangle(self.value, y, colour_of(self.group)),
        ]);

        let mut figure = format!("{:.1}%", 100.0 * self.value);
        if let Some([low, high]) = self.interval {
            drawing.line(Self::point(low, y), Self::point(high, y), 1.0);
            for end in [low, high] {
                let top = Self::point(end, y - Self::WHISKER);
                let bottom = Self::point(end, y + Self::WHISKER);
                drawing.line(top, bottom, 1.0);
            }
            figure += &format!(" ({:.0} to {:.0})", 100.0 * low, 100.0 * high);
        }
        let figure_start = Self::point(1.0, y).shifted(Self::TEXT_GAP, 0.0);
        drawing.text(figure_start, "start", &figure);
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
    /// Each is `[x, y]`.
    pub points: Vec<[f64; 2]>,
    /// Whether a line joins the points.
    pub joined: bool,
}

impl Lines<'_> {
    const HEIGHT: f64 = 290.0;
    const Y_NAME: Point = Point::new(10.0, 10.0);
    const X_NAME: Point = Point::new(295.0, 278.0);
    const LEGEND: Point = Point::new(560.0, 40.0);
    const LEGEND_ROW_HEIGHT: f64 = 22.0;
    const LEGEND_TEXT_GAP: f64 = 12.0;
}

impl Display for Lines<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let title = format!("{} against {}", self.y_name, self.x_name);
        let mut drawing = Drawing::new(title, Self::HEIGHT);
        drawing.text(Self::Y_NAME, "start", self.y_name);
        drawing.text(Self::X_NAME, "middle", self.x_name);
        let axes = Axes::around(&self.series);
        axes.draw(&mut drawing);

        for (row, series) in self.series.iter().enumerate() {
            let colour = colour_of(row);
            let points = series.points.iter().map(|&[x, y]| axes.point(x, y));
            if series.joined {
                let points = points.collect();
                drawing.shapes.push(Shape::Curve { points, colour });
            } else {
                let dots = points.map(|centre| Shape::Dot { centre, colour });
                drawing.shapes.extend(dots);
            }
            let centre = Self::LEGEND.shifted(0.0, Self::LEGEND_ROW_HEIGHT * row as f64);
            drawing.shapes.push(Shape::Dot { centre, colour });
            let name_start = centre.shifted(Self::LEGEND_TEXT_GAP, 0.0);
            drawing.text(name_start, "start", &series.name);
        }
        drawing.fmt(f)
    }
}

/// The y axis goes from 0 to 1, and the x axis from 0 to `steps` times `step`.
struct Axes {
    step: f64,
    steps: f64,
}

impl Axes {
    const ORIGIN: Point = Point::new(55.0, 240.0);
    const WIDTH: f64 = 480.0;
    const HEIGHT: f64 = 205.0;
    const MAX_STEPS: f64 = 5.0;
    const GRID_OPACITY: f64 = 0.15;
    const Y_TEXT_GAP: f64 = 8.0;
    const X_TEXT_GAP: f64 = 15.0;

    fn around(series: &[Series]) -> Self {
        let points = series.iter().flat_map(|series| &series.points);
        let max_x = points.map(|&[x, _]| x).fold(1.0, f64::max);
        let step = round_step(max_x / Self::MAX_STEPS);
        Self {
            step,
            steps: (max_x / step).ceil(),
        }
    }

    fn end(&self) -> f64 {
        self.steps * self.step
    }

    fn point(&self, x: f64, y: f64) -> Point {
        Self::ORIGIN.shifted(Self::WIDTH * x / self.end(), -Self::HEIGHT * y)
    }

    fn draw(&self, drawing: &mut Drawing) {
        for percent in [0, 25, 50, 75, 100] {
            let y = f64::from(percent) / 100.0;
            let left = self.point(0.0, y);
            drawing.line(left, self.point(self.end(), y), Self::GRID_OPACITY);
            let text_end = left.shifted(-Self::Y_TEXT_GAP, 0.0);
            drawing.text(text_end, "end", &format!("{percent}%"));
        }
        for tick in 0..=self.steps as usize {
            let x = tick as f64 * self.step;
            let below = self.point(x, 0.0).shifted(0.0, Self::X_TEXT_GAP);
            // As an f32, three times 0.2 is written as 0.6.
            drawing.text(below, "middle", &(x as f32).to_string());
        }
    }
}

fn colour_of(group: usize) -> &'static str {
    COLOURS[group % COLOURS.len()]
}

/// The smallest of 1, 2 and 5 times a power of ten that is at least `min`.
fn round_step(min: f64) -> f64 {
    let power = 10f64.powf(min.log10().floor());
    [1.0, 2.0, 5.0]
        .into_iter()
        .map(|factor| factor * power)
        .find(|&step| step >= min)
        .unwrap_or(10.0 * power)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_in_names_is_escaped() {
        let name = "<a b=\"c\">&\x01";
        let bar = Bar {
            name: name.into(),
            value: 0.5,
            interval: None,
            group: 0,
        };
        let chart = Bars {
            title: name,
            bars: vec![bar],
        };
        let escaped = ">&#60;a b=&#34;c&#34;&#62;&#38;\u{fffd}<";
        assert_eq!(chart.to_string().matches(escaped).count(), 2);
    }
}
