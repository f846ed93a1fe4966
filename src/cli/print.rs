//! Output for people and for scripts.

use std::io::{self, BufWriter, StdoutLock, Write};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;

use crate::event::printable;
use crate::time::Span;

#[derive(Clone, Copy, clap::Args)]
pub struct Format {
    /// Print JSON, for scripts
    #[arg(long, global = true)]
    pub json: bool,
}

pub type Out = BufWriter<StdoutLock<'static>>;

pub fn stdout() -> Out {
    BufWriter::with_capacity(1 << 16, io::stdout().lock())
}

pub fn json_line(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *out, value)?;
    out.write_all(b"\n")
}

impl Format {
    /// Prints `value` as a line of JSON, or else as `describe` writes it.
    pub fn print<T: Serialize>(
        self,
        value: &T,
        describe: impl FnOnce(&mut Out, &T) -> io::Result<()>,
    ) -> anyhow::Result<()> {
        let mut out = stdout();
        if self.json { json_line(&mut out, value) } else { describe(&mut out, value) }?;
        Ok(out.flush()?)
    }
}

/// Rows under a heading, in columns; nothing at all without rows.
pub fn table<const N: usize>(
    out: &mut impl Write,
    heading: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> io::Result<()> {
    let rows = rows.into_iter().map(|row| row.map(|cell| printable(&cell).to_string()));
    let rows: Vec<_> = std::iter::once(heading.map(str::to_owned)).chain(rows).collect();
    // One very long cell must not push its whole column off the screen.
    let width = |column: usize| {
        rows.iter().map(|row| row[column].chars().count()).filter(|width| *width <= 60).max()
    };
    let widths: [usize; N] = std::array::from_fn(|column| width(column).unwrap_or_default());
    for row in rows.iter().filter(|_| rows.len() > 1) {
        let line: String =
            row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        writeln!(out, "{}", line.trim_end())?;
    }
    Ok(())
}

/// A bar on standard error, if that is a terminal.
pub fn progress(task: &'static str, length: u64) -> anyhow::Result<ProgressBar> {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {percent}%")?;
    Ok(ProgressBar::new(length)
        .with_style(style)
        .with_message(task)
        .with_finish(ProgressFinish::AndClear))
}

/// A bar for [`set_share`], unless lines scroll by on a terminal: it would cut into them.
pub fn progress_beside_output(task: &'static str) -> anyhow::Result<ProgressBar> {
    match io::IsTerminal::is_terminal(&io::stdout()) {
        true => Ok(ProgressBar::hidden()),
        false => progress(task, 1000),
    }
}

/// Shows that this much is done, from 0 to 1.
pub fn set_share(bar: &ProgressBar, share: f64) {
    bar.set_position((share * bar.length().unwrap_or_default() as f64) as u64);
}

/// `1 sensor`, `2 sensors`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// `desk` for a sensor of the gateway `here`, and `south/desk` for another's.
pub fn sensor_key(here: &str, gateway: &str, sensor: &str) -> String {
    if gateway == here { sensor.to_owned() } else { format!("{gateway}/{sensor}") }
}

/// `3m 20s ago` or `in 2h 5m`.
pub fn relative(time: Timestamp) -> String {
    let ahead = time.duration_since(Timestamp::now());
    let span = rough(Span::seconds(ahead.as_secs().abs()));
    if ahead.is_positive() { format!("in {span}") } else { format!("{span} ago") }
}

/// A length of time in its two largest units.
pub fn rough(span: Span) -> String {
    match span.0 / 1000 {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m {}s", seconds / 60, seconds % 60),
        seconds @ ..86_400 => format!("{}h {}m", seconds / 3600, seconds / 60 % 60),
        seconds => format!("{}d {}h", seconds / 86_400, seconds / 3600 % 24),
    }
}

/// The time on this machine's clock, and how far off that is.
pub fn moment(time: Timestamp) -> String {
    let local = time.to_zoned_datetime(TimeZone::system());
    format!("{} ({})", local.strftime("%Y-%m-%d %H:%M:%S %Z"), relative(time))
}

/// A name that may be missing, for a table.
pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".to_owned(), |value| value.to_string())
}
