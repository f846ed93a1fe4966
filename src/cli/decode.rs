//! `eaves decode`: the events in raw device output.

use std::fs::File;
use std::io::{self, BufWriter, Read, StdoutLock, Write};
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::Context;
use bytes::Bytes;
use foldhash::HashSet;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::recording::Mapping;
use super::{ConfigFile, Usage};
use crate::decode::{
    Arrival, Field, Format, Intake, Lines, MAX_PAYLOAD_BYTES, Pattern, Payload, Received, Refusal,
    Sink, Source, Transport,
};
use crate::event::{Attribute, Event, Kind, Origin, Schema};
use crate::sensors::{Registry, SensorId};
use crate::time::{Now, Span};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[arg(long, short, help = list_of_formats())]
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

fn list_of_formats() -> String {
    let readable = Format::ALL.iter().filter(|format| format.payload != Payload::Points);
    format!("One of {}", Vec::from_iter(readable.map(|format| format.name)).join(", "))
}

/// What some formats offer besides the built-in attributes, shown without being declared.
const EXTRAS: [(&str, &str); 3] =
    [("water_temperature", "°C"), ("rain_event", "mm"), ("rain_level", "")];

pub fn run(file: &ConfigFile, args: Args) -> anyhow::Result<()> {
    if args.format.payload == Payload::Points {
        let fix = "configure the device, then see `eaves watch` and `eaves status`";
        return Err(
            Usage(format!("a Modbus reply means nothing without its request; {fix}")).into()
        );
    }
    // Only a file that is named counts, so that a trial works the same in any directory.
    let config = file.named.is_some().then(|| file.load()).transpose()?.map(|loaded| loaded.config);
    let settings = config.as_ref().map(|config| &config.gateway);
    let mut schema = settings.map_or_else(Schema::default, |it| Schema::clone(&it.schema));
    let timezone = settings.map_or_else(TimeZone::system, |it| it.timezone.clone());
    for (name, unit) in EXTRAS.iter().filter(|_| config.is_none()) {
        schema.declare(Attribute::new(name, Kind::Number, unit))?;
    }
    args.format.declare_in(&mut schema);
    let of_format = config.iter().flat_map(|it| &it.sources).filter(|it| it.format == args.format);
    let configured = of_format.clone().next().filter(|_| of_format.count() == 1);
    let file = args.file.as_ref().filter(|path| path.as_os_str() != "-");
    let name = file.map_or("input".to_owned(), |path| path.display().to_string());
    let input: Box<dyn Read + Send> = match file {
        Some(path) => Box::new(File::open(path).with_context(|| format!("cannot open {name}"))?),
        None => Box::new(io::stdin()),
    };
    let (sources, schema) = (sources(&args, configured, &schema)?, Arc::new(schema));
    let mut intake = Intake::new(schema.clone(), timezone, sources).for_capture();
    let mut registry = Registry::default();
    intake.reconcile(&[], &mut registry);
    let mut decoding = Decoding {
        format: args.format,
        intake,
        unfinished: Vec::new(),
        unread_shown: HashSet::default(),
        has_noted_topic: false,
        printer: Printer {
            name: &name,
            registry,
            schema,
            out: BufWriter::new(io::stdout().lock()),
            line: 0,
            has_printed: false,
            error: None,
        },
    };
    decoding.read_all(read_in_background(input))
}

/// The place of the source whose topics only this command tries.
const TRIAL_SOURCE: usize = 2;

/// A source for lines without a topic, one for the usual topics, and one for all others. The options
/// are laid over the `configured` source.
fn sources(
    args: &Args,
    configured: Option<&Source>,
    schema: &Schema,
) -> anyhow::Result<Vec<Source>> {
    let Mapping { unit, columns, sensor, zone, .. } = &args.mapping;
    let transport = Transport::Wired { label: "input".to_owned(), poll: None };
    let plain = Source::new(transport, args.format);
    let configured = configured.unwrap_or(&plain);
    let mut fields = args.mapping.fields(schema)?;
    let is_kept = |field: &&Field| fields.iter().all(|given| given.attr != field.attr);
    fields.extend(configured.fields.iter().filter(is_kept).cloned().collect::<Vec<_>>());
    let wired = Source {
        sensor: sensor.clone(),
        zone: zone.clone(),
        fields,
        units: [&unit[..], &configured.units].concat(),
        columns: if columns.is_empty() { &configured.columns } else { columns }.clone(),
        ..plain.clone()
    };
    let parsed =
        |topics: &[&str]| topics.iter().map(|it| it.parse()).collect::<Result<Vec<_>, _>>();
    let topics = match (&args.topic[..], &configured.transport) {
        ([_, ..], _) => [args.topic.clone(), Vec::new()],
        (_, Transport::Mqtt(topics)) => [topics.clone(), parsed(args.format.trial_topics)?],
        _ => [
            parsed(&[args.format.topics, args.format.side_topics].concat())?,
            parsed(args.format.trial_topics)?,
        ],
    };
    let [usual, others] =
        topics.map(|it| Source { transport: Transport::Mqtt(it), ..wired.clone() });
    // Announcements come only on the usual topics, and name all others.
    Ok(if args.format.payload == Payload::Announced {
        vec![usual]
    } else {
        vec![wired, usual, others]
    })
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
    /// The unread keys that have been printed, each with its source.
    unread_shown: HashSet<(String, String)>,
    has_noted_topic: bool,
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
            self.print_notes();
            if is_end {
                if !self.printer.has_printed {
                    let _ = writeln!(
                        io::stderr(),
                        "{}: there are no readings in it",
                        self.printer.name
                    );
                }
                return Ok(());
            }
        }
    }

    /// Says, once for each, which keys are not read, and whether the gateway would hear the topics.
    fn print_notes(&mut self) {
        let mut notes = Vec::new();
        if self.intake.unread_count() > self.unread_shown.len() {
            let unread = self.intake.unread().into_iter();
            let new =
                unread.filter(|it| self.unread_shown.insert((it.source.clone(), it.key.clone())));
            notes.extend(new.map(|unread| unread.to_string()));
        }
        if !self.has_noted_topic
            && !self.format.topics.is_empty()
            && self.intake.source_reports().get(TRIAL_SOURCE).is_some_and(|it| it.readings > 0)
        {
            self.has_noted_topic = true;
            notes.push(
                "a gateway would not listen to some of these topics; set `topic` in its [[source]]"
                    .to_owned(),
            );
        }
        for note in notes {
            // Nobody is left to tell if standard error is closed.
            let _ = writeln!(io::stderr(), "{}: {note}", self.printer.name);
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
    has_printed: bool,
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
        self.has_printed = true;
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
