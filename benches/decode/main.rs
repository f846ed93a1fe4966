//! From bytes to finished events: each format, routing among many sources, and recordings.
#![allow(clippy::unwrap_used)]

#[path = "../common/mod.rs"]
mod common;
mod discovery;
#[path = "../../tests/decode/rig.rs"]
mod rig;

use std::hint::black_box;
use std::time::Duration;

use bytes::Bytes;
use eaves::decode::{Arrival, Format, ReadOptions, Received, Recording, Sink};
use eaves::event::{Event, Schema};
use eaves::sensors::{Registry, SensorId};
use eaves::time::{Now, Span};
use jiff::tz::TimeZone;

use common::building::{self, ROOMS};
use common::timing::{nanos_per_step, timed};
use rig::Rig;

const ROUND: Duration = Duration::from_millis(30);

/// The sensors, and how many events they have had.
struct Counter(Registry, usize);

impl Sink for Counter {
    fn registry(&mut self) -> &mut Registry {
        &mut self.0
    }

    fn event(&mut self, _: Now, _: SensorId, event: &Event, _: Option<&Event>) {
        self.1 += usize::from(!black_box(event).values.is_empty());
    }
}

fn main() {
    let only = std::env::args().skip(1).find(|argument| !argument.starts_with('-'));
    let parts: [(&str, fn()); 4] = [
        ("formats", formats),
        ("discovery", discovery::run),
        ("routing", routing),
        ("recordings", recordings),
    ];
    for (_, run) in parts.iter().filter(|part| only.as_deref().is_none_or(|only| only == part.0)) {
        run();
        println!();
    }
}

/// Nanoseconds for a message. They are a quarter of an hour apart, so that none is a repeat.
fn message_time(rig: &mut Rig, format: Format, messages: &[(&str, &[u8])]) -> f64 {
    let lines: Vec<_> = messages.iter().map(|message| Bytes::copy_from_slice(message.1)).collect();
    let wired: Vec<_> = messages.iter().map(|message| rig.wired(message.1)).collect();
    let (mut counter, mut sent) = (Counter(std::mem::take(&mut rig.seen.registry), 0), 0);
    let nanos = nanos_per_step(ROUND, |step| {
        let at = step % messages.len();
        let now = Now { tick: rig.now.tick + Span::minutes(15 * step as i64), ..rig.now };
        let mut deliver =
            |received| rig.intake.arrival(now, Arrival { source: 0, received }, &mut counter);
        match (format, messages[at]) {
            (Format::Ds18b20, _) => deliver(Received::Probe {
                id: "28-0a".into(),
                file: lines[at].clone(),
                is_only: false,
            }),
            (_, ("", _)) => deliver(wired[at].clone()),
            (_, (topic, payload)) => rig.intake.message(now, topic, payload, false, &mut counter),
        }
        rig.intake.advance(now, &mut counter);
        sent += 1;
    });
    assert!(counter.1 + 1 >= sent, "{format}: messages were refused");
    rig.seen.registry = counter.0;
    nanos
}

fn row(mut rig: Rig, format: Format, message: (&str, &[u8])) -> String {
    let nanos = message_time(&mut rig, format, &[message]);
    let parse = || serde_json::from_slice::<serde_json::Value>(message.1);
    let ratio = match parse().is_ok_and(|value| value.is_object() || value.is_array()) {
        true => format!("{:.2}", nanos_per_step(ROUND, |_| drop(black_box(parse()))) / nanos),
        false => String::new(),
    };
    format!("{} | {nanos:.0} | {ratio}", message.1.len())
}

fn formats() {
    println!(
        "One message, from its topic or port to its events; × is the speed against serde_json's `Value`\n"
    );
    println!(
        "| Format | Small: bytes | ns | × | Large: bytes | ns | × |\n|---|--:|--:|--:|--:|--:|--:|"
    );
    for format in Format::ALL {
        let file = rig::sample_file(*format);
        let (_, messages) = rig::sample(&file).unwrap();
        let [small, large] =
            [0, messages.len() - 1].map(|at| row(Rig::of(*format), *format, messages[at]));
        println!("| `{format}` | {small} | {large} |");
        if *format == Format::Json {
            let wired = || Rig::new("[[source]]\nserial = 'port'\nsensor = 'desk'");
            let [small, large] =
                [0, messages.len() - 1].map(|at| row(wired(), *format, ("", messages[at].1)));
            println!("| `json` on a port, so with no routing | {small} | {large} |");
        }
    }
    let padded = |keys: usize| {
        let others =
            (0..keys).map(|key| format!(r#""other{key}":{{"id":"x{key}","v":[{key}.5,true]}},"#));
        format!(r#"{{{}"temperature":21.5}}"#, others.collect::<String>())
    };
    let [small, large] = [100, 5000].map(|keys| {
        row(Rig::of(Format::Json), Format::Json, ("dev/desk", padded(keys).as_bytes()))
    });
    println!("| `json`, mostly other keys | {small} | {large} |");
}

fn routing() {
    println!("| Sources | Sensors | ns a JSON reading of four values |\n|--:|--:|--:|");
    for (sources, sensors) in
        [(1, 1), (1, 1000), (1, 100_000), (100, 1000), (1000, 1000), (10_000, 10_000)]
    {
        let source = |at| format!("[[source]]\ntopic = 'site/wing{at}/{{zone}}/{{sensor}}'\n");
        let mut rig = Rig::new(&(0..sources).map(source).collect::<String>());
        let topic = |at: usize| format!("site/wing{}/floor{}/room{at}", at % sources, at % 20);
        let mut topics: Vec<_> = (0..sensors).map(topic).collect();
        fastrand::Rng::with_seed(1).shuffle(&mut topics);
        let payload = br#"{"temperature":21.37,"humidity":48.2,"co2":712,"battery":91}"#;
        let messages: Vec<_> = topics.iter().map(|topic| (topic.as_str(), &payload[..])).collect();
        message_time(&mut rig, Format::Json, &messages);
        println!(
            "| {sources} | {sensors} | {:.0} |",
            message_time(&mut rig, Format::Json, &messages)
        );
    }
}

fn recordings() {
    #[derive(serde::Deserialize)]

    struct Row<'a> {
        time: jiff::Timestamp,
        sensor: &'a str,
        zone: &'a str,
        temperature: f64,
        humidity: f64,
        co2: f64,
        rain_rate: f64,
    }
    const ROWS: usize = 300_000;
    let time = |row: usize| {
        jiff::Timestamp::from_second(1_800_000_000 + row as i64 * 60 / i64::from(ROOMS))
    };
    let readings = building::readings(3).take(ROWS).enumerate();
    let json: String =
        readings.map(|(row, it)| it.json(&time(row).unwrap().to_string()) + "\n").collect();
    let csv_row = |line| {
        let Row { time, sensor, zone, temperature, humidity, co2, rain_rate } =
            serde_json::from_str(line).unwrap();
        format!("{time},{sensor},{zone},{temperature},{humidity},{co2},{rain_rate}\n")
    };
    let csv = "time,sensor,zone,temperature,humidity,co2,rain_rate\n".to_owned()
        + &json.lines().map(csv_row).collect::<String>();
    let local = csv
        .replace(',', ";")
        .replace('.', ",")
        .replace("2027-01-15T", "15.01.2027 ")
        .replace("Z;", ";");

    let best = |work: &dyn Fn()| {
        (0..5).map(|_| timed(work).1).min().unwrap().as_secs_f64() * 1e9 / ROWS as f64
    };
    let replay = |text: &str| {
        let (mut recording, mut counter) = (Recording::default(), 0);
        let (schema, options) = (Schema::default(), ReadOptions::default());
        let refused = |refusal: &eaves::decode::Refusal| panic!("{refusal}");
        recording
            .read("bench", text.as_bytes(), &schema, &TimeZone::UTC, &options, refused)
            .unwrap();
        recording
            .play(|_, event| counter += usize::from(!black_box(event).values.is_empty()))
            .unwrap();
        assert_eq!(counter, ROWS);
    };
    let parse_json =
        best(&|| json.lines().for_each(|line| drop(black_box(serde_json::from_str::<Row>(line)))));
    let parse_csv = best(&|| {
        let (mut reader, mut record) =
            (csv::Reader::from_reader(csv.as_bytes()), csv::StringRecord::new());
        while reader.read_record(&mut record).unwrap() {
            black_box(record.deserialize::<Row>(None).unwrap());
        }
    });
    println!(
        "| Recording | ns a row to read, sort and play | ns to parse into a struct with serde | × |\n|---|--:|--:|--:|"
    );
    for (name, text, floor) in [
        ("JSON lines", &json, parse_json),
        ("CSV", &csv, parse_csv),
        ("CSV with semicolons, decimal commas and `15.01.2027`", &local, parse_csv),
    ] {
        let nanos = best(&|| replay(text));
        println!("| {name} | {nanos:.0} | {floor:.0} | {:.2} |", floor / nanos);
    }
}
