//! What the peers have no counterpart of: churn, quiet readings, and an order that adapts.

use std::hint::black_box;
use std::time::Duration;

use eaves::engine::{Changes, Cursor, Engine, Id, Point};
use fastrand::Rng;

use crate::common::building::ROOMS;
use crate::common::timing::{nanos_per_step, timed};
use crate::contenders::PlainScan;
use crate::workloads::{Workload, building_profiles};
use crate::{Expected, ROUND, load};

fn checked_nanos(workload: &Workload, engine: &mut Engine) -> f64 {
    Expected::new(workload, &mut PlainScan::new(workload))
        .check_and_time("engine", workload, engine)
}

/// Replaces as many of the building's profiles as it has, one at a time and at random, with an event after each.
pub fn churn(size: usize) {
    let mut workload = Workload::new("building", size);
    let (mut engine, build) = timed(|| load(&workload));
    let (fresh, fresh_bytes) = (checked_nanos(&workload, &mut engine), engine.memory_usage());

    // Two engines get the same calls, and a pause is the shorter of the two, which leaves out interruptions.
    let mut engines = [engine, load(&workload)];

    let mut rng = Rng::with_seed(3);
    let mut ids = Vec::new();
    let mut calls = [Calls::default(), Calls::default(), Calls::default()];
    let mut idle = Calls::default();
    for (step, profile) in building_profiles(4).take(size).enumerate() {
        let (id, event) = (Id(rng.u32(0..size as u32)), workload.event(step));
        let (scope, condition) = &workload.profiles[id.0 as usize];
        calls[0].time(&mut engines, |engine| assert!(engine.remove(*scope, id, condition)));
        calls[1].time(&mut engines, |engine| engine.insert(profile.0, id, &profile.1));
        calls[2].time(&mut engines, |engine| {
            ids.clear();
            engine.matches(&event.scopes, &event.point, &mut ids);
        });
        idle.time(&mut engines, |_| ());
        workload.profiles[id.0 as usize] = profile;
    }
    let [mut engine, _] = engines;
    let mean = |calls: &Calls| calls.total.saturating_sub(idle.total).as_secs_f64() / size as f64;
    let longest = calls.iter().map(|calls| calls.longest).max().unwrap().as_secs_f64();
    // Events index what was added, so all that they cost beyond their usual time counts as the price of a change.
    let change = (calls.iter().map(mean).sum::<f64>() - fresh / 1e9) / 2.0;
    let build = build.as_secs_f64();
    let (worn, worn_bytes) = (checked_nanos(&workload, &mut engine), engine.memory_usage());

    println!("\nchurn, {size} profiles: a full build takes {:.1} ms", build * 1e3);
    for (name, calls) in ["remove", "insert", "event"].iter().zip(&calls) {
        println!(
            "{name:<8}{:>9.2} µs, at most {:.0} µs",
            mean(calls) * 1e6,
            calls.longest.as_secs_f64() * 1e6
        );
    }
    println!(
        "a change, with the work it leaves to events: {:.2} µs, 1/{:.0} of a build",
        change * 1e6,
        build / change
    );
    println!("the longest pause: 1/{:.0} of a build", build / longest);
    println!("an event: {:.3} µs before, {:.3} µs after", fresh / 1e3, worn / 1e3);
    println!("bytes a profile: {} before, {} after", fresh_bytes / size, worn_bytes / size);
}

#[derive(Default)]
struct Calls {
    total: Duration,
    longest: Duration,
}

impl Calls {
    fn time(&mut self, engines: &mut [Engine; 2], mut call: impl FnMut(&mut Engine)) {
        let [first, second] = engines.each_mut().map(|engine| timed(|| call(engine)).1);
        self.total += (first + second) / 2;
        self.longest = self.longest.max(first.min(second));
    }
}

/// Sensors take turns with readings whose temperature moves, but crosses no bound.
pub fn quiet(size: usize) {
    println!();
    for size in [100, size] {
        let workload = Workload::new("building", size);
        let mut engine = load(&workload);
        let mut sensors: Vec<_> = (0..ROOMS as usize)
            .map(|room| {
                let event = workload.event(room);
                let between_bounds = |offset| -> Point {
                    event
                        .point
                        .iter()
                        .map(|(attr, key)| {
                            (attr, if attr.0 == 0 { key / 100 * 100 + offset } else { key })
                        })
                        .collect()
                };
                (Cursor::default(), event.scopes.clone(), [between_bounds(30), between_bounds(60)])
            })
            .collect();
        let mut out = Changes::default();
        let [with, without] = [true, false].map(|use_cursor| {
            nanos_per_step(ROUND, |step| {
                let (cursor, scopes, points) = &mut sensors[step % ROOMS as usize];
                let turn = step / ROOMS as usize;
                let (old, new) = (&points[turn % 2], &points[1 - turn % 2]);
                if use_cursor {
                    engine.changes_with(cursor, scopes, old, new, black_box(&mut out));
                } else {
                    engine.changes(scopes, old, new, black_box(&mut out));
                }
                assert!(!out.crossed);
            })
        });
        println!(
            "quiet, {size} profiles: {with:.1} ns a reading with a cursor, {without:.1} ns without"
        );
    }
}

/// Two of many attributes reject nearly everything. Which two shows only in the events, and then changes.
pub fn skewed(size: usize) {
    let mut workload = Workload::new("skewed", size);
    let mut engine = load(&workload);
    println!("\nskewed, {size} profiles");
    for phase in ["at first", "after the shift"] {
        let [fixed, adaptive] = [false, true].map(|adaptive| {
            engine.set_adaptive(adaptive);
            checked_nanos(&workload, &mut engine) / 1e3
        });
        println!(
            "{phase:<16}{fixed:>9.3} µs in the order it had, {adaptive:.3} µs adapted: {:.1} times",
            fixed / adaptive
        );
        workload.shift_skew();
    }
}
