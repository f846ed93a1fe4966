//! Every format. An input has the shape of the files in `tests/samples`.
#![no_main]

#[path = "../../tests/decode/rig.rs"]
mod rig;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((format, messages)) = rig::sample(input) else { return };
    let mut rig = rig::Rig::of(format);
    for message in messages {
        // The length decides the pause, so that the fuzzer steers time too.
        let pause = [0.0, 0.1, 10.0, 4000.0][message.1.len() % 4];
        rig.feed(format, message).wait(pause);
    }
    rig.wait(100_000.0).assert_sane();
    rig.intake.report();
});
