//! Modbus TCP, against pymodbus and against servers that misbehave.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use crate::network::{Python, isolated};
use crate::support::{Gateway, free_port};
use crate::{damaged, expect, points, printed, several, start, values};

/// A server on loopback. `answer` gets each whole request, and `None` hangs up.
fn server(answer: impl Fn(&[u8; 12]) -> Option<Vec<u8>> + Send + Sync + 'static) -> String {
    let (listener, answer) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(answer));
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let (answer, mut request) = (answer.clone(), [0; 12]);
            std::thread::spawn(move || {
                while stream.read_exact(&mut request).is_ok()
                    && let Some(reply) = answer(&request)
                {
                    assert!((1..=4).contains(&request[7]), "only reads are sent");
                    _ = stream.write_all(&reply);
                }
            });
        }
    });
    format!("[[source]]\nmodbus = '{address}'\npoll = '50ms'\ntimeout = '400ms'\n")
}

/// Each register holds its own number plus 20.
fn reply(request: &[u8; 12]) -> Vec<u8> {
    let (first, count) = (request[9], request[11]);
    let head = [request[0], request[1], 0, 0, 0, 3 + 2 * count, request[6], request[7], 2 * count];
    head.into_iter().chain((first..first + count).flat_map(|at| [0, at + 20])).collect()
}

fn exception(request: &[u8; 12], code: u8) -> Vec<u8> {
    vec![request[0], request[1], 0, 0, 0, 3, request[6], request[7] | 0x80, code]
}

#[test]
fn late_replies_and_hang_ups_never_put_answers_out_of_step() {
    let (count, owed) = (AtomicUsize::new(0), std::sync::Mutex::new(Vec::new()));
    let source = server(move |request| match count.fetch_add(1, SeqCst) {
        3 => {
            // A converter passes the serial bus's late reply on under the next request's number.
            *owed.lock().unwrap() = reply(request);
            Some(Vec::new())
        }
        4 => Some([&request[..2], &owed.lock().unwrap()[2..]].concat()),
        9 | 14 => None,
        _ => Some(reply(request)),
    });
    let gateway = start(&(source + &points("register", &["1 a temperature", "9 b temperature"])));
    assert!(several(&gateway, "a", "temperature", 12).iter().all(|it| *it == 21));
    assert!(several(&gateway, "b", "temperature", 12).iter().all(|it| *it == 29));
    assert!(!gateway.log().contains("disconnected"));
}

#[test]
fn neighbours_are_read_together_and_a_refused_register_costs_only_its_point() {
    let (asked, requests) = std::sync::mpsc::channel();
    let source = server(move |request| {
        _ = asked.send(request[11]);
        let covers_gap = (request[9]..request[9] + request[11]).contains(&37);
        Some(if covers_gap { exception(request, 2) } else { reply(request) })
    });
    let lines = Vec::from_iter((0..64).map(|n| format!("{n} s{n} temperature")));
    let gateway =
        start(&(source + &points("register", &Vec::from_iter(lines.iter().map(String::as_str)))));
    several(&gateway, "s63", "temperature", 3);
    expect(&gateway, "s36", "temperature", 56);
    expect(&gateway, "s38", "temperature", 58);
    assert!(values(&gateway, "s37", "temperature").is_empty());
    let counts = Vec::from_iter(requests.try_iter());
    assert_eq!(counts[0], 64);
    assert!(counts.iter().filter(|count| **count == 1).count() < counts.len() / 2, "{counts:?}");
}

#[test]
fn a_declared_temperature_is_signed_in_fields_as_in_points() {
    let source = server(|request| Some([&reply(request)[..9], &[0xff, 0xce]].concat()));
    let keys = "sensor = 'roof'\nfields.outdoor = { register = 1, scale = 0.1 }\n";
    let gateway = start(&(source + keys + "[attribute.outdoor]\nunit = '°C'"));
    expect(&gateway, "roof", "outdoor", -5);
}

#[test]
fn runs_are_joined_again_after_a_device_has_refused_everything() {
    let ((asked, requests), count) = (std::sync::mpsc::channel(), AtomicUsize::new(0));
    let source = server(move |request| match count.fetch_add(1, SeqCst) {
        // The run of four, its halves and their halves.
        ..7 => Some(exception(request, 4)),
        _ => asked.send(request[11]).ok().map(|()| reply(request)),
    });
    let lines = ["0 a temperature", "1 b temperature", "2 c temperature", "3 d temperature"];
    let gateway = start(&(source + &points("register", &lines)));
    several(&gateway, "d", "temperature", 3);
    assert_eq!(requests.try_iter().last(), Some(4));
}

#[test]
fn registers_that_are_refused_with_silence_do_not_hide_those_behind_them() {
    let source = server(|request| {
        Some(if [10, 12].contains(&request[9]) { exception(request, 11) } else { reply(request) })
    });
    let lines = ["1 a temperature", "10 b temperature", "12 c temperature", "20 d temperature"];
    let gateway = start(&(source + &points("register", &lines)));
    expect(&gateway, "d", "temperature", 40);
}

#[test]
fn a_point_that_stops_answering_goes_stale_while_its_sensor_lives() {
    static IS_MUTE: AtomicBool = AtomicBool::new(false);
    let source = server(|request| {
        Some(if request[9] == 9 && IS_MUTE.load(SeqCst) {
            exception(request, 11)
        } else {
            reply(request)
        })
    });
    let list = points(
        "register",
        &["1 room temperature zone = 'north/1'", "9 room humidity stale_after = '1s'"],
    );
    let profile =
        "[[profile]]\noccupant = 'ada'\nid = 'dry'\nzone = 'north'\nwhen = 'humidity < 30'";
    IS_MUTE.store(true, SeqCst);
    let gateway = start(&format!("{source}{list}{profile}"));
    let client = gateway.client(&["eaves/notify/#"]);
    for _ in 0..2 {
        IS_MUTE.store(false, SeqCst);
        assert_eq!(client.next_json()["kind"], "raised");
        IS_MUTE.store(true, SeqCst);
        let lapsed = client.next_json();
        assert_eq!(
            [&lapsed["kind"], &lapsed["reason"], &lapsed["zone"]],
            ["lapsed", "stale", "north/1"]
        );
        let (sensors, _) = printed(&gateway, &["sensor", "list"]);
        assert!(
            sensors.contains("faulty")
                && sensors.contains("temperature=21")
                && !sensors.contains("humidity=29"),
            "{sensors}"
        );
    }
}

#[test]
fn a_dead_device_is_one_cause_and_its_neighbour_is_still_read() {
    static IS_DEAD: AtomicBool = AtomicBool::new(false);
    let source = server(|request| {
        Some(if request[6] == 2 && IS_DEAD.load(SeqCst) {
            exception(request, 11)
        } else {
            reply(request)
        })
    });
    let profile =
        "[[profile]]\noccupant = 'ada'\nid = 'silent'\nzone = 'north'\nwhen = 'not online'";
    let mut gateway = Gateway::new(&format!(
        "{source}points = 'points.csv'\nzone = 'north'\nstale_after = '6s'\n{profile}"
    ));
    gateway.write("points.csv", "address,register,sensor,attribute\n1,0,a,temperature\n2,0,b,temperature\n2,1,c,temperature\n");
    crate::record(&mut gateway);
    let client = gateway.client(&["eaves/notify/ada/#"]);
    expect(&gateway, "c", "temperature", 21);
    IS_DEAD.store(true, SeqCst);
    for sensor in [client.next_json(), client.next_json()] {
        let cause = sensor["cause"].as_str().unwrap();
        assert!(
            sensor["sensor"] != "a"
                && cause.starts_with("device ")
                && cause.ends_with(" address 2"),
            "{sensor}"
        );
    }
    let (report, _) = printed(&gateway, &["doctor"]);
    assert_eq!(report.matches("address 2 is disconnected").count(), 1, "{report}");
    gateway.stop();
    let (report, _) = printed(&gateway, &["doctor"]);
    assert!(
        report.contains("address 2: it does not answer")
            && report.contains("1 source on the network answered"),
        "{report}"
    );
}

#[test]
fn a_device_that_is_deaf_right_after_connecting_is_read_with_a_pause() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let mut request = [0; 12];
            stream.set_read_timeout(Some(std::time::Duration::from_millis(200))).unwrap();
            while stream.read_exact(&mut request).is_ok() {}
            stream.set_read_timeout(None).unwrap();
            while stream.read_exact(&mut request).is_ok() {
                _ = stream.write_all(&reply(&request));
            }
        }
    });
    let source = format!("[[source]]\nmodbus = '{address}'\npoll = '1s'\nconnect_pause = '1s'\n");
    let gateway = start(&(source + &points("register", &["1 a temperature"])));
    expect(&gateway, "a", "temperature", 21);
}

#[test]
fn a_server_that_is_gone_is_one_finding_for_all_its_devices() {
    let source = |address| {
        let list = points("register", &[&format!("0 s{address} temperature")]);
        format!("[[source]]\nmodbus = '127.0.0.1:PORT'\naddress = {address}\n{list}")
    };
    let gateway =
        Gateway::new(&[1, 2, 3].map(source).concat().replace("PORT", &free_port().to_string()));
    let (report, _) = printed(&gateway, &["doctor"]);
    assert_eq!(report.matches("Connection refused").count(), 1, "{report}");
}

#[test]
fn damaged_replies_never_stop_the_gateway() {
    let (rng, count) = (std::sync::Mutex::new(fastrand::Rng::with_seed(20)), AtomicUsize::new(0));
    let source = server(move |request| match count.fetch_add(1, SeqCst) {
        ..300 => Some(damaged(&reply(request), &mut rng.lock().unwrap())),
        _ => Some([&reply(request)[..9], &[0, 99]].concat()),
    });
    let source = source.replace("50ms", "10ms").replace("400ms", "50ms");
    let gateway = start(&(source + &points("register", &["1 a humidity"])));
    crate::support::wait_until("the damage is over", || {
        values(&gateway, "a", "humidity").ends_with(&[99.into(), 99.into()])
    });
}

#[test]
#[ignore = "needs unshare, ip and pymodbus"]
fn pymodbus_is_read_in_both_framings_and_again_after_a_restart() {
    isolated(|| {
        let source = |port, framing| {
            let lines = [
                "0 X-a temperature scale = 0.1",
                "1 X-b temperature scale = 0.1",
                "2 X-c temperature",
                "3 X-a open bit = 2",
                "10 X-a co2 type = 'f32'",
                "20 X-a energy type = 'u64', unit = 'Wh'",
            ];
            let list = points("register", &lines).replace('X', framing);
            format!(
                "[[source]]\nmodbus = '127.0.0.1:{port}'\nframing = '{framing}'\npoll = '200ms'\n{list}"
            )
        };
        let plant = Python::start("tests/buses/peers/modbus_plant.py", &[]);
        let gateway = start(
            &(source(5020, "tcp") + &source(5021, "rtu") + "[attribute.energy]\nunit = 'kWh'"),
        );
        for framing in ["tcp", "rtu"] {
            let [a, b, c] = ["a", "b", "c"].map(|name| format!("{framing}-{name}"));
            expect(&gateway, &a, "temperature", 21.5);
            expect(&gateway, &b, "temperature", -5.5);
            expect(&gateway, &a, "open", true);
            expect(&gateway, &a, "co2", 612.5);
            expect(&gateway, &a, "energy", 5_000_000);
            assert!(values(&gateway, &c, "temperature").is_empty());
        }
        drop(plant);
        gateway.wait_for_log("127.0.0.1:5020 is disconnected");
        gateway.wait_for_log("127.0.0.1:5021 is disconnected");
        let _plant = Python::start("tests/buses/peers/modbus_plant.py", &[]);
        for sensor in ["tcp-a", "rtu-a"] {
            several(&gateway, sensor, "co2", values(&gateway, sensor, "co2").len() + 3);
        }
    });
}
