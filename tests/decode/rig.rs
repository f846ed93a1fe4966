//! An intake behind the real configuration reader, on a clock that the caller moves. The
//! benchmark and the fuzz targets use it too.
#![allow(dead_code, reason = "each user has a use for a part")]

use std::path::Path;
use std::sync::Arc;

use eaves::config::Config;
use eaves::decode::{Arrival, Format, Intake, Received, Refusal, Sink, Source};
use eaves::event::{Attr, AttrSet, Event, Origin, Schema, Value};
use eaves::saved::{Changes, Depth, Saved};
use eaves::sensors::{Registry, SensorId};
use eaves::sources::Device;
use eaves::sources::modbus::{Register, requests};
use eaves::time::{Now, Span};

pub const START: &str = "2027-01-04T09:30:00Z";

pub struct Rig {
    pub intake: Intake,
    pub schema: Arc<Schema>,
    pub now: Now,
    pub seen: Seen,
    pub tables: Vec<eaves::decode::SensorEntry>,
    /// The registers of the first wired source, if that is a Modbus device.
    registers: Option<Vec<Register>>,
}

#[derive(Default)]
pub struct Seen {
    pub registry: Registry,
    pub events: Vec<(Now, Event)>,
    /// Each refusal's cause, and all that it says.
    pub refusals: Vec<(&'static str, String)>,
    pub unplugged: Vec<String>,
    /// What a recording would hold, if this is there to begin with.
    pub recorded: Option<Vec<(Now, Event)>>,
    pub everything_matters: bool,
}

impl Sink for Seen {
    fn registry(&mut self) -> &mut Registry {
        &mut self.registry
    }

    fn event(&mut self, now: Now, _: SensorId, event: &Event, measured: Option<&Event>) {
        self.events.push((now, event.clone()));
        if let Some(all) = self.recorded.as_mut().filter(|_| event.origin != Origin::Derived) {
            all.push((now, measured.unwrap_or(event).clone()));
        }
    }

    fn refused(&mut self, refusal: &Refusal) {
        self.refusals.push((refusal.cause.name(), refusal.to_string()));
    }

    fn unplugged(&mut self, _: Now, sensor: SensorId) {
        self.unplugged.push(self.registry.identity(sensor).name.to_string());
    }

    fn must_be_saved(&mut self, _: SensorId, _: &Event) -> bool {
        self.everything_matters
    }
}

pub fn config(toml: &str) -> Config {
    let toml = format!("{toml}\n[gateway]\nid = 'test'\ntimezone = 'UTC'");
    Config::parse(Path::new("eaves.toml"), &toml).unwrap_or_else(|error| panic!("{error}")).config
}

pub fn sample_file(format: Format) -> Vec<u8> {
    std::fs::read(format!("{}/tests/samples/{format}.txt", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// A topic, or none, and a payload.
pub type Message<'a> = (&'a str, &'a [u8]);

/// A file of `tests/samples`: the name of a format, then a message on each line. One that comes
/// over MQTT has its topic before a tab.
pub fn sample(file: &[u8]) -> Option<(Format, Vec<Message<'_>>)> {
    let mut lines = file.split(|&byte| byte == b'\n').filter(|line| !line.is_empty());
    let format = std::str::from_utf8(lines.next()?).ok()?.parse().ok()?;
    let messages = lines.map(|line| {
        let tab = line.iter().position(|&byte| byte == b'\t');
        let split =
            tab.and_then(|at| Some((std::str::from_utf8(&line[..at]).ok()?, &line[at + 1..])));
        split.unwrap_or(("", line))
    });
    Some((format, messages.collect()))
}

impl Rig {
    pub fn new(toml: &str) -> Rig {
        let Config { gateway, mut sources, devices, sensors, .. } = config(toml);
        let registers = match devices.into_iter().next() {
            Some(Device::Modbus(device)) => Some(device.registers.to_vec()),
            _ => None,
        };
        sources.push(Source::inbox("eaves"));
        let mut intake = Intake::new(gateway.schema.clone(), gateway.timezone, sources)
            .with_stale_after(gateway.stale_after);
        let mut seen = Seen::default();
        intake.reconcile(&sensors, &mut seen.registry);
        let now = Now::recorded(START.parse().unwrap());
        Rig { intake, schema: gateway.schema, now, seen, tables: sensors, registers }
    }

    /// One source with as little configuration as its format allows.
    pub fn of(format: Format) -> Rig {
        let keys = match format {
            Format::Json => "topic = 'dev/{sensor}'",
            Format::Value => "topic = 'dev/{sensor}/{attribute}'",
            Format::Csv => {
                "serial = 'port'\nsensor = 'dev'\ncolumns = ['temperature', 'humidity', 'pressure', 'co2']"
            }
            Format::Text | Format::Nmea | Format::Rg15 | Format::Rg9 | Format::Vaisala => {
                "serial = 'port'\nsensor = 'dev'"
            }
            Format::Modbus => "serial = 'port'\nsensor = 'dev'\npreset = 'xy-md02'",
            Format::Rtl433 => {
                "[sensor.yard]\ndevice = 'Nexus-TH/1/31'\n[sensor.mast]\ndevice = 'Fineoffset-WH65B/142'"
            }
            _ => "",
        };
        let mut rig = Rig::new(&format!("[[source]]\nformat = '{format}'\n{keys}"));
        rig.announce(format);
        rig
    }

    /// Sends the announcements in a format's sample, without which its other messages mean nothing.
    pub fn announce(&mut self, format: Format) {
        let file = include_bytes!("../samples/discovery.txt");
        let messages = sample(file).filter(|it| it.0 == format).into_iter().flat_map(|it| it.1);
        for (topic, payload) in messages.filter(|(topic, _)| topic.ends_with("/config")) {
            self.send(topic, payload);
        }
    }

    pub fn save(&mut self, depth: Depth, changes: &mut Changes) {
        self.intake.save(depth, &self.seen.registry, changes);
    }

    pub fn forget(&mut self, sensor: &str) {
        let id = self.seen.registry.find(sensor).unwrap();
        self.intake.forget(id, &self.seen.registry);
        self.seen.registry.retire(id);
    }

    /// Without a topic, the message comes from the first wired source.
    pub fn send(&mut self, topic: &str, payload: impl AsRef<[u8]>) -> &mut Rig {
        match topic {
            "" => return self.deliver(self.wired(payload.as_ref())),
            _ => self.intake.message(self.now, topic, payload.as_ref(), false, &mut self.seen),
        }
        self
    }

    /// What the task of the first wired source delivers for a line. For a Modbus device, the line
    /// is the words of all its replies in hexadecimal.
    pub fn wired(&self, line: &[u8]) -> Received {
        let Some(registers) = &self.registers else { return Received::Line(line.to_vec().into()) };
        let line = String::from_utf8_lossy(line);
        let mut words = line.split(' ').map_while(|hex| u16::from_str_radix(hex, 16).ok());
        let mut samples = Vec::new();
        for request in requests(registers) {
            let reply: Vec<_> = words.by_ref().take(request.count.into()).collect();
            samples.extend(request.samples(registers, &reply));
        }
        Received::Points(samples)
    }

    /// Saves to this depth, and starts `fresh` from that.
    pub fn restart(&mut self, depth: Depth, mut fresh: Rig) -> Rig {
        let (mut changes, mut saved) = (Changes::default(), Saved::default());
        self.save(depth, &mut changes);
        saved.apply(&changes);
        fresh.now = self.now;
        fresh.intake.restore(fresh.now, &saved, &mut fresh.seen.registry);
        fresh.intake.reconcile(&fresh.tables, &mut fresh.seen.registry);
        fresh
    }

    pub fn retained(&mut self, topic: &str, payload: &str) -> &mut Rig {
        self.intake.message(self.now, topic, payload.as_bytes(), true, &mut self.seen);
        self
    }

    pub fn probe(&mut self, id: &str, file: impl AsRef<[u8]>) -> &mut Rig {
        self.deliver(Received::Probe {
            id: id.into(),
            file: file.as_ref().to_vec().into(),
            is_only: false,
        })
    }

    /// Sends a message of a sample.
    pub fn feed(&mut self, format: Format, (topic, payload): Message) -> &mut Rig {
        if format == Format::Ds18b20 {
            self.probe("28-0a", payload)
        } else {
            self.send(topic, payload)
        }
    }

    pub fn deliver(&mut self, received: Received) -> &mut Rig {
        self.intake.arrival(self.now, Arrival { source: 0, received }, &mut self.seen);
        self
    }

    pub fn wait(&mut self, seconds: f64) -> &mut Rig {
        self.now = self.now.at(self.now.tick + Span((seconds * 1000.0) as i64));
        self.intake.advance(self.now, &mut self.seen);
        self
    }

    /// The events since the last call, as [`describe`] has them.
    pub fn events(&mut self) -> Vec<String> {
        self.seen.events.drain(..).map(|(_, event)| describe(&event, &self.schema)).collect()
    }

    /// The causes of the refusals since the last call.
    pub fn causes(&mut self) -> Vec<&'static str> {
        self.seen.refusals.drain(..).map(|refusal| refusal.0).collect()
    }

    /// One attribute of the events so far that have it.
    pub fn series(&self, attr: Attr) -> Vec<f64> {
        let values = self.seen.events.iter().filter_map(|(_, event)| event.values.number(attr));
        values.map(|value| value.to_f64()).collect()
    }

    /// All the rain so far, in millimetres.
    pub fn rain(&self) -> f64 {
        (self.series(Attr::RAIN).iter().sum::<f64>() * 1000.0).round() / 1000.0
    }

    /// Whatever came in, no value may be impossible and no refusal unsafe to print.
    pub fn assert_sane(&self) {
        for (_, event) in &self.seen.events {
            assert!(!event.values.attrs().intersects(AttrSet::HEALTH.union(event.unknown)));
            for (attr, value) in event.values.iter() {
                let Value::Number(number) = value else { continue };
                let (attribute, number) = (&self.schema[attr], number.to_f64());
                let is_sum = [Attr::RAIN_RATE, Attr::RAIN_1H, Attr::RAIN_24H].contains(&attr);
                assert!(
                    number >= attribute.min && (is_sum || number <= attribute.max),
                    "{event:?}"
                );
            }
        }
        for (_, text) in &self.seen.refusals {
            assert!(text.chars().all(eaves::event::is_printable) && text.len() < 5000, "{text:?}");
        }
    }
}

/// `desk@a/1 temperature=21.5 humidity=?`, in the order of the schema.
pub fn describe(event: &Event, schema: &Schema) -> String {
    let zone = event.zone.as_ref().map_or(String::new(), |zone| format!("@{zone}"));
    let values = event.values.attrs().union(event.unknown).iter().map(|attr| {
        let value = event.values.get(attr).map_or("?".to_owned(), Value::to_string);
        format!(" {}={value}", schema.name(attr))
    });
    format!("{}{zone}{}", event.sensor, values.collect::<String>())
}
