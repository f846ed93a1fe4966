//! What archiving costs a running residence, with its days played quickly in this process.

use std::path::Path;

use eaves::archive::Archivist;
use eaves::config::Config;
use eaves::event::{Attr, Event, Milli, Name, Value};
use eaves::gateway::{ChangeStream, Gateway};
use eaves::time::{Now, Tick};
use fastrand::Rng;
use jiff::Timestamp;
use tempfile::TempDir;

use crate::support::{cpu, memory, statistic};
use crate::victoria::bytes_in;

/// The first pieces are full, and have been merged, after two days.
const DAYS: i64 = 2;
const FLUSH_EVERY_MILLIS: i64 = 57_000;

/// A gateway's core and its archivist.
pub struct Feed {
    config: Config,
    gateway: Gateway,
    changes: ChangeStream,
    archivist: Option<Archivist>,
    directory: TempDir,
}

impl Feed {
    /// With no archivist yet.
    pub fn new() -> Feed {
        let config = Config::parse(Path::new("eaves.toml"), "").unwrap().config;
        let gateway = Gateway::new(config.gateway.clone(), 0, Now::recorded(Timestamp::UNIX_EPOCH));
        // Unlike /tmp, this is on a disk, whose writes the kernel counts.
        let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        Feed { config, gateway, changes: ChangeStream::default(), archivist: None, directory }
    }

    pub fn restart(&mut self) {
        self.archivist = None;
        self.archivist = Some(Archivist::start(self.directory.path(), &self.config.archive));
    }

    /// Returns the bytes on the disk.
    pub fn stop(mut self) -> u64 {
        self.archivist = None;
        bytes_in(self.directory.path())
    }

    pub fn send(
        &mut self,
        millisecond: i64,
        sensor: &str,
        values: impl Iterator<Item = (Attr, Milli)>,
    ) {
        let mut event = Event::new(Name::new(sensor).unwrap());
        values.for_each(|(attr, number)| event.values.set(attr, Value::Number(number)));
        let tick = Tick(millisecond).max(self.gateway.now().tick);
        self.gateway
            .apply(Now { tick, wall: Timestamp::from_millisecond(millisecond).unwrap() }, &event);
        self.gateway.take_changes(&mut self.changes);
        if let Some(archivist) = &mut self.archivist {
            archivist.follow(&self.changes, &self.config.gateway.schema);
        }
    }

    /// Each room's thermometer reports once a minute, up to 20 ms late.
    fn play_residence(&mut self, rooms: usize) {
        let (mut rng, start) =
            (Rng::with_seed(3), Timestamp::now().as_millisecond() - DAYS * 86_400_000);
        let mut rooms: Vec<_> =
            (0..rooms).map(|room| (format!("room-{room}"), rng.i64(180..240))).collect();
        let (count, mut time, mut next_flush) = (rooms.len() as i64, start, start);
        for minute in 0..DAYS * 1440 {
            for (index, (name, tenths)) in (0..).zip(&mut rooms) {
                // A reading has the time of its arrival, so a late one holds up those behind it.
                time = time.max(start + minute * 60_000 + index * 60_000 / count + rng.i64(0..=20));
                *tenths += rng.i64(-1..=1);
                self.send(time, name, [(Attr::TEMPERATURE, Milli(*tenths * 100))].into_iter());
                if time >= next_flush {
                    next_flush += FLUSH_EVERY_MILLIS;
                    self.archivist.iter().for_each(|archivist| archivist.archive().flush());
                }
            }
        }
    }
}

pub fn run() {
    let (rooms, pid) = (1000 * crate::scale(), std::process::id());
    let readings = rooms as u32 * DAYS as u32 * 1440;
    let before = cpu(pid);
    Feed::new().play_residence(rooms);
    let (without, mut feed) = (cpu(pid) - before, Feed::new());
    // This forgets the peak so far.
    std::fs::write("/proc/self/clear_refs", "5").unwrap();
    let (before, resident, written) =
        (cpu(pid), memory(pid).now, statistic(pid, "io", "write_bytes:"));
    feed.restart();
    feed.play_residence(rooms);
    let (with, peak) = (cpu(pid) - before, memory(pid).peak - resident);
    let (stored, written) = (feed.stop(), statistic(pid, "io", "write_bytes:") - written);
    let daily = |bytes: u64| bytes as f64 / 1e6 / DAYS as f64;
    println!("\nThe archive of {rooms} rooms that report once a minute");
    println!("  written {:.1} MB a day, of which {:.1} MB stay", daily(written), daily(stored));
    println!("  at most {:.1} MB more memory", peak as f64 / 1e6);
    println!("  {:.0?} of CPU a reading", with.saturating_sub(without) / readings);
}
