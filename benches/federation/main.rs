//! The strategies against each other, on a simulated network of real gateway cores.
//!
//! `cargo bench --bench federation` runs the study and the campus, and draws the plots beside this file.
//! Words after `--` pick `study`, `campus`, one mix of the campus, or one sweep of the study, which
//! draws nothing.

#![allow(clippy::unwrap_used)]

mod campus;
#[path = "../common/mod.rs"]
mod common;
#[path = "../common/network.rs"]
mod network;
mod study;

use std::process::ExitCode;
use std::sync::Arc;

use common::timing::timed;
use eaves::federation::{Settings, Strategy};
use eaves::gateway::Gateway;
use eaves::profile::{Grant, Occupants, Profile};
use network::Network;

const STRATEGIES: [Strategy; 4] =
    [Strategy::Events, Strategy::Profiles, Strategy::Rendezvous, Strategy::Auto];

/// What all gateways together spent: for each event, apart from the memory.
#[derive(Clone, Copy)]
struct Cost {
    micros: f64,
    messages: f64,
    bytes: f64,
    table_bytes: f64,
    /// In all, which must be the same for every strategy.
    notifications: usize,
}

/// Runs `play`, which tells how many events and notifications there were.
fn measure(network: &mut Network, play: impl FnOnce(&mut Network) -> (usize, usize)) -> Cost {
    let before = network.tally;
    let ((events, notifications), time) = timed(|| play(network));
    let links = network.nodes.iter().flat_map(|node| node.federation.report(network.now));
    Cost {
        micros: time.as_secs_f64() * 1e6 / events as f64,
        messages: (network.tally.frames - before.frames) as f64 / events as f64,
        bytes: (network.tally.bytes - before.bytes) as f64 / events as f64,
        table_bytes: links.map(|link| link.table_bytes as f64).sum(),
        notifications,
    }
}

fn sharing_all(strategy: Strategy) -> Settings {
    let share = Grant { everywhere: true, zones: Vec::new() };
    Settings { strategy, share }
}

/// Reads profiles, each a number and its keys, as `gateway` would.
fn compile(gateway: &Gateway, texts: impl Iterator<Item = (usize, String)>) -> Vec<Arc<Profile>> {
    let (settings, occupants) = (gateway.settings(), Occupants::default());
    let mut reader = eaves::config::ProfileReader::new(&settings.schema, &settings.id, &occupants);
    let read = |(number, text): (usize, String)| {
        Arc::new(reader.read_text(&format!("o/{number}").parse().unwrap(), &text).unwrap())
    };
    texts.map(read).collect()
}

fn main() -> ExitCode {
    let words: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with("--")).collect();
    let known =
        [&["study", "campus"][..], &campus::mixes(), &study::SWEEPS.map(|sweep| sweep.name)]
            .concat();
    if let Some(word) = words.iter().find(|word| !known.contains(&word.as_str())) {
        eprintln!("`{word}` is none of: {}", known.join(", "));
        return ExitCode::from(2);
    }
    let is_picked = |name: &str| words.is_empty() || words.iter().any(|word| word == name);
    let sweeps = study::SWEEPS.iter().filter(|sweep| is_picked("study") || is_picked(sweep.name));
    let results: Vec<_> = sweeps.map(study::run).collect();
    if is_picked("study") {
        study::summarize(&results);
    }
    campus::run(|mix| is_picked("campus") || is_picked(mix));
    ExitCode::SUCCESS
}
