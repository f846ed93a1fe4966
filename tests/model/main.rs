//! Holds the gateway's core to a naive model of the manual, on seeded random sites.
#![allow(clippy::unwrap_used)]

mod naive;
mod site;

use std::collections::BTreeSet;
use std::sync::Arc;

use eaves::config::ProfileReader;
use eaves::event::{Event, Kind, Milli, Name, Schema, Value};
use eaves::gateway::{Gateway, PauseEnd, Settings};
use eaves::profile::{Occupants, Profile};
use eaves::saved::{Changes, Depth, Saved};
use eaves::time::{Now, Span};
use naive::Told;
use site::{Happening, Site};

fn at(minute: i64) -> Now {
    Now::recorded(jiff::Timestamp::from_second(minute * 60).unwrap())
}

fn compile(site: &Site, settings: &Settings) -> Vec<Arc<Profile>> {
    let occupants = Occupants::default();
    let mut reader = ProfileReader::new(&settings.schema, &settings.id, &occupants);
    let rules = site.rules.iter().enumerate();
    rules
        .map(|(id, rule)| {
            Arc::new(reader.read_text(&format!("o/{id}").parse().unwrap(), &rule.toml()).unwrap())
        })
        .collect()
}

fn happen(gateway: &mut Gateway, now: Now, happening: &Happening, profiles: &[Arc<Profile>]) {
    let key = |rule: &usize| profiles[*rule].key.clone();
    match happening {
        Happening::Add(rule) => gateway.edit_profiles(now, &[], [profiles[*rule].clone()]),
        Happening::Remove(rule) => {
            gateway.edit_profiles(now, &[key(rule)], []);
            gateway.drop_pause(&profiles[*rule].key);
        }
        Happening::Acknowledge(rule) => {
            let by = "operator".parse().unwrap();
            let taken = eaves::gateway::Acknowledgement { by, time: now.wall, note: None };
            _ = gateway.acknowledge(now, &key(rule), None, taken);
        }
        Happening::Pause(rule, length) => {
            let end = length.map(|minutes| PauseEnd::After(Span::minutes(minutes)));
            _ = gateway.pause(now, key(rule).as_str(), end);
        }
        Happening::Reading { sensor, zone, values, bad } => {
            let schema = &gateway.settings().schema;
            let mut event = Event::new(Name::new(&format!("s{sensor}")).unwrap());
            event.zone = zone.parse().ok();
            event.unknown = bad.iter().map(|attr| schema.find(attr).unwrap()).collect();
            for (attr, value) in
                values.iter().map(|(attr, value)| (schema.find(attr).unwrap(), *value))
            {
                let is_flag = schema[attr].kind == Kind::Boolean;
                let value = if is_flag {
                    Value::Bool(value == 1)
                } else {
                    Value::Number(Milli(value * 1000))
                };
                event.values.set(attr, value);
            }
            gateway.apply(now, &event);
        }
    }
}

/// Plays a site, killing the gateway after every `kill_every` happenings.
fn play(site: &Site, kill_every: usize) -> Vec<Told> {
    let settings = Settings {
        id: Name::new("test").unwrap(),
        schema: Arc::new(Schema::default()),
        timezone: jiff::tz::TimeZone::UTC,
        stale_after: Span::minutes(site.stale_after),
    };
    let profiles = compile(site, &settings);
    let (mut disk, mut told) = (Saved::default(), Vec::new());
    let mut gateway = Gateway::new(settings.clone(), 0, at(0));
    gateway.load(at(0), &disk);
    gateway.reconfigure(at(0), &[], Vec::new());
    for (count, (minute, happening)) in site.happenings.iter().enumerate() {
        happen(&mut gateway, at(*minute), happening, &profiles);
        told.extend(gateway.notifications().map(|made| {
            let (rule, sensor) =
                (made.profile.id().parse().unwrap(), made.sensor.name[1..].parse().unwrap());
            (made.time.as_second() / 60, rule, sensor, made.kind.name())
        }));
        let mut changes = Changes::default();
        gateway.save(Depth::Essential, &mut changes);
        disk.apply(&changes);
        if (count + 1) % kill_every == 0 {
            let in_force = gateway.view().profiles().cloned().collect();
            gateway = Gateway::new(settings.clone(), 0, at(*minute));
            gateway.load(at(*minute), &disk);
            gateway.reconfigure(at(*minute), &[], in_force);
        }
    }
    told
}

fn assert_follows_model(
    seeds: std::ops::Range<u64>,
    steady: bool,
    kill_every: impl Fn(u64) -> usize,
) {
    let mut kinds = BTreeSet::new();
    for seed in seeds {
        let site = Site::random(seed, steady);
        let (mut expected, mut told) = (naive::run(&site), play(&site, kill_every(seed)));
        // The order matters only between notifications of one profile and sensor.
        for list in [&mut expected, &mut told] {
            list.sort_by_key(|(minute, rule, sensor, _)| (*minute, *rule, *sensor));
        }
        let agreed = expected.iter().zip(&told).take_while(|(a, b)| a == b).count();
        let rule = expected.get(agreed).or(told.get(agreed)).map(|told| site.rules[told.1].toml());
        assert_eq!(
            told.get(agreed),
            expected.get(agreed),
            "seed {seed}, rule:\n{}",
            rule.unwrap_or_default()
        );
        kinds.extend(told.iter().map(|told| told.3));
    }
    assert_eq!(Vec::from_iter(kinds), ["cleared", "lapsed", "match", "raised", "reminder"]);
}

#[test]
fn the_core_notifies_exactly_as_the_naive_model_does() {
    assert_follows_model(0..200, false, |_| usize::MAX);
}

#[test]
fn a_kill_at_any_step_changes_no_notification() {
    assert_follows_model(1000..1100, true, |seed| 1 + seed as usize % 9);
}
