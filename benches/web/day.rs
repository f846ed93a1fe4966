//! A day of readings, one a minute from each room, into the archive and back through previews.

use std::path::Path;
use std::sync::Arc;

use eaves::archive::{Archive, Importer, Rehearsal};
use eaves::config::Config;
use eaves::gateway::{ChangeStream, Gateway, Kind, Notification};
use eaves::time::{Moment, Now, Span};
use fastrand::Rng;

use crate::common::timing::timed;
use crate::rooms::{DRAFTS, rooms};

const MINUTES: usize = 24 * 60;

pub fn run(sensors: usize) {
    let config = Config::parse(Path::new("eaves.toml"), "[web]").unwrap().config;
    let profiles = DRAFTS.map(|(name, text)| {
        let key = format!("ada/{name}").parse().unwrap();
        Arc::new(config.profile_reader().read_text(&key, text).unwrap())
    });
    let start =
        Moment::Age(Span::hours(24)).start(jiff::Timestamp::now(), &config.gateway.timezone);
    let mut now = Now::recorded(start);
    let mut live = Gateway::new(config.gateway.clone(), 0, now);
    live.edit_profiles(now, &[], profiles.clone());
    let directory = tempfile::tempdir().unwrap();
    let archive = Archive::open(directory.path(), &config.archive);
    let (mut importer, mut changes) = (Importer::new(&archive).unwrap(), ChangeStream::default());

    let mut rng = Rng::with_seed(7);
    let (mut rooms, mut raisings) = (rooms(sensors, &mut rng), Vec::new());
    let pause = Span(Span::minutes(1).0 / sensors as i64);
    for _ in 0..MINUTES {
        for room in &mut rooms {
            now = now.at(now.tick + pause);
            live.apply(now, &room.event(&mut rng));
        }
        live.take_changes(&mut changes);
        let raised = changes.notifications().filter(|sent| sent.kind == Kind::Raised);
        raisings.extend(raised.map(|sent| sent.profile.clone()));
        importer.follow(&changes, &config.gateway.schema).unwrap();
    }
    importer.finish().unwrap();
    println!("\n{sensors} sensors, a day: {:.1} MB", archive.status().bytes as f64 / 1e6);
    for profile in profiles {
        let truth = raisings.iter().filter(|key| **key == profile.key).count();
        let (rehearsal, mut raised) = (Rehearsal::new(&archive, &live, profile, start, now), 0);
        let count = |made: Notification| raised += usize::from(made.kind == Kind::Raised);
        let (_, time) = timed(|| rehearsal.run(count, || true).unwrap());
        let name = rehearsal.profile.key.id();
        println!("  preview of a {name:9} {time:9.1?}  raised {raised} times, live {truth}");
    }
}
