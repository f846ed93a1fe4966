//! What we parse ourselves, given the fuzzer's seeds with damage. `DAMAGE_ROUNDS` makes it longer.

use std::path::Path;

use eaves::decode::{BusUnit, Cause, PointValue};
use eaves::event::Unit;
use eaves::sources::{bacnet, knx};

use crate::{any_bus, damaged};

fn sample(name: &str) -> Vec<u8> {
    std::fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/buses/samples").join(name))
        .unwrap()
}

/// Gives `is_understood` damaged copies of each sample. Some must get through, and some must not.
fn try_damaged(kind: &str, copies: usize, mut is_understood: impl FnMut(Vec<u8>) -> bool) {
    let rounds: usize = std::env::var("DAMAGE_ROUNDS").map_or(1, |it| it.parse().unwrap());
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/buses/samples").join(kind);
    let mut outcomes = [0; 2];
    for file in directory.read_dir().unwrap() {
        let bytes = std::fs::read(file.unwrap().path()).unwrap();
        let mut rng = fastrand::Rng::with_seed(8);
        for _ in 0..copies * rounds {
            outcomes[usize::from(is_understood(damaged(&bytes, &mut rng)))] += 1;
        }
    }
    assert!(outcomes.iter().all(|count| *count > copies / 10), "{outcomes:?}");
}

/// With the right length in its header, damage reaches a datagram's inner layers.
fn with_length(at: usize, mut datagram: Vec<u8>) -> Vec<u8> {
    let length = (datagram.len() as u16).to_be_bytes();
    datagram.get_mut(at..at + 2).into_iter().for_each(|field| field.copy_from_slice(&length));
    datagram
}

#[test]
fn the_samples_mean_what_their_names_say() {
    let first = |name: &str| bacnet::values_in(&sample(&format!("bacnet/{name}")))[0].clone();
    for name in ["poll", "poll-routed", "poll-without-flags", "change", "change-unconfirmed"] {
        assert_eq!(first(name), PointValue::Number(21.5, BusUnit::Unstated), "{name}");
    }
    assert_eq!(first("poll-fault"), PointValue::failed(Cause::DeviceFault));
    for (name, value) in [
        ("float", PointValue::Number(21.5, BusUnit::Known(Unit::Celsius))),
        ("bit", PointValue::Bool(true)),
        ("counter", PointValue::Number(123_456.0, BusUnit::of("Wh"))),
        ("text", PointValue::Text("Night purge".into())),
    ] {
        assert!(knx::values_in(&sample(&format!("knx/{name}"))).contains(&value), "{name}");
    }
}

#[test]
fn no_damage_to_a_bacnet_datagram_causes_a_panic() {
    try_damaged("bacnet", 2000, |bytes| !bacnet::values_in(&with_length(2, bytes)).is_empty());
}

#[test]
fn no_damage_to_a_knx_frame_causes_a_panic() {
    try_damaged("knx", 1000, |bytes| !knx::values_in(&with_length(4, bytes)).is_empty());
}

#[test]
fn no_damage_to_a_list_causes_a_panic() {
    let directory = tempfile::tempdir().unwrap();
    try_damaged("lists", 40, |bytes| any_bus::takers(directory.path(), &bytes) > 0);
}
