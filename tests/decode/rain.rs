//! Counters, increments and rates into the rain attributes.

use eaves::decode::Format;
use eaves::event::{Attr, Origin};
use eaves::saved::{Changes, Depth};

use crate::rig::Rig;

/// A gauge with these details on its field, after it has sent the totals `apart` seconds apart.
pub fn totals(details: &str, apart: f64, totals: &[f64]) -> Rig {
    let mut rig = Rig::new(&format!(
        "[[source]]\ntopic = 't'\nsensor = 'g'\nfields.rain_total = {{ {details} }}"
    ));
    for total in totals {
        rig.send("t", format!(r#"{{"rain_total":{total}}}"#)).wait(apart);
    }
    rig
}

/// Saves the essentials, and starts anew from them.
fn restart(rig: &mut Rig, fresh: Rig) -> Rig {
    rig.restart(Depth::Essential, fresh)
}

#[test]
fn no_misbehaviour_of_a_counter_makes_rain_or_loses_what_follows() {
    for (series, rain) in [
        (&[10.0, 900.0, 10.0, 10.2][..], 0.2),
        (&[10.0, 900.0, 900.0, 900.0, 10.0, 10.2], 0.2),
        (&[10.0, 900.0, 900.2, 900.4], 0.4),
        (&[250.0, 0.0, 250.0, 0.0, 250.2], 0.2),
        (&[3.0, 0.0, 0.0, 0.0, 0.0, 3.0, 3.2], 0.2),
        (&[58.2, 0.0, 0.3, 0.6], 0.6),
        (&[10.0, 10.2, 10.4, 10.0, 10.2, 10.4, 10.6], 0.6),
        (&[10.0, 9.8, 10.0, 9.8, 10.0], 0.0),
    ] {
        assert_eq!(totals("", 30.0, series).rain(), rain, "{series:?}");
    }
    assert_eq!(totals("wrap = 100", 3600.0, &[95.0, 15.0, 15.0, 15.0]).rain(), 20.0);
    assert_eq!(totals("wrap = 100", 3600.0, &[80.0, 0.0, 0.0, 0.0]).rain(), 0.0);
    assert_eq!(totals("wrap = 100", 3600.0, &[99.0, 0.0, 99.0, 99.0]).rain(), 1.0);
    assert_eq!(totals("resets = 'daily'", 600.0, &[6.0, 0.0, 6.0]).rain(), 0.0);
    assert_eq!(totals("resets = 'daily'", 600.0, &[6.0, 0.4, 0.6]).rain(), 0.6);
    assert_eq!(totals("", 3600.0, &[58.2, 0.0, 0.0, 0.0, 0.0, 0.0, 58.2, 58.4]).rain(), 0.2);
}

#[test]
fn a_daily_counter_may_reach_yesterdays_total_again() {
    for (apart, after_midnight, rain) in [
        (300.0, &[0.0, 0.0, 0.0, 14.2][..], 14.2),
        (3600.0, &[5.8, 14.7], 14.7),
        (60.0, &[0.0, 14.0], 0.0),
    ] {
        let mut rig = totals("resets = 'daily'", 14.5 * 3600.0 - 1.0, &[14.0]);
        rig.send("t", r#"{"rain_total":14}"#);
        for total in after_midnight {
            rig.wait(apart).send("t", format!(r#"{{"rain_total":{total}}}"#));
        }
        assert_eq!(rig.rain(), rain, "{after_midnight:?}");
    }
}

#[test]
fn figures_from_a_counter_move_only_with_its_readings() {
    let mut rig = totals("", 600.0, &[10.0, 11.0, 13.0]);
    assert_eq!(
        rig.events()[2],
        "g rain_total=13 rain=2 rain_rate=12 rain_1h=3 rain_24h=3 raining=true"
    );
    rig.wait(7200.0).send("t", r#"{"rain_total":13}"#);
    assert_eq!(
        rig.events(),
        ["g rain_total=13 rain=0 rain_rate=0 rain_1h=0 rain_24h=3 raining=false"]
    );
}

#[test]
fn rain_found_after_an_outage_belongs_to_all_of_it() {
    let mut rig = totals("", 48.0 * 3600.0, &[10.0, 58.0]);
    assert_eq!(
        rig.events()[1],
        "g rain_total=58 rain=48 rain_rate=1 rain_1h=1 rain_24h=24 raining=true"
    );
}

#[test]
fn figures_from_tips_fall_as_time_passes() {
    let tips = "[[source]]\nformat = 'value'\ntopic = 't'\nsensor = 'g'\nfields.rain.scale = 0.2";
    let mut rig = Rig::new(tips);
    let start = rig.now.tick;
    rig.send("t", "1").send("t", "ON").wait(1.0).retained("t", "1").wait(1.0);
    assert_eq!(rig.rain(), 0.4);
    rig.seen.events.clear();
    rig.wait(100_000.0);
    let falls =
        rig.seen.events.iter().map(|(now, event)| ((now.tick - start).0 / 1000, event.origin));
    assert!(falls.eq([900, 900, 3600, 3600, 86_400, 86_400].map(|at| (at, Origin::Derived))));
    let events = rig.events();
    assert_eq!(events[1], "g rain_rate=0 rain_1h=0.4 rain_24h=0.4 raining=false");
    assert_eq!(events[5], "g rain_rate=0 rain_1h=0 rain_24h=0 raining=false");
    assert_eq!(rig.intake.next_due(), None);
}

#[test]
fn what_the_device_sends_itself_is_not_derived() {
    let mut rig = Rig::of(Format::Json);
    rig.send("dev/a", r#"{"rain":1,"rain_rate":0.5,"raining":false}"#).wait(4000.0);
    assert_eq!(
        rig.events(),
        ["a rain=1 rain_rate=0.5 rain_1h=1 rain_24h=1 raining=false", "a rain_1h=0 rain_24h=1"]
    );
}

#[test]
fn a_lost_line_or_an_extra_increment_changes_no_sum() {
    let line =
        |acc, total| format!("Acc {acc} mm, EventAcc 0 mm, TotalAcc {total} mm, RInt 0 mmph");
    let mut rig = Rig::of(Format::Rg15);
    rig.send("", line(0.0, 5.0)).wait(20.0).send("", line(0.2, 5.6));
    rig.wait(10.0).send("", "Acc 0.2 mm").wait(10.0).send("", line(0.2, 6.0));
    assert_eq!(rig.series(Attr::RAIN), [0.0, 0.6, 0.2, 0.2]);
}

#[test]
fn a_retained_total_adds_nothing_and_a_broken_counter_takes_its_figures_along() {
    let mut rig = totals("", 60.0, &[]);
    rig.retained("t", r#"{"rain_total":9}"#).send("t", r#"{"rain_total":10}"#).wait(60.0);
    rig.retained("t", r#"{"rain_total":11}"#).send("t", r#"{"rain_total":null}"#);
    assert_eq!(rig.rain(), 0.0);
    assert_eq!(rig.events()[3], "g rain_total=? rain_rate=? rain_1h=? rain_24h=? raining=?");
}

#[test]
fn a_restart_keeps_the_baseline_and_the_sums_until_the_sensor_is_forgotten() {
    let mut rig = restart(&mut totals("", 60.0, &[10.0, 11.0]), totals("", 0.0, &[]));
    rig.send("t", r#"{"rain_total":11.5}"#);
    assert_eq!((rig.rain(), rig.series(Attr::RAIN_1H)), (0.5, vec![1.5]));
    let mut changes = Changes::default();
    rig.save(Depth::Essential, &mut changes);
    changes.clear();
    rig.wait(60.0).send("t", r#"{"rain_total":11.5}"#).save(Depth::Essential, &mut changes);
    assert!(changes.is_empty(), "a dry reading is worth no write");
    rig.forget("g");
    let mut rig = restart(&mut rig, totals("", 0.0, &[]));
    assert_eq!(rig.send("t", r#"{"rain_total":12}"#).rain(), 0.0);
}

#[test]
fn a_half_gathered_event_that_matters_survives_a_crash() {
    let mut rig = Rig::of(Format::Value);
    rig.send("dev/calm/temperature", "20").send("dev/gauge/rain", "0.2");
    rig.seen.everything_matters = true;
    rig.send("dev/hot/temperature", "30");
    let mut rig = restart(&mut rig, Rig::of(Format::Value));
    let events = rig.wait(0.0).events();
    assert_eq!(
        events,
        [
            "gauge rain=0.2 rain_rate=0.8 rain_1h=0.2 rain_24h=0.2 raining=true",
            "hot temperature=30"
        ]
    );
    assert!(restart(&mut rig, Rig::of(Format::Value)).wait(0.0).events().is_empty());
}

#[test]
fn a_day_of_tips_fits_in_a_small_record_and_still_adds_up() {
    let mut rig = Rig::of(Format::Json);
    for _ in 0..20_000 {
        rig.send("dev/a", r#"{"rain":0.01}"#).wait(4.0).seen.events.clear();
    }
    rig.send("dev/a", r#"{"rain":0}"#);
    assert_eq!(rig.series(Attr::RAIN_24H), [200.0]);
    assert!((rig.series(Attr::RAIN_1H)[0] - 9.0).abs() < 0.05);
    let mut changes = Changes::default();
    rig.save(Depth::Exact, &mut changes);
    assert!(changes.iter().all(|(_, _, record)| record.unwrap().len() < 16_000));
}

#[test]
fn a_recording_replays_to_the_same_rain_though_the_counter_was_replaced_or_wrapped() {
    let mut live = Rig::new(
        "[[source]]\ntopic = 'old'\nsensor = 'g'\nfields.rain_total = { from = 'a', wrap = 100 }\n\
         [[source]]\ntopic = 'new'\nsensor = 'g'\nfields.rain_total = { from = 'b' }",
    );
    live.seen.recorded = Some(Vec::new());
    for (topic, total) in [
        ("old", r#"{"a":99}"#),
        ("old", r#"{"a":1}"#),
        ("new", r#"{"b":4}"#),
        ("new", r#"{"b":5}"#),
    ] {
        live.send(topic, total).wait(600.0);
    }
    let mut replay = Rig::new("");
    for (now, mut event) in live.seen.recorded.take().unwrap() {
        replay.intake.recorded(now, &mut event, &mut replay.seen);
    }
    assert_eq!((live.rain(), replay.rain()), (3.0, 3.0));
}
