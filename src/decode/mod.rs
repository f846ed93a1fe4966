//! Turns what devices send into readings.
//!
//! ```text
//! topic ─router→ source ─┬─ bytes ─format→ extracted keys ─rules─┬→ readings
//!                        └─ typed samples ─point map─────────────┘
//! ```
//!
//! A file under `formats` knows one wire format and extracts keys and raw values from it. Which key
//! is which attribute, and in which unit, is data: the format's own keys, then the source's `fields`.

mod decoder;
mod discovery;
mod extracted;
mod field;
mod format;
mod formats;
mod intake;
mod keys;
mod lines;
mod number;
mod points;
mod rain;
mod reach;
mod reading;
mod recording;
mod refusal;
mod repeats;
mod router;
mod source;
mod stated_units;
mod status;
mod timestamp;
mod topic;
mod units;
mod unread;
mod vocabulary;

use bytes::Bytes;

pub use field::{Counter, Field};
pub use format::Format;
pub use formats::{Naming, Payload, SerialDefaults, Spec};
pub use intake::{Intake, Sink};
pub use lines::Lines;
pub use points::{BusUnit, Overdue, Point, PointSensor, PointValue, Points, Sample};
pub use reach::{Reach, outages};
pub use recording::{
    BadRecording, Decimal, DeviceNames, ReadOptions, Recording, RecordingFile, text_cell,
    write_reading,
};
pub use refusal::{Cause, Refusal};
pub use source::{SensorEntry, Source, Transport};
pub use status::{IntakeStatus, RefusalSummary, SourceReport, SourceState, UnnamedDevice};
pub use timestamp::{DateOrder, written_day};
pub use topic::{BadPattern, Pattern};
pub use unread::UnreadKey;
pub(crate) use vocabulary::attribute_name;

/// The longest line from a serial port.
pub const MAX_LINE_BYTES: usize = 16 * 1024;
/// The largest MQTT payload, and the longest line of a recording.
pub const MAX_PAYLOAD_BYTES: usize = 256 * 1024;

/// The MQTT filters that these sources need. They may overlap.
pub fn filters(sources: &[Source]) -> Vec<String> {
    let patterns = sources.iter().flat_map(Source::patterns);
    let of_values = patterns.map(|pattern| pattern.filter().collect::<Vec<_>>().join("/"));
    let of_units = sources.iter().filter_map(Source::unit_statements);
    of_values.chain(of_units.map(|statements| statements.filter.to_owned())).collect()
}

/// Something from the task that serves a wired source.
#[derive(Clone, Debug, PartialEq)]
pub struct Arrival {
    /// The source's place among the wired ones, in the order of the configuration.
    pub source: usize,
    pub received: Received,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Received {
    Connected,
    /// The port is gone or cannot be opened, and why.
    Disconnected(String),
    /// The device has stopped answering, and how. Its sensors keep their limits of silence.
    Unreachable(String),
    /// The device is on the network of this name, behind a router, or on no such network.
    Located(Option<String>),
    /// A line without its end.
    Line(Bytes),
    /// What a 1-Wire probe's file held.
    Probe {
        id: String,
        file: Bytes,
        /// Whether the bus lists no other probe.
        is_only: bool,
    },
    /// Values from a bus, which were read together.
    Points(Vec<Sample>),
    /// Input that the task could not use, or the reason why there is none.
    Failed(Cause, Bytes),
}
