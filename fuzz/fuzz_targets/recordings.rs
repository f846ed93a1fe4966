//! JSON lines and CSV.
#![no_main]

use eaves::decode::{ReadOptions, Recording};
use eaves::event::{Schema, Value};
use jiff::tz::TimeZone;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (schema, options) = (Schema::default(), ReadOptions::default());
    let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
    let (mut recording, mut last) = (Recording::default(), None);
    let _ = recording.read("input", input, &schema, &zone, &options, |it| drop(it.to_string()));
    recording
        .play(|now, event| {
            assert!(last.replace(now.wall) <= Some(now.wall));
            for (attr, value) in event.values.iter() {
                if let Value::Number(number) = value {
                    assert!((schema[attr].min..=schema[attr].max).contains(&number.to_f64()));
                }
            }
        })
        .unwrap();
});
