//! Once its buffers have grown, no format touches the heap for a reading.

use eaves::decode::{Arrival, Format, Sink};
use eaves::event::Event;
use eaves::sensors::{Registry, SensorId};
use eaves::time::{Now, Span};

use crate::heap;
use crate::rig::{self, Rig};

/// The sensors, and how many events they have had.
struct Counter(Registry, usize);

impl Sink for Counter {
    fn registry(&mut self) -> &mut Registry {
        &mut self.0
    }

    fn event(&mut self, _: Now, _: SensorId, _: &Event, _: Option<&Event>) {
        self.1 += 1;
    }
}

#[test]
fn no_format_allocates_for_a_reading() {
    // A probe's file comes from a blocking read, in a buffer of its own.
    for &format in Format::ALL.iter().filter(|format| **format != Format::Ds18b20) {
        let file = rig::sample_file(format);
        let (topic, payload) = *rig::sample(&file).unwrap().1.last().unwrap();
        let rig = Rig::of(format);
        let line = rig.wired(payload);
        let Rig { mut intake, now, seen, .. } = rig;
        let mut counter = Counter(seen.registry, 0);
        let counts = [0, 1, 2, 3, 4, 5].map(|step| {
            let now = now.at(now.tick + Span::hours(step));
            let arrival = Arrival { source: 0, received: line.clone() };
            let before = heap::allocations();
            match topic {
                "" => intake.arrival(now, arrival, &mut counter),
                _ => intake.message(now, topic, payload, false, &mut counter),
            }
            intake.advance(now.at(now.tick + Span::seconds(1)), &mut counter);
            heap::allocations() - before
        });
        assert!(counter.1 >= 6 && counts[2..] == [0; 4], "{format}: {counts:?}");
    }
}
