//! Line charts as SVG, for backtests and benchmarks.

use std::fmt;
use std::ops::RangeInclusive;

use jiff::Timestamp;
use jiff::tz::TimeZone;

/// Okabe and Ito's colours, which stay apart for colour-blind readers.
const COLOURS: [&str; 8] =
    ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333", "#999999"];
const HEIGHT: f64 = 300.0;
// The margins around the plot, in pixels.
const LEFT: f64 = 64.0;
const RIGHT: f64 = 150.0;
const TOP: f64 = 36.0;
const BOTTOM: f64 = 48.0;

#[derive(Clone, Debug, Default)]
pub struct Chart {
    pub title: String,
    pub x: Axis,
    pub y: Axis,
    pub series: Vec<Series>,
    /// Labelled dashed lines across, at these `y`.
    pub thresholds: Vec<(f64, String)>,
    /// Shaded stretches of `x`.
    pub spans: Vec<RangeInclusive<f64>>,
}

#[derive(Clone, Debug, Default)]
pub struct Axis {
    pub label: String,
    pub scale: Scale,
}

#[derive(Clone, Debug, Default)]
pub enum Scale {
    #[default]
    Linear,
    /// Points that are not above zero are left out.
    Log,
    /// Unix seconds, labelled in this zone.
    Time(TimeZone),
}

#[derive(Clone, Debug, Default)]
pub struct Series {
    pub name: String,
    /// In order of `x`.
    pub points: Vec<(f64, f64)>,
}

/// One picture of `charts`, `columns` to a row, each `width` pixels wide.
pub fn document(charts: &[Chart], columns: usize, width: f64) -> impl fmt::Display {
    let columns = columns.max(1);
    let (total_width, total_height) =
        (width * columns as f64, HEIGHT * charts.len().div_ceil(columns) as f64);
    fmt::from_fn(move |f| {
        writeln!(
            f,
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{total_width}" height="{total_height}" font-family="sans-serif" font-size="12">"#
        )?;
        writeln!(f, r#"<rect width="100%" height="100%" fill="white"/>"#)?;
        for (index, chart) in charts.iter().enumerate() {
            let (left, top) = (width * (index % columns) as f64, HEIGHT * (index / columns) as f64);
            writeln!(f, r#"<g transform="translate({left},{top})">"#)?;
            chart.draw(width, f)?;
            writeln!(f, "</g>")?;
        }
        writeln!(f, "</svg>")
    })
}

fn label(f: &mut fmt::Formatter, (x, y): (f64, f64), style: &str, text: &str) -> fmt::Result {
    let text = crate::text::escape_markup(&crate::event::printable(text).to_string());
    writeln!(f, r#"<text x="{x:.1}" y="{y:.1}" {style}>{text}</text>"#)
}

/// Maps an axis's values to a range of pixels.
struct PixelAxis<'a> {
    scale: &'a Scale,
    low: f64,
    high: f64,
    pixels: (f64, f64),
}

impl<'a> PixelAxis<'a> {
    fn new(
        scale: &'a Scale,
        values: impl Iterator<Item = f64>,
        margin: f64,
        pixels: (f64, f64),
    ) -> Self {
        let mut axis = PixelAxis { scale, low: 0.0, high: 1.0, pixels };
        let linear = values.map(|value| axis.to_linear(value)).filter(|value| value.is_finite());
        let range = linear.map(|value| (value, value)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        let (low, high) = range.unwrap_or((0.0, 1.0));
        let margin = if high > low { (high - low) * margin } else { 1.0 };
        (axis.low, axis.high) = (low - margin, high + margin);
        axis
    }

    fn to_linear(&self, value: f64) -> f64 {
        if matches!(self.scale, Scale::Log) { value.log10() } else { value }
    }

    fn pixel(&self, value: f64) -> f64 {
        let share = (self.to_linear(value) - self.low) / (self.high - self.low);
        self.pixels.0 + share * (self.pixels.1 - self.pixels.0)
    }

    /// Round values within the range, with their labels.
    fn ticks(&self) -> Vec<(f64, String)> {
        let wanted = (self.high - self.low) / 7.0;
        let decade = 10_f64.powf(wanted.log10().floor());
        let round = [1.0, 2.0, 5.0, 10.0]
            .map(|n| n * decade)
            .into_iter()
            .find(|step| *step >= wanted)
            .unwrap_or(wanted);
        let every = |step: f64, shift: f64| {
            let first = ((self.low + shift) / step).ceil();
            (0..20)
                .map(move |n| (first + f64::from(n)) * step - shift)
                .take_while(|at| *at <= self.high)
        };
        let number = |value: f64| (value, format!("{}", (value * 1e6).round() / 1e6 + 0.0));
        match self.scale {
            Scale::Linear => every(round, 0.0).map(number).collect(),
            Scale::Log => {
                let within: &[f64] =
                    if self.high - self.low < 2.0 { &[1.0, 2.0, 5.0] } else { &[1.0] };
                let decades =
                    (self.low.floor() as i32..=self.high as i32).map(|power| 10_f64.powi(power));
                let values = decades.flat_map(|decade| within.iter().map(move |n| n * decade));
                values
                    .filter(|value| (self.low..=self.high).contains(&value.log10()))
                    .map(number)
                    .collect()
            }
            Scale::Time(zone) => {
                let time = |at: f64| Timestamp::from_second(at as i64).unwrap_or_default();
                let steps = [1.0, 10.0, 60.0, 300.0, 900.0, 3600.0, 10_800.0, 21_600.0, 43_200.0];
                let step = steps.into_iter().find(|step| *step >= wanted);
                let format = match step {
                    Some(..60.0) => "%H:%M:%S",
                    Some(_) => "%b %-d %H:%M",
                    None => "%Y-%m-%d",
                };
                // Daily ticks stand at noon, so that a change of the clocks cannot alter their dates.
                let shift = f64::from(zone.to_offset(time(self.low)).seconds())
                    + step.map_or(43_200.0, |_| 0.0);
                let ticks = every(step.unwrap_or((wanted / 86_400.0).ceil() * 86_400.0), shift);
                ticks
                    .map(|at| (at, zone.to_datetime(time(at)).strftime(format).to_string()))
                    .collect()
            }
        }
    }
}

impl Chart {
    fn draw(&self, width: f64, f: &mut fmt::Formatter) -> fmt::Result {
        let (right, bottom) = (width - RIGHT, HEIGHT - BOTTOM);
        let points = || self.series.iter().flat_map(|series| &series.points);
        let ends = self.spans.iter().flat_map(|span| [*span.start(), *span.end()]);
        let x = PixelAxis::new(
            &self.x.scale,
            points().map(|point| point.0).chain(ends),
            0.0,
            (LEFT, right),
        );
        let levels = points().map(|point| point.1).chain(self.thresholds.iter().map(|line| line.0));
        let y = PixelAxis::new(&self.y.scale, levels, 0.05, (bottom, TOP));

        label(f, (LEFT, 22.0), r#"font-size="14" font-weight="bold""#, &self.title)?;
        label(f, ((LEFT + right) / 2.0, HEIGHT - 12.0), r#"text-anchor="middle""#, &self.x.label)?;
        label(
            f,
            (-(TOP + bottom) / 2.0, 14.0),
            r#"text-anchor="middle" transform="rotate(-90)""#,
            &self.y.label,
        )?;
        for (value, text) in x.ticks() {
            writeln!(f, r##"<path d="M{:.1} {TOP}V{bottom}" stroke="#eee"/>"##, x.pixel(value))?;
            label(f, (x.pixel(value), bottom + 16.0), r#"text-anchor="middle""#, &text)?;
        }
        for (value, text) in y.ticks() {
            writeln!(f, r##"<path d="M{LEFT} {:.1}H{right}" stroke="#eee"/>"##, y.pixel(value))?;
            label(f, (LEFT - 6.0, y.pixel(value) + 4.0), r#"text-anchor="end""#, &text)?;
        }
        for span in &self.spans {
            let (left, span_width) =
                (x.pixel(*span.start()), x.pixel(*span.end()) - x.pixel(*span.start()));
            let (span_width, span_height) = (span_width.max(1.0), bottom - TOP);
            writeln!(
                f,
                r##"<rect x="{left:.1}" y="{TOP}" width="{span_width:.1}" height="{span_height}" fill="#e69f00" opacity="0.25"/>"##
            )?;
        }
        for (row, (series, colour)) in (0..).zip(self.series.iter().zip(COLOURS.iter().cycle())) {
            let pixels = series.points.iter().map(|point| (x.pixel(point.0), y.pixel(point.1)));
            let pixels = extremes_by_column(
                &pixels.filter(|(x, y)| x.is_finite() && y.is_finite()).collect::<Vec<_>>(),
            );
            write!(
                f,
                r#"<polyline fill="none" stroke="{colour}" stroke-width="1.3" stroke-linejoin="round" points=""#
            )?;
            pixels.iter().try_for_each(|(x, y)| write!(f, "{x:.1},{y:.1} "))?;
            writeln!(f, r#""/>"#)?;
            for (x, y) in pixels.iter().filter(|_| pixels.len() <= 24) {
                writeln!(f, r#"<circle cx="{x:.1}" cy="{y:.1}" r="2.5" fill="{colour}"/>"#)?;
            }
            label(
                f,
                (right + 10.0, TOP + 10.0 + 16.0 * f64::from(row)),
                &format!(r#"fill="{colour}""#),
                &series.name,
            )?;
        }
        for (value, text) in &self.thresholds {
            writeln!(
                f,
                r##"<path d="M{LEFT} {:.1}H{right}" stroke="#333" stroke-dasharray="5 4"/>"##,
                y.pixel(*value)
            )?;
            label(
                f,
                (LEFT + 4.0, y.pixel(*value) - 4.0),
                r#"stroke="white" stroke-width="3" paint-order="stroke""#,
                text,
            )?;
        }
        writeln!(f, r##"<path d="M{LEFT} {TOP}V{bottom}H{right}" fill="none" stroke="#888"/>"##)
    }
}

/// Keeps the lowest and the highest point of each column of pixels, so that a year of readings
/// makes a small file that still shows every peak.
fn extremes_by_column(pixels: &[(f64, f64)]) -> Vec<(f64, f64)> {
    let mut kept = Vec::new();
    for column in pixels.chunk_by(|a, b| a.0.floor() == b.0.floor()) {
        let by_height = |a: &usize, b: &usize| column[*a].1.total_cmp(&column[*b].1);
        let mut extremes =
            [(0..column.len()).min_by(by_height), (0..column.len()).max_by(by_height)];
        extremes.sort();
        kept.extend(extremes.into_iter().flatten().map(|index| column[index]));
    }
    kept.dedup();
    kept
}
