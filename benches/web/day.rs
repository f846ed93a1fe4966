//! A day of readings, one a minute from each room, into the history and back through previews.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use eaves::config::Config;
use eaves::event::{Attr, Event, Milli, Name, Value, Zone};
use eaves::gateway::{Gateway, Kind, Notification};
use eaves::history::History;
use eaves::time::{Now, Span};
use fastrand::Rng;

use crate::common::heap;
use crate::common::timing::timed;
use crate::rooms::{DRAFTS, Room, rooms};

const MINUTES: usize = 24 * 60;
/// As many readings as the daemon takes in one turn.
const BATCH: usize = 256;

fn reading(room: &mut Room, rng: &mut Rng) -> Event {
    let mut event = Event::new(Name::new(&room.sensor).unwrap());
    event.zone = Zone::new(&room.zone).ok();
    let attrs = [Attr::TEMPERATURE, Attr::HUMIDITY, Attr::CO2];
    for (attr, number) in attrs.into_iter().zip(room.measure(rng)) {
        event.values.set(attr, Value::Number(Milli::from_f64(number).unwrap()));
    }
    event.values.set(Attr::OPEN, Value::Bool(room.open));
    event
}

pub fn run(sensors: usize) {
    let config = Config::parse(Path::new("eaves.toml"), "[web]").unwrap().config;
    let profiles = DRAFTS.map(|(name, text)| {
        let key = format!("ada/{name}").parse().unwrap();
        Arc::new(config.profile_reader().read_text(&key, text).unwrap())
    });
    let mut now = Now::recorded("2027-01-04T00:00:00Z".parse().unwrap());
    let mut live = Gateway::new(config.gateway.clone(), 0, now);
    live.edit_profiles(now, &[], profiles.clone());
    let mut history = History::new(&config.gateway, config.web.unwrap().history_bytes, now);

    let mut rng = Rng::with_seed(7);
    let (mut rooms, mut taken) = (rooms(sensors, &mut rng), 0);
    let [mut keeping, mut matching, mut longest] = [Duration::ZERO; 3];
    let pause = Span(Span::minutes(1).0 / sensors as i64);
    for _ in 0..MINUTES {
        for batch in rooms.chunks_mut(BATCH) {
            let events = batch.iter_mut().map(|room| {
                now = now.at(now.tick + pause);
                (now, reading(room, &mut rng))
            });
            let (events, before) = (events.collect::<Vec<_>>(), heap::bytes());
            let ((), time) =
                timed(|| events.iter().for_each(|(now, event)| history.add(*now, event)));
            taken += heap::bytes() - before;
            (keeping, longest) = (keeping + time, longest.max(time));
            matching += timed(|| events.iter().for_each(|(now, event)| live.apply(*now, event))).1;
        }
    }
    let mebibytes = |bytes: f64| bytes / f64::from(1 << 20);
    println!(
        "\n{sensors} sensors, a day: {:.1} MiB of heap ({:.1} counted), {:.0?} a reading, \
         {longest:.1?} for the slowest batch; the live core took {matching:.0?}",
        mebibytes(taken as f64),
        mebibytes(history.size() as f64),
        keeping / (sensors * MINUTES) as u32,
    );
    let sent: Vec<_> = live.notifications().filter(|sent| sent.kind == Kind::Raised).collect();
    for profile in profiles {
        let truth = sent.iter().filter(|sent| sent.profile == profile.key).count();
        let (rehearsal, mut raised) = (history.rehearsal(now, &live, profile), 0);
        let count = |made: Notification| raised += usize::from(made.kind == Kind::Raised);
        let (preview, time) = timed(|| rehearsal.run(count, || true).unwrap());
        println!(
            "  preview of a {:9} {time:9.1?}  raised {raised} times, live {truth}; thinned to {}",
            rehearsal.profile.key.id(),
            preview.coarsest
        );
    }
}
