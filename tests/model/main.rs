//! Holds the gateway's core to a naive model of the manual, on seeded random sites.
#![allow(clippy::unwrap_used)]

mod naive;
mod site;
mod terms;
mod windows;

use std::collections::BTreeSet;
use std::sync::Arc;

use eaves::config::ProfileReader;
use eaves::event::{Attribute, Event, Kind, Milli, Name, Schema, Value};
use eaves::gateway::{Gateway, PauseEnd, Settings};
use eaves::profile::{Occupants, Profile};
use eaves::saved::{Changes, Depth, Saved};
use eaves::time::{Now, Span};
use naive::Told;
use site::{Happening, Site, ZONES};
use terms::{PLAIN, Subject};

fn at(minute: i64) -> Now {
    Now::recorded(jiff::Timestamp::from_second(minute * 60).unwrap())
}

fn compile(site: &Site, settings: &Settings) -> Vec<Arc<Profile>> {
    let occupants = Occupants::default();
    let mut reader = ProfileReader::new(&settings.schema, &settings.id, &occupants);
    let rules = site.rules.iter().enumerate();
    rules
        .map(|(id, rule)| {
            let read = reader.read_text(&format!("o/{id}").parse().unwrap(), &rule.toml());
            Arc::new(read.unwrap_or_else(|problems| panic!("{}{problems}", rule.toml())))
        })
        .collect()
}

fn happen(gateway: &mut Gateway, now: Now, happening: &Happening, profiles: &[Arc<Profile>]) {
    let key = |rule: &usize| profiles[*rule].key.clone();
    match happening {
        Happening::Moment => gateway.advance(now.at(now.tick + Span(1))),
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

fn settings(stale_after: Span) -> Settings {
    let mut schema = Schema::default();
    PLAIN
        .iter()
        .for_each(|name| _ = schema.declare(Attribute::new(name, Kind::Number, "")).unwrap());
    let (id, timezone) = (Name::new("test").unwrap(), jiff::tz::TimeZone::UTC);
    Settings { id, schema: Arc::new(schema), timezone, stale_after }
}

/// What happens to the gateway on the way.
#[derive(Clone, Copy)]
enum Mishap {
    None,
    /// It is killed after every so many happenings.
    Kills(usize),
    /// It is stopped and started whenever a moment passes.
    Restarts,
    /// After each happening, a copy is started from the disk, and must find all as it was.
    Copies,
}

fn restarted(gateway: &Gateway, now: Now, disk: &Saved) -> Gateway {
    let mut next = Gateway::new(gateway.settings().clone(), 0, now);
    next.load(now, disk);
    next.reconfigure(now, &[], gateway.view().profiles().cloned().collect());
    next
}

fn play(site: &Site, mishap: Mishap) -> Vec<Told> {
    let settings = settings(Span::minutes(site.stale_after));
    let profiles = compile(site, &settings);
    let (mut disk, mut told) = (Saved::default(), Vec::new());
    let mut gateway = Gateway::new(settings.clone(), 0, at(0));
    gateway.load(at(0), &disk);
    gateway.reconfigure(at(0), &[], Vec::new());
    for (count, (minute, happening)) in site.happenings.iter().enumerate() {
        happen(&mut gateway, at(*minute), happening, &profiles);
        told.extend(gateway.notifications().map(|made| {
            let subject = match made.sensor.as_zone() {
                Some(zone) => {
                    Subject::Zone(ZONES.into_iter().find(|it| *it == zone.as_str()).unwrap())
                }
                None => Subject::Sensor(made.sensor.name[1..].parse().unwrap()),
            };
            (
                made.time.as_second() / 60,
                made.profile.id().parse().unwrap(),
                subject,
                made.kind.name(),
            )
        }));
        let mut changes = Changes::default();
        let stops = matches!((mishap, happening), (Mishap::Restarts, Happening::Moment));
        gateway.save(if stops { Depth::Exact } else { Depth::Essential }, &mut changes);
        if stops {
            gateway.save_windows(&mut changes);
        }
        disk.apply(&changes);
        if stops || matches!(mishap, Mishap::Kills(every) if (count + 1) % every == 0) {
            gateway = restarted(&gateway, at(*minute), &disk);
        } else if matches!(mishap, Mishap::Copies) {
            let mut copy = restarted(&gateway, at(*minute), &disk);
            assert_eq!(Vec::from_iter(copy.notifications()), []);
            assert_eq!(copy.view().counts().raised, gateway.view().counts().raised);
        }
    }
    told
}

fn assert_follows_model(seeds: std::ops::Range<u64>, case: impl Fn(u64) -> (Site, Mishap)) {
    let mut kinds = BTreeSet::new();
    for seed in seeds {
        let (site, mishap) = case(seed);
        let (mut expected, mut told) = (naive::run(&site), play(&site, mishap));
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
    assert_follows_model(0..200, |seed| (Site::random(seed, false), Mishap::None));
}

#[test]
fn a_kill_at_any_step_changes_no_notification() {
    assert_follows_model(1000..1100, |seed| {
        (Site::random(seed, true), Mishap::Kills(1 + seed as usize % 9))
    });
}

#[test]
fn conditions_that_compute_notify_exactly_as_the_naive_model_does() {
    assert_follows_model(2000..2060, |seed| (Site::computing(seed, false), Mishap::None));
}

#[test]
fn a_restart_changes_no_notification_of_conditions_that_compute() {
    assert_follows_model(3000..3020, |seed| (Site::computing(seed, true), Mishap::Restarts));
}

#[test]
fn a_start_after_a_kill_finds_every_computed_verdict_as_it_was() {
    assert_follows_model(4000..4010, |seed| (Site::computing(seed, true), Mishap::Copies));
}
