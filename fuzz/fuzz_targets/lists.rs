//! Lists of points: sheets, EDE files, VOLTTRON's registries and ETS's exports.
#![no_main]

#[path = "../../tests/buses/any_bus.rs"]
mod any_bus;

libfuzzer_sys::fuzz_target!(|list: &[u8]| {
    any_bus::takers(tempfile::tempdir().unwrap().path(), list);
});
