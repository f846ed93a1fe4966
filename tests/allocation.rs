//! A reading goes from its bytes to its matches without touching the heap.
#![allow(clippy::unwrap_used)]

#[path = "../benches/common/heap.rs"]
#[allow(dead_code)]
mod heap;

use std::path::Path;

use eaves::config::Config;
use eaves::gateway::{Change, ChangeStream};
use eaves::saved::{Changes, Depth, Saved};
use eaves::site::Site;
use eaves::time::Now;

#[global_allocator]
static HEAP: heap::Counting = heap::Counting;

#[test]
fn readings_that_cross_no_bound_allocate_nothing_and_save_nothing() {
    let config = "
        source = [{ topic = 'text/{sensor}', format = 'text' }, { topic = 'gauge', format = 'rg15', sensor = 'roof' }]
        profile = [
            { id = 'warm', occupant = 'ada', when = 'temperature > 20 and humidity > 10', until = 'temperature < 19' },
            { id = 'wet', occupant = 'ada', when = 'rain > 0.1', notify = 'every' },
        ]";
    let at = |second| Now::recorded(jiff::Timestamp::from_second(second).unwrap());
    let loaded = Config::parse(Path::new("eaves.toml"), config).unwrap();
    let mut site = Site::restore(loaded.config, loaded.files.profiles, 0, at(0), &Saved::default());
    let messages: Vec<_> = (0..300)
        .map(|step| match step % 3 {
            0 => (
                "eaves/in/desk",
                format!(r#"{{"zone":"a/1","temperature":21.{step},"humidity":48}}"#),
            ),
            1 => ("text/hall", format!("Temperature: 75.{step} F")),
            _ => (
                "gauge",
                "Acc 0.00 mm, EventAcc 0.00 mm, TotalAcc 9.94 mm, RInt 0.00 mmph".to_owned(),
            ),
        })
        .collect();

    let (mut changes, mut warm) = (Changes::default(), 0);
    let (mut stream, mut readings, mut notifications) = (ChangeStream::default(), 0, 0);
    let count_readings =
        |stream: &ChangeStream| stream.iter().filter(|it| matches!(it, Change::Reading(_))).count();
    for (second, (topic, payload)) in (0..).zip(&messages) {
        if second == 30 {
            assert_eq!(notifications, 1);
            changes.clear();
            warm = heap::allocations();
        }
        site.message(at(second), topic, payload.as_bytes(), false);
        site.take_changes(&mut stream);
        readings += count_readings(&stream);
        notifications += stream.notification_count();
        site.save(Depth::Essential, &mut changes);
    }
    assert_eq!((heap::allocations() - warm, changes.len()), (0, 0));
    site.advance(at(301));
    site.take_changes(&mut stream);
    assert_eq!(readings + count_readings(&stream), messages.len());
}
