//! What holds for any input.

use eaves::decode::{Format, Recording};
use eaves::event::{Attr, Milli, Schema};
use fastrand::Rng;
use jiff::tz::TimeZone;

use crate::rain::totals;
use crate::rig::{self, Rig};

/// Damage of the kinds that wires, firmware and editors do.
fn damaged(bytes: &[u8], rng: &mut Rng) -> Vec<u8> {
    const PIECES: [&str; 20] = [
        "nan",
        "-inf",
        "1e308",
        "99999999999999999999",
        "-",
        ".",
        ",",
        ";",
        "\"",
        "\\",
        "{",
        "]",
        ":",
        "=",
        "°",
        "\u{0}",
        " ",
        "null",
        "\n",
        "\\ud800",
    ];
    let mut bytes = bytes.to_vec();
    for _ in 0..rng.usize(1..4) {
        let at = rng.usize(..=bytes.len());
        let cut = at..bytes.len().min(at + rng.usize(..4));
        match rng.u8(..8) {
            0 => bytes.truncate(at),
            1 => drop(bytes.splice(cut, [rng.u8(..)])),
            2 => drop(bytes.splice(cut, [])),
            3 => bytes.extend_from_within(at..),
            _ => drop(bytes.splice(cut, rng.choice(PIECES).unwrap().bytes())),
        }
    }
    bytes
}

#[test]
fn no_damage_makes_a_decoder_panic_invent_the_impossible_or_miss_the_next_good_message() {
    let mut rng = Rng::with_seed(5);
    for &format in Format::ALL {
        let file = rig::sample_file(format);
        let (mut rig, (_, messages)) = (Rig::of(format), rig::sample(&file).unwrap());
        for _ in 0..600 {
            let (topic, payload) = *rng.choice(&messages).unwrap();
            rig.feed(format, (topic, &damaged(payload, &mut rng))).wait(rng.f64() * 600.0);
        }
        rig.wait(200_000.0).assert_sane();
        rig.announce(format);
        rig.seen.events.clear();
        assert!(!rig.feed(format, messages[0]).wait(1.0).events().is_empty(), "{format}");
    }
}

#[test]
fn json_values_are_those_that_serde_json_reads() {
    let mut rng = Rng::with_seed(6);
    let mut rig = Rig::new("[attribute.x]");
    let (x, mut compared) = (rig.schema.find("x").unwrap(), 0);
    for _ in 0..5000 {
        let number = (rng.f64() - 0.5) * 10_f64.powi(rng.i32(-3..9));
        let written =
            [format!("{number}"), format!("{number:.*}", rng.usize(..6)), format!("{number:e}")];
        let json =
            format!(r#"{{"a":[{{"x":1}}],"b":"\"x\":2" , "x" : {}}}"#, written[rng.usize(..3)]);
        let json = if rng.bool() { json.into_bytes() } else { damaged(json.as_bytes(), &mut rng) };
        rig.seen.events.clear();
        rig.send("eaves/in/a", &json);
        let theirs = serde_json::from_slice::<serde_json::Value>(&json).ok();
        if let Some(number) = theirs.and_then(|it| Milli::from_f64(it["x"].as_f64()?)) {
            assert_eq!(rig.series(x), [number.to_f64()], "{}", String::from_utf8_lossy(&json));
            compared += 1;
        }
    }
    assert!(compared > 2500);
}

fn replay(file: &[u8]) -> Vec<String> {
    let (schema, mut recording, mut events) = (Schema::default(), Recording::default(), Vec::new());
    recording.read("file", file, &schema, &TimeZone::UTC, &Default::default(), |_| {}).ok();
    recording
        .play(|now, event| events.push(format!("{} {}", now.wall, rig::describe(event, &schema))))
        .unwrap();
    events
}

#[test]
fn the_fast_way_through_a_recording_reads_what_the_json_decoder_reads() {
    let mut rng = Rng::with_seed(7);
    let line = br#"{"time":"2027-01-04T09:30:00.25Z", "sensor":"a","zone":"z/1","n":7,"co2":640.5,"open":true}"#;
    let (mut fast, mut slow) = (Vec::new(), Vec::new());
    for _ in 0..5000 {
        let line = if rng.u8(..4) == 0 { line.to_vec() } else { damaged(line, &mut rng) };
        let Some(line) = String::from_utf8(line).ok().filter(|line| !line.contains('\n')) else {
            continue;
        };
        fast.push(format!("{line}\n"));
        // Only the decoder passes over a byte-order mark.
        slow.push(format!("\u{feff}{line}\n"));
    }
    for (fast, slow) in fast.chunks_exact(50).zip(slow.chunks_exact(50)) {
        let [fast, slow] =
            [fast, slow].map(|lines| replay(format!("{{}}\n{}", lines.concat()).as_bytes()));
        assert!(!fast.is_empty());
        assert_eq!(fast, slow);
    }
}

#[test]
fn no_damage_to_a_sheet_makes_its_reader_panic() {
    let mut rng = Rng::with_seed(8);
    let sheet = "Title\nDate;Time;Sensor;Temperature (°F);co2\n13/01/27;9:30 PM +01:00;a;70,7;1.200\n1 Feb 2027;24:00;\"b\";−4 °C;\n";
    assert_eq!(replay(sheet.as_bytes()).len(), 2);
    (0..2000).for_each(|_| drop(replay(&damaged(sheet.as_bytes(), &mut rng))));
}

#[test]
fn rain_from_a_counter_with_glitches_and_resets_is_the_rain_that_fell() {
    let mut rng = Rng::with_seed(9);
    for _ in 0..60 {
        let (mut total, mut fallen, mut sent) = (rng.i32(300..5000), 0, Vec::new());
        for step in 0..100 {
            let tips = if step > 0 && rng.bool() { rng.i32(0..5) } else { 0 };
            (total, fallen) = (total + tips, fallen + tips);
            sent.push(total);
            match rng.u8(..20) {
                0 if total > 200 => sent.extend([rng.i32(0..50), total]),
                1 => sent.extend([total + rng.i32(1000..9000), total]),
                2 if total > 200 => {
                    total = 0;
                    sent.extend([0; 3]);
                }
                _ => {}
            }
        }
        let rig =
            totals("scale = 0.2", 60.0, &sent.iter().map(|&it| f64::from(it)).collect::<Vec<_>>());
        assert_eq!((rig.rain() * 5.0).round(), f64::from(fallen), "{sent:?}");
        assert!(rig.series(Attr::RAIN).iter().all(|rain| *rain <= 0.8));
    }
}
