//! A gateway's core in this process, whose readings go to an archive in a directory.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use eaves::archive::{Archive, Archivist, Readings, Selection, Settings, database_path};
use eaves::config::{Config, Loaded};
use eaves::event::{Attr, AttrSet, Event, Milli, Name, Origin, Schema, Value, Zone};
use eaves::gateway::{ChangeStream, Gateway, Notification};
use eaves::time::{Now, Span};
use fastrand::Rng;
use jiff::Timestamp;
use tempfile::TempDir;

pub struct Rig {
    pub gateway: Gateway,
    pub loaded: Loaded,
    pub now: Now,
    /// Every reading so far.
    pub sent: Vec<(Timestamp, Event)>,
    pub notifications: Vec<Notification>,
    archivist: Option<Archivist>,
    pub directory: TempDir,
}

/// Midnight in UTC, so many days before today.
pub fn days_ago(days: i64) -> Timestamp {
    Timestamp::from_second((Timestamp::now().as_second() / 86_400 - days) * 86_400).unwrap()
}

pub fn event(sensor: &str, values: impl IntoIterator<Item = (Attr, Value)>) -> Event {
    let mut event = Event::new(Name::new(sensor).unwrap());
    event.zone = Zone::new(&format!("house/{sensor}")).ok();
    values.into_iter().for_each(|(attr, value)| event.values.set(attr, value));
    event
}

pub fn degrees(tenths: i64) -> (Attr, Value) {
    (Attr::TEMPERATURE, Value::Number(Milli(tenths * 100)))
}

pub fn all(mut readings: Readings) -> Vec<(Timestamp, Event)> {
    std::iter::from_fn(|| readings.read_next().unwrap().map(|it| (it.time, it.event.clone())))
        .collect()
}

impl Rig {
    /// Starts so many days ago, with `tables` in its configuration.
    pub fn new(days: i64, tables: &str) -> Rig {
        let text = format!(
            "[gateway]\ntimezone = 'UTC'\nstale_after = '15m'\n[attribute.mode]\ntype = 'text'\n{tables}"
        );
        let loaded = Config::parse(Path::new("eaves.toml"), &text).unwrap();
        let (now, directory) = (Now::recorded(days_ago(days)), tempfile::tempdir().unwrap());
        let mut gateway = Gateway::new(loaded.config.gateway.clone(), 0, now);
        gateway.edit_profiles(now, &[], loaded.files.profiles.clone());
        let archivist = Some(Archivist::start(directory.path(), &loaded.config.archive));
        Rig {
            gateway,
            loaded,
            now,
            sent: Vec::new(),
            notifications: Vec::new(),
            archivist,
            directory,
        }
    }

    pub fn schema(&self) -> &Arc<Schema> {
        &self.loaded.config.gateway.schema
    }

    pub fn mode(&self, text: &str) -> (Attr, Value) {
        (self.schema().find("mode").unwrap(), Value::Text(text.try_into().unwrap()))
    }

    /// As the gateway's own threads see it.
    pub fn archive(&self) -> &Archive {
        self.archivist.as_ref().unwrap().archive()
    }

    /// As another process sees it.
    pub fn on_disk(&self) -> Archive {
        Archive::open(self.directory.path(), &self.loaded.config.archive)
    }

    pub fn database(&self) -> PathBuf {
        database_path(self.directory.path())
    }

    pub fn read(&self, archive: &Archive) -> Vec<(Timestamp, Event)> {
        all(archive.read(&Selection::default(), self.schema()).unwrap())
    }

    pub fn settings(&mut self) -> &mut Settings {
        &mut self.loaded.config.archive
    }

    /// Stops the archive's writer cleanly, which folds all into pieces.
    pub fn stop(&mut self) {
        self.archivist = None;
    }

    pub fn restart(&mut self) {
        self.stop();
        self.archivist = Some(Archivist::start(self.directory.path(), &self.loaded.config.archive));
    }

    pub fn wait(&mut self, span: Span) {
        self.now = self.now.at(self.now.tick + span);
        self.gateway.advance(self.now);
        self.follow();
    }

    pub fn send(&mut self, after: Span, event: &Event) {
        self.wait(after);
        self.gateway.apply(self.now, event);
        self.sent.push((self.now.wall, event.clone()));
        self.follow();
    }

    pub fn follow(&mut self) {
        let mut changes = ChangeStream::default();
        self.gateway.take_changes(&mut changes);
        self.notifications.extend(changes.notifications().cloned());
        self.archivist.as_mut().unwrap().follow(&changes, &self.loaded.config.gateway.schema);
    }

    /// Partial events of three sensors, with bad values, retained messages and silences.
    pub fn send_noise(&mut self, rng: &mut Rng, events: usize) {
        for _ in 0..events {
            let values = [
                degrees(rng.i64(-50..300)),
                (Attr::HUMIDITY, Value::Number(Milli(rng.i64(0..100_000)))),
                (Attr::OPEN, Value::Bool(rng.bool())),
                self.mode(["eco", "off", "", "größte"][rng.usize(..4)]),
            ];
            let values: Vec<_> = values.into_iter().filter(|_| rng.bool()).collect();
            let mut event = event(["a", "b", "c"][rng.usize(..3)], values);
            if rng.u8(..4) == 0 {
                event.unknown = AttrSet::of(Attr::TEMPERATURE).without(event.values.attrs());
            }
            event.origin = if rng.u8(..10) == 0 { Origin::LastKnown } else { Origin::Live };
            event.stale_after = (rng.u8(..10) == 0).then_some(Span::minutes(3));
            self.send(Span(rng.i64(1..300_000)), &event);
        }
    }
}
