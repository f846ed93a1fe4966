//! Does the link format still mean what it meant in release 0.1?

use std::collections::BTreeSet;

use eaves::federation::wire::{Header, Message, VERSION};

/// A frame on each line, from two gateways of that release: they link, one reports a reading, and
/// the other looks it up, restarts and changes its profile.
const FRAMES: &str = include_str!("frames-0.1.hex");

#[test]
fn the_frames_of_the_first_release_are_read_and_written_alike() {
    let mut kinds = BTreeSet::new();
    for line in FRAMES.lines() {
        let byte = |at| u8::from_str_radix(&line[at..at + 2], 16).unwrap();
        let frame: Vec<_> = (0..line.len()).step_by(2).map(byte).collect();
        let (header, messages) = postcard::take_from_bytes::<Header>(&frame[1..]).unwrap();
        let mut written = postcard::to_extend(&header, vec![VERSION]).unwrap();
        for message in Message::decode_all(messages).map(Option::unwrap) {
            written = postcard::to_extend(&message, written).unwrap();
            kinds.extend(format!("{message:?}").split(['(', ' ']).next().map(str::to_owned));
        }
        assert_eq!(written, frame);
    }
    let expected = "Heartbeat Joined Lookup Ping Pong Ready Report RequestSnapshots Snapshot \
                    Subscribe Unsubscribe";
    assert_eq!(Vec::from_iter(kinds).join(" "), expected);
}
