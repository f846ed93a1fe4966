//! A year of readings for a gateway's archive.

use std::path::Path;

use eaves::archive::{Archive, Importer};
use eaves::config::Config;
use eaves::gateway::{ChangeStream, Gateway};
use eaves::time::{Moment, Now, Span};
use fastrand::Rng;

use crate::rooms::Room;

const MINUTES: usize = 365 * 24 * 60;
/// The first floor is what the views open on, and reports once a minute.
const FIRST_FLOOR: usize = 50;
/// The others report this many minutes apart, or writing their year would take an hour.
const SELDOM: usize = 12 * 60;

pub fn store(state_dir: &Path, rooms: &mut [Room], rng: &mut Rng) {
    let config = Config::parse(Path::new("eaves.toml"), "").unwrap().config;
    let age = Moment::Age(Span::minutes(MINUTES as i64 + 10));
    let mut now = Now::recorded(age.start(jiff::Timestamp::now(), &config.gateway.timezone));
    let mut gateway = Gateway::new(config.gateway.clone(), 0, now);
    let archive = Archive::open(state_dir, &config.archive);
    let (mut importer, mut changes) = (Importer::new(&archive).unwrap(), ChangeStream::default());
    for minute in 0..MINUTES {
        now = now.at(now.tick + Span::minutes(1));
        let count = if minute % SELDOM == 0 { rooms.len() } else { FIRST_FLOOR };
        rooms[..count].iter_mut().for_each(|room| gateway.apply(now, &room.event(rng)));
        gateway.take_changes(&mut changes);
        importer.follow(&changes, &config.gateway.schema).unwrap();
    }
    importer.finish().unwrap();
    println!("\nA year in the archive: {:.0} MB", archive.status().bytes as f64 / 1e6);
}
