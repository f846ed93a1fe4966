//! `eaves decode`: the events in raw device output.

use std::fs::File;
use std::io::{self, BufWriter, Read, StdoutLock, Write};
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::Context;
use bytes::Bytes;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::Usage;
use super::recording::Mapping;
use crate::decode::{
    Arrival, Format, Intake, Lines, MAX_PAYLOAD_BYTES, Pattern, Payload, Received, Refusal, Sink,
    Source, Transport,
};
use crate::event::{Attribute, Event, Kind, Origin, Schema};
use crate::sensors::{Registry, SensorId};
use crate::time::{Now, Span};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// json, text, csv, value, nmea, rg15, rg9, vaisala, ds18b20, zigbee2mqtt, tasmota, shelly,
    /// esphome, rtl_433, senml, weewx, ecowitt, ttn or chirpstack
    #[arg(long, short)]
    format: Format,
    /// Lines as the device sends them, or `topic payload` as `mosquitto_sub -v` prints them
    /// [default: standard input]
    file: Option<PathBuf>,
    /// The pattern of the topics, such as 'home/{zone}/{sensor}' [default: the format's usual one]
    #[arg(long, value_name = "PATTERN")]
    topic: Vec<Pattern>,
    #[command(flatten)]
    mapping: Mapping,
}

/// What some formats offer besides the built-in attributes, shown without being declared.
const EXTRAS: [(&str, &str); 3] =
    [("water_temperature", "°C"), ("rain_event", "mm"), ("rain_level", "")];

pub fn run(args: Args) -> anyhow::Result<()> {
    if args.format.payload == Payload::Points {
        let fix = "configure the device, then see `eaves watch` and `eaves status`";
        return Err(
            Usage(format!("a Modbus reply means nothing without its request; {fix}")).into()
        );
    }
    let mut schema = Schema::default();
    for (name, unit) in EXTRAS {
        schema.declare(Attribute::new(name, Kind::Number, unit))?;
    }
    let file = args.file.as_ref().filter(|path| path.as_os_str() != "-");
    let name = file.map_or("input".to_owned(), |path| path.display().to_string());
    let input: Box<dyn Read + Send> = match file {
        Some(path) => Box::new(File::open(path).with_context(|| format!("cannot open {name}"))?),
        None => Box::new(io::stdin()),
    };
    let (sources, schema) = (sources(&args, &schema)?, Arc::new(schema));
    let mut intake = Intake::new(schema.clone(), TimeZone::system(), sources).for_capture();
    let mut registry = Registry::default();
    intake.reconcile(&[], &mut registry);
    let mut decoding = Decoding {
        format: args.format,
        intake,
        unfinished: Vec::new(),
        printer: Printer {
            name: &name,
            registry,
            schema,
            out: BufWriter::new(io::stdout().lock()),
            line: 0,
            error: None,
        },
    };
    decoding.read_all(read_in_background(input))
}

/// One source for lines without a topic, and one for those with.
fn sources(args: &Args, schema: &Schema) -> anyhow::Result<Vec<Source>> {
    let Mapping { unit, columns, sensor, zone, .. } = &args.mapping;
    let mut topics = args.topic.clone();
    if topics.is_empty() {
        let all = args.format.topics.iter().chain(args.format.trial_topics);
        topics = all.map(|topic| topic.parse()).collect::<Result<_, _>>()?;
    }
    let wired = Source {
        sensor: sensor.clone(),
        zone: zone.clone(),
        fields: args.mapping.fields(schema)?,
        units: unit.clone(),
        columns: columns.clone(),
        ..Source::new(Transport::Wired { label: "input".to_owned(), poll: None }, args.format)
    };
    Ok(vec![Source { transport: Transport::Mqtt(topics), ..wired.clone() }, wired])
}

/// On a thread, so that gathering can end on time while a pipe is quiet.
fn read_in_background(input: impl Read + Send + 'static) -> mpsc::Receiver<io::Result<Vec<u8>>> {
    let (sender, chunks) = mpsc::sync_channel(4);
    std::thread::spawn(move || {
        let mut text = crate::text::decoded(input);
        loop {
            let mut chunk = vec![0; 64 * 1024];
            let read = text.read(&mut chunk).map(|length| chunk.truncate(length));
            let is_last = read.is_err() || chunk.is_empty();
            if sender.send(read.map(|()| chunk)).is_err() || is_last {
                return;
            }
        }
    });
    chunks
}

struct Decoding<'a> {
    format: Format,
    intake: Intake,
    /// The lines so far of a message that has several.
    unfinished: Vec<u8>,
    printer: Printer<'a>,
}

impl Decoding<'_> {
    fn read_all(&mut self, chunks: mpsc::Receiver<io::Result<Vec<u8>>>) -> anyhow::Result<()> {
        let mut lines = Lines::new(MAX_PAYLOAD_BYTES);
        let mut now = Now::recorded(Timestamp::now());
        loop {
            let chunk = chunks.recv_timeout(Duration::from_millis(100));
            // The clock moves only while the input waits, so a file always gives the same events.
            if chunk.is_err() || self.intake.next_due().is_none() {
                now = Now::recorded(Timestamp::now());
                self.intake.advance(now, &mut self.printer);
            }
            let is_end = match chunk {
                Err(error) => error == mpsc::RecvTimeoutError::Disconnected,
                Ok(chunk) => {
                    let chunk =
                        chunk.with_context(|| format!("cannot read {}", self.printer.name))?;
                    lines.buffer.extend_from_slice(if chunk.is_empty() { b"\n" } else { &chunk });
                    chunk.is_empty()
                }
            };
            while let Some(received) = lines.next() {
                self.line(now, lines.number(), received);
            }
            if is_end {
                let rest = std::mem::take(&mut self.unfinished);
                self.message(now, rest.into());
                self.intake.advance(now.at(now.tick + Span::seconds(1)), &mut self.printer);
            }
            self.printer.error.take().map_or_else(|| self.printer.out.flush(), Err)?;
            if is_end {
                return Ok(());
            }
        }
    }

    /// Joins indented JSON, and the two lines of a 1-Wire probe.
    fn line(&mut self, now: Now, number: u64, received: Received) {
        let Received::Line(line) = received else {
            self.printer.line = number;
            return self.intake.arrival(now, Arrival { source: 0, received }, &mut self.printer);
        };
        let is_open = !self.unfinished.is_empty();
        let (opens, belongs, closes) = match self.format.payload {
            Payload::File => {
                let is_first = memchr::memmem::find(&line, b"crc=").is_some();
                (is_first, !is_first, !is_first)
            }
            _ => {
                let opens =
                    matches!(line.trim_ascii_end(), [b'{' | b'['] | [.., b' ', b'{' | b'[']);
                let closes = matches!(line[0], b'}' | b']');
                (opens, closes || matches!(line[0], b' ' | b'\t' | b'"'), closes)
            }
        };
        let belongs = is_open && belongs && self.unfinished.len() <= MAX_PAYLOAD_BYTES;
        if belongs {
            self.unfinished.push(b'\n');
            self.unfinished.extend_from_slice(&line);
        }
        if is_open && (closes || !belongs) {
            let whole = std::mem::take(&mut self.unfinished);
            self.message(now, whole.into());
        }
        if !belongs {
            self.printer.line = number;
        }
        match (belongs, opens) {
            (true, _) => {}
            (false, true) => self.unfinished.extend_from_slice(&line),
            (false, false) => self.message(now, line),
        }
    }

    fn message(&mut self, now: Now, line: Bytes) {
        match split_topic(self.format, &line) {
            Some((topic, payload)) => {
                self.intake.message(now, topic, payload, false, &mut self.printer);
            }
            None => {
                let arrival = Arrival { source: 0, received: Received::Line(line) };
                self.intake.arrival(now, arrival, &mut self.printer);
            }
        }
    }
}

/// Splits a line as `mosquitto_sub -v` prints it. A topic may have spaces in it, so it ends where
/// JSON begins. Other payloads are one word, except that a bare value may have a unit after it.
fn split_topic(format: Format, line: &[u8]) -> Option<(&str, &[u8])> {
    let line = line.trim_ascii();
    if matches!(line.first(), Some(b'{' | b'[')) || format.trial_topics.is_empty() {
        return None;
    }
    let json = line.windows(2).position(|pair| matches!(pair, b" {" | b" ["));
    let is_space = |byte: &u8| *byte == b' ';
    let word = match format.payload {
        Payload::BareValue | Payload::Form => line.iter().position(is_space),
        _ if format.topics.is_empty() => None,
        _ => line.iter().rposition(is_space),
    };
    let at = json.or(word)?;
    let topic = std::str::from_utf8(&line[..at]).ok()?;
    let is_payload = topic.parse::<f64>().is_ok() || topic.contains('&');
    (!is_payload).then_some((topic, &line[at + 1..]))
}

struct Printer<'a> {
    name: &'a str,
    registry: Registry,
    schema: Arc<Schema>,
    out: BufWriter<StdoutLock<'static>>,
    /// Where the message being read begins.
    line: u64,
    error: Option<io::Error>,
}

impl Sink for Printer<'_> {
    fn registry(&mut self) -> &mut Registry {
        &mut self.registry
    }

    fn event(&mut self, now: Now, _: SensorId, event: &Event, _: Option<&Event>) {
        let is_all_refused = event.values.is_empty() && !event.unknown.is_empty();
        if event.origin == Origin::Derived || is_all_refused || self.error.is_some() {
            return;
        }
        let written = serde_json::to_writer(&mut self.out, &event.json(now.wall, &self.schema));
        self.error =
            written.map_err(io::Error::from).and_then(|()| self.out.write_all(b"\n")).err();
    }

    fn refused(&mut self, refusal: &Refusal) {
        let mut refusal = *refusal;
        (refusal.source, refusal.line) = (self.name, Some(self.line));
        // Nobody is left to tell if standard error is closed.
        let _ = io::stderr().write_all(format!("{refusal}\n").as_bytes());
    }
}
