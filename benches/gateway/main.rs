//! The gateway's core and `eaves replay`, on the building workload. Times are CPU time.
//!
//! `cargo bench --bench gateway [rain] [timers] [replay] [quiet] [load] [computing]`
//!
//! `EAVES_BINARY=PATH` measures the commands of another build of eaves.
#![allow(clippy::unwrap_used)]

mod commands;
#[path = "../common/mod.rs"]
mod common;
mod computing;
mod core;

use std::fmt::Write;

use common::building;

/// The first `count` profiles of the building as TOML, each with the keys that `extra` gives it.
fn profiles_toml(count: usize, extra: impl Fn(usize) -> &'static str) -> String {
    let mut text = "[gateway]\nid = 'bench'\ntimezone = 'UTC'\nstale_after = '1000h'\n".to_owned();
    for (index, profile) in building::profiles(7).take(count).enumerate() {
        let zone =
            profile.place.zone().map(|zone| format!("zone = '{zone}'\n")).unwrap_or_default();
        let (occupant, when, extra) = (index / 10, profile.when(), extra(index));
        writeln!(
            text,
            "[[profile]]\nid = 'p{index}'\noccupant = 'o{occupant}'\n{zone}when = '{when}'\n{extra}"
        )
        .unwrap();
    }
    text
}

fn main() {
    let asked: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let parts: [(&str, fn()); 6] = [
        ("rain", core::rain_starting),
        ("timers", core::timers_and_while),
        ("replay", commands::replay_against_parsing),
        ("quiet", commands::quiet_readings),
        ("load", commands::loading),
        ("computing", computing::all),
    ];
    for (_, run) in
        parts.iter().filter(|(name, _)| asked.is_empty() || asked.iter().any(|word| word == name))
    {
        run();
        println!();
    }
}
