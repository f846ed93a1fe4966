//! What the configuration says about sources and sensors.

use std::path::PathBuf;

use serde::Deserialize;

use super::{Counter, Field, Format, Pattern, Register};
use crate::event::{Name, Unit, Zone};
use crate::time::Span;

/// One `[[source]]` table.
#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    pub transport: Transport,
    pub format: Format,
    /// The one sensor that it speaks for.
    pub sensor: Option<Name>,
    pub zone: Option<Zone>,
    pub fields: Vec<Field>,
    /// The units of values that come without one, at most one for each quantity.
    pub units: Vec<Unit>,
    /// The names of a `csv` source's columns, if it sends no header.
    pub columns: Vec<String>,
    pub stale_after: Option<Span>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Transport {
    /// `<prefix>/in/<sensor>`.
    Inbox {
        prefix: String,
    },
    Mqtt(Vec<Pattern>),
    Serial(Serial),
    Modbus(Modbus),
    OneWire(OneWire),
}

/// A serial port and its settings.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Port {
    pub path: PathBuf,
    pub baud: u32,
    pub data_bits: u8,
    pub parity: Parity,
    pub stop_bits: u8,
    pub hardware_flow_control: bool,
    /// The level to set DTR to. Left alone, it rises on opening, which resets many Arduinos.
    pub dtr: Option<bool>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Parity {
    #[default]
    #[serde(alias = "None", alias = "N", alias = "n")]
    None,
    #[serde(alias = "Even", alias = "E", alias = "e")]
    Even,
    #[serde(alias = "Odd", alias = "O", alias = "o")]
    Odd,
}

/// A device that sends lines of text. Commands include their line ends.
#[derive(Clone, Debug, PartialEq)]
pub struct Serial {
    pub port: Port,
    /// Sent after opening the port, and again when the device says that it has restarted.
    pub start: Vec<String>,
    /// Sent every `poll`.
    pub request: Vec<String>,
    pub poll: Option<Span>,
}

/// One device on a Modbus RTU bus. Sources with the same port share the bus.
#[derive(Clone, Debug, PartialEq)]
pub struct Modbus {
    pub port: Port,
    pub address: u8,
    pub poll: Span,
    pub timeout: Span,
    pub registers: Vec<Register>,
}

/// The temperature probes that Linux lists in a directory.
#[derive(Clone, Debug, PartialEq)]
pub struct OneWire {
    pub directory: PathBuf,
    pub poll: Span,
}

/// One `[sensor.NAME]` table.
#[derive(Clone, Debug, PartialEq)]
pub struct SensorEntry {
    pub name: Name,
    pub zone: Option<Zone>,
    /// What its source calls it.
    pub device: Option<String>,
    pub stale_after: Option<Span>,
    /// How its rain counter behaves, where that differs from what the source says.
    pub counter: Counter,
}

impl SensorEntry {
    pub fn new(name: Name) -> SensorEntry {
        let counter = Counter::default();
        SensorEntry { name, zone: None, device: None, stale_after: None, counter }
    }
}

impl Port {
    /// Eight data bits, no parity, one stop bit.
    pub fn new(path: impl Into<PathBuf>, baud: u32) -> Port {
        Port {
            path: path.into(),
            baud,
            data_bits: 8,
            parity: Parity::None,
            stop_bits: 1,
            hardware_flow_control: false,
            dtr: None,
        }
    }
}

impl Serial {
    /// A device as it comes from its maker.
    pub fn usual(path: impl Into<PathBuf>, format: Format) -> Serial {
        let (baud, start, request): (_, &[&str], &[&str]) = match format {
            // Polled, high resolution, metric.
            Format::Rg15 => (9600, &["P\n", "H\n", "M\n"], &["R\n"]),
            Format::Rg9 => (9600, &["P\n"], &["R\n"]),
            Format::Vaisala => (19_200, &[], &["0R1\r\n", "0R2\r\n", "0R3\r\n"]),
            Format::Nmea => (4800, &[], &[]),
            _ => (9600, &[], &[]),
        };
        let owned = |commands: &[&str]| commands.iter().map(|&text| text.to_owned()).collect();
        Serial {
            port: Port::new(path, baud),
            start: owned(start),
            request: owned(request),
            poll: (!request.is_empty()).then_some(Source::USUAL_POLL),
        }
    }
}

impl Source {
    pub const USUAL_POLL: Span = Span::seconds(10);

    pub fn new(transport: Transport, format: Format) -> Source {
        let (fields, units, columns) = Default::default();
        let (sensor, zone, stale_after) = (None, None, None);
        Source { transport, format, sensor, zone, fields, units, columns, stale_after }
    }

    /// The `json` source that is always there.
    pub fn inbox(prefix: &str) -> Source {
        Source::new(Transport::Inbox { prefix: prefix.to_owned() }, Format::Json)
    }

    /// What status and logs call it.
    pub fn label(&self) -> String {
        match &self.transport {
            Transport::Inbox { prefix } => format!("{prefix}/in/{{sensor}}"),
            Transport::Mqtt(patterns) => match &patterns[..] {
                [pattern] => pattern.to_string(),
                _ => format!("{} topics", self.format),
            },
            Transport::Serial(serial) => serial.port.path.display().to_string(),
            Transport::Modbus(it) => format!("{} address {}", it.port.path.display(), it.address),
            Transport::OneWire(bus) => bus.directory.display().to_string(),
        }
    }

    pub(super) fn is_inbox(&self) -> bool {
        matches!(self.transport, Transport::Inbox { .. })
    }

    /// Whether its topics differ in the level that would name an attribute.
    pub fn has_attribute_in_topic(&self) -> bool {
        matches!(&self.transport, Transport::Mqtt(topics) if topics.iter().any(Pattern::varies_attribute))
    }

    pub fn captures_sensor(&self) -> bool {
        matches!(&self.transport, Transport::Mqtt(topics) if topics.iter().any(Pattern::captures_sensor))
    }

    pub fn is_wired(&self) -> bool {
        !matches!(self.transport, Transport::Inbox { .. } | Transport::Mqtt(_))
    }

    /// How often the gateway asks it for a reading.
    pub fn poll(&self) -> Option<Span> {
        match &self.transport {
            Transport::Inbox { .. } | Transport::Mqtt(_) => None,
            Transport::Serial(serial) => serial.poll,
            Transport::Modbus(device) => Some(device.poll),
            Transport::OneWire(bus) => Some(bus.poll),
        }
    }

    /// Its own `stale_after`, or else three missed polls but at least a minute.
    pub(super) fn silence_limit(&self) -> Option<Span> {
        self.stale_after.or(self.poll().map(|poll| Span(poll.0 * 3).max(Span::minutes(1))))
    }
}
