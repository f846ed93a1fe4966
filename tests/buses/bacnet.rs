//! BACnet against bacpypes3, directly and through a relay that loses, delays and damages datagrams.

use std::net::UdpSocket;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use crate::network::{Python, isolated};
use crate::support::{Gateway, wait_until};
use crate::{damaged, expect, points, printed, record, several, start, values};

fn site() -> Python {
    Python::start("tests/buses/peers/bacnet_site.py", &[])
}

fn source(device: u32, keys: &str, lines: &[&str]) -> String {
    format!("[[source]]\nbacnet = {device}\n{keys}\n{}", points("object", lines))
}

/// Stands at 127.0.0.3:47900 for the site. `pass` gets each datagram from the site, and returns
/// those to deliver in its place.
fn relay(mut pass: impl FnMut(&[u8]) -> Vec<Vec<u8>> + Send + 'static) -> &'static str {
    let socket = UdpSocket::bind("127.0.0.3:47900").unwrap();
    let site = "127.0.0.2:47808".parse().unwrap();
    std::thread::spawn(move || {
        let (mut buffer, mut gateway) = ([0; 2000], site);
        while let Ok((length, sender)) = socket.recv_from(&mut buffer) {
            if sender == site {
                pass(&buffer[..length]).iter().for_each(|it| _ = socket.send_to(it, gateway));
            } else {
                // A confirmed request is one of two reads, or a subscription.
                assert!(buffer[5] != 4 || [12, 14, 5].contains(&buffer[9]));
                gateway = sender;
                _ = socket.send_to(&buffer[..length], site);
            }
        }
    });
    "host = '127.0.0.3:47900'"
}

fn spares() -> Vec<String> {
    (0..100).map(|n| format!("av{n} s{n} humidity")).collect()
}

#[test]
#[ignore = "needs unshare, ip and bacpypes3"]
fn devices_are_found_and_give_values_with_units_and_states_but_never_a_flagged_one() {
    isolated(|| {
        let mut site = site();
        let lines = [
            "analog-input:1 ahu temperature",
            "analog-input:2 roof temperature",
            "analog-input:3 broken temperature",
            "analog-input:4 forced temperature",
            "analog-input:5 nan temperature",
            "analog-input:99 absent temperature",
            "analog-input:6 ahu duct_pressure",
            "analog-input:7 misplaced temperature",
            "binary-input:1 ahu open",
            "multi-state-value:1 ahu mode",
        ];
        let attributes = "[attribute]\nduct_pressure = { unit = 'Pa' }\nmode = { type = 'text' }\n";
        let routed = source(2001, "poll = '1h'", &["ai1 room temperature", "av7 room humidity"]);
        let dead = source(3001, "timeout = '1s'", &["ai1 gone temperature"]);
        let gateway =
            start(&[source(1001, "poll = '1h'", &lines), routed, dead, attributes.into()].concat());
        expect(&gateway, "ahu", "temperature", 18.5);
        expect(&gateway, "roof", "temperature", 10);
        expect(&gateway, "ahu", "duct_pressure", 249.089);
        expect(&gateway, "ahu", "open", true);
        expect(&gateway, "ahu", "mode", "Night purge");
        expect(&gateway, "room", "humidity", 7);
        // With a poll an hour, these can only come by subscription.
        site.tell("1001 analog-input,1 presentValue 20.25");
        site.tell("2001 analog-input,1 presentValue 24.5");
        expect(&gateway, "ahu", "temperature", 20.25);
        expect(&gateway, "room", "temperature", 24.5);
        for sensor in ["broken", "forced", "nan", "absent", "misplaced"] {
            assert!(values(&gateway, sensor, "temperature").is_empty(), "{sensor}");
        }
        gateway.wait_for_log("BACnet 3001 is disconnected");
        let (report, _) = printed(&gateway, &["doctor"]);
        assert_eq!(report.matches("is disconnected").count(), 1, "{report}");
    });
}

#[test]
#[ignore = "needs unshare, ip and bacpypes3"]
fn subscriptions_come_back_after_a_restart_and_the_poll_finds_a_fault() {
    isolated(|| {
        let first = site();
        let renewed = source(
            1001,
            "host = '127.0.0.2'\npoll = '1h'\ncov_lifetime = '2s'\ntimeout = '1s'",
            &["ai1 ahu temperature"],
        );
        let polled = source(
            2001,
            "host = '127.0.0.2'\nnetwork = 5\nmac = 7\ncov = false\npoll = '200ms'\ntimeout = '1s'",
            &["ai1 room temperature stale_after = '3s'", "av1 room humidity"],
        );
        let profile =
            "[[profile]]\noccupant = 'ada'\nid = 'hot'\nsensor = 'room'\nwhen = 'temperature > 30'";
        let gateway = start(&[renewed, polled, profile.into()].concat());
        expect(&gateway, "ahu", "temperature", 18.5);
        drop(first);
        gateway.wait_for_log("BACnet 2001 is disconnected");
        let (mut site, client) = (site(), gateway.client(&["eaves/notify/ada/#"]));
        for value in [21.5, 22.5] {
            site.tell(&format!("1001 analog-input,1 presentValue {value}"));
            expect(&gateway, "ahu", "temperature", value);
        }
        site.tell("2001 analog-input,1 presentValue 35.0");
        assert_eq!(client.next_json()["kind"], "raised");
        site.tell("2001 analog-input,1 reliability \"open-loop\"");
        let lapsed = client.next_json();
        assert_eq!([&lapsed["kind"], &lapsed["reason"]], ["lapsed", "fault"]);
    });
}

#[test]
#[ignore = "needs unshare, ip and bacpypes3"]
fn a_foreign_device_hears_through_the_bbmd_though_its_port_is_taken() {
    isolated(|| {
        let _site = site();
        // Its own broadcasts go where nobody listens.
        let table = "[bacnet]\nlisten = '0.0.0.0:47808'\nbroadcast = '127.255.255.255:47999'\nbbmd = '127.0.0.2'";
        let gateway = start(&(source(2001, "", &["ai1 room temperature"]) + table));
        expect(&gateway, "room", "temperature", 23);
        gateway.wait_for_log("another program holds 0.0.0.0:47808");
    });
}

#[test]
#[ignore = "needs unshare, ip and bacpypes3"]
fn batches_shrink_for_a_device_that_takes_less_than_it_claims() {
    isolated(|| {
        let (_site, longest) = (site(), Arc::new(AtomicUsize::new(0)));
        let seen = longest.clone();
        let host = relay(move |datagram| match datagram.len() {
            // It drops the longest requests, and aborts others: segmentation-not-supported.
            1000.. => Vec::new(),
            206.. => vec![vec![0x81, 0x0a, 0, 9, 1, 0, 0x71, datagram[7], 4]],
            length => {
                seen.fetch_max(length, SeqCst);
                vec![datagram.to_vec()]
            }
        });
        let keys = format!("{host}\ncov = false\npoll = '1s'\ntimeout = '1s'");
        let gateway =
            start(&source(1001, &keys, &Vec::from_iter(spares().iter().map(String::as_str))));
        (0..100).for_each(|n| expect(&gateway, &format!("s{n}"), "humidity", n));
        assert!(longest.load(SeqCst) > 80, "reads are still batched");
    });
}

#[test]
#[ignore = "needs unshare, ip and bacpypes3"]
fn lost_late_and_repeated_replies_never_give_a_point_the_value_of_another() {
    isolated(|| {
        let (_site, mut rng, mut held) = (site(), fastrand::Rng::with_seed(3), Vec::new());
        let host = relay(move |datagram| match rng.u8(..10) {
            0 => Vec::new(),
            1 => {
                held.push(datagram.to_vec());
                Vec::new()
            }
            2 => vec![datagram.to_vec(); 2],
            _ => held.drain(..).chain([datagram.to_vec()]).collect(),
        });
        let keys = format!("{host}\nnetwork = 5\nmac = 7\npoll = '100ms'\ntimeout = '200ms'");
        let gateway =
            start(&source(2001, &keys, &Vec::from_iter(spares()[..5].iter().map(String::as_str))));
        for n in 0..5 {
            assert!(several(&gateway, &format!("s{n}"), "humidity", 8).iter().all(|it| *it == n));
        }
    });
}

#[test]
#[ignore = "needs unshare, ip and bacpypes3"]
fn damaged_datagrams_never_stop_the_gateway() {
    isolated(|| {
        let (mut site, mut rng, count) =
            (site(), fastrand::Rng::with_seed(4), Arc::new(AtomicUsize::new(0)));
        let passed = count.clone();
        let host = relay(move |datagram| {
            let copies = if passed.fetch_add(1, SeqCst) < 200 { 30 } else { 0 };
            let mut all = Vec::from_iter((0..copies).map(|_| damaged(datagram, &mut rng)));
            // With the right length in its header, damage reaches the inner layers.
            for it in all.iter_mut().filter(|it| it.len() > 4) {
                let length = (it.len() as u16).to_be_bytes();
                it[2..4].copy_from_slice(&length);
            }
            all.insert(rng.usize(..=copies.min(2)), datagram.to_vec());
            all
        });
        let lines = ["ai1 ahu temperature", "bi1 ahu open", "msv1 ahu mode"];
        let keys = format!("{host}\npoll = '20ms'\ntimeout = '300ms'\ncov_lifetime = '2s'");
        let mut gateway = start(&(source(1001, &keys, &lines) + "[attribute.mode]\ntype = 'text'"));
        wait_until("the damage is over", || count.load(SeqCst) > 200);
        site.tell("1001 binary-input,1 presentValue \"inactive\"");
        several(&gateway, "ahu", "open", values(&gateway, "ahu", "open").len() + 3);
        assert!(gateway.is_running());
    });
}

#[test]
#[ignore = "needs unshare, ip and bacpypes3"]
fn a_scan_prints_a_sheet_that_the_gateway_reads_as_it_is() {
    isolated(|| {
        let (_site, mut gateway) = (
            site(),
            Gateway::new(
                "[[source]]\nbacnet = 'all'\npoints = 'points.csv'\n[attribute.duct_pressure]\nunit = 'Pa'",
            ),
        );
        let (sheet, progress) = printed(&gateway, &["scan", "bacnet"]);
        assert!(
            progress.contains("is AHU-1, with 329 points")
                && progress.contains("network 5 behind 127.0.0.2:47808 is VAV-7, with 46 points"),
            "{progress}"
        );
        for row in [
            "bacnet,object,sensor,attribute,zone,unit,name,value,note\n",
            "1001,analog-input:2,AHU-1 Außenluft,temperature,,°F,Außenluft,50,\n",
            "1001,analog-input:4,AHU-1 Forced,temperature,,°C,Forced,,the object is out of service\n",
            "1001,analog-input:6,AHU-1,duct_pressure,,inH2O,Duct static,1,\n",
            "1001,analog-input:7,AHU-1,humidity,,%,'=Return humidity,45,\n",
            ",Mode,Night purge,Off / Occupied / Night purge\n",
            "2001,analog-input:1,VAV-7,temperature,,°C,Room temperature,23,\n",
            "2001,analog-value:44,VAV-7,,,,Spare 44,44,\n",
        ] {
            assert!(
                sheet.contains(row),
                "{row} is not in {}",
                &sheet[..sheet.floor_char_boundary(1500)]
            );
        }
        gateway.write("points.csv", sheet);
        record(&mut gateway);
        expect(&gateway, "AHU-1 Außenluft", "temperature", 10);
        expect(&gateway, "VAV-7", "temperature", 23);
    });
}

#[test]
#[ignore = "needs unshare, ip and bacpypes3"]
fn batches_grow_again_after_a_passing_fault() {
    isolated(|| {
        let (_site, long, mut count) = (site(), Arc::new(AtomicUsize::new(0)), 0);
        let seen = long.clone();
        let host = relay(move |datagram| {
            count += 1;
            seen.fetch_add((count > 8 && datagram.len() > 100).into(), SeqCst);
            // It aborts a few requests in a row: out-of-resources.
            let abort = vec![0x81, 0x0a, 0, 9, 1, 0, 0x71, datagram[7], 9];
            vec![if (3..8).contains(&count) { abort } else { datagram.to_vec() }]
        });
        let keys = format!("{host}\ncov = false\npoll = '50ms'");
        let _gateway =
            start(&source(1001, &keys, &Vec::from_iter(spares()[..8].iter().map(String::as_str))));
        wait_until("reads are batched again", || long.load(SeqCst) > 0);
    });
}

#[test]
#[ignore = "needs unshare, ip and bacpypes3"]
fn a_dead_router_is_one_cause_for_the_network_behind_it() {
    isolated(|| {
        static IS_DEAD: AtomicBool = AtomicBool::new(false);
        let _site = site();
        let host = relay(|it| if IS_DEAD.load(SeqCst) { vec![] } else { vec![it.to_vec()] });
        let quick = "cov = false\npoll = '200ms'\ntimeout = '200ms'\nzone = 'north'";
        let routed = |device, mac| {
            let keys = format!("{host}\n{quick}\nnetwork = 5\nmac = {mac}\nstale_after = '8s'");
            source(device, &keys, &[&format!("ai1 room-{mac} temperature")])
        };
        let direct = source(1001, "host = '127.0.0.2'", &["ai1 ahu temperature"]);
        let profile =
            "[[profile]]\noccupant = 'ada'\nid = 'silent'\nsensor = 'room-7'\nwhen = 'not online'";
        let gateway = start(&[&direct, &routed(2001, 7), &routed(2002, 8), profile].concat());
        let client = gateway.client(&["eaves/notify/ada/#"]);
        expect(&gateway, "room-7", "temperature", 23);
        IS_DEAD.store(true, SeqCst);
        assert_eq!(client.next_json()["cause"], "bus BACnet network 5");
        gateway.configure(&direct);
        wait_until("the trouble has gone with its sources", || {
            !printed(&gateway, &["doctor"]).0.contains("is disconnected")
        });
    });
}

#[test]
#[ignore = "needs unshare and ip"]
fn a_device_that_takes_over_an_address_is_not_read_for_the_one_that_had_it() {
    isolated(|| {
        static NUMBER: AtomicUsize = AtomicUsize::new(7);
        let socket = UdpSocket::bind("127.0.0.3:47900").unwrap();
        // It has only ReadProperty, and each of its values is its own number.
        std::thread::spawn(move || {
            let mut asked = [0_u8; 100];
            while let Ok((_, gateway)) = socket.recv_from(&mut asked) {
                let (id, number) = (asked[8], NUMBER.load(SeqCst) as u8);
                let ack = |value: u8| {
                    [&[0x30, id, 12][..], &asked[10..17], &[0x3e, 0x21, value, 0x3f]].concat()
                };
                let reply = match (asked[5], asked[9], asked[16]) {
                    (4, 12, 62) if asked[14] != number => vec![0x50, id, 12, 0x91, 1, 0x91, 31],
                    (4, 12, 62) => ack(206),
                    (4, 12, 85) => ack(number),
                    (4, 12, _) => vec![0x50, id, 12, 0x91, 2, 0x91, 32],
                    (4, ..) => vec![0x60, id, 9],
                    _ => continue,
                };
                let head = [0x81, 0x0a, 0, reply.len() as u8 + 6, 1, 0];
                _ = socket.send_to(&[&head[..], &reply[..]].concat(), gateway);
            }
        });
        let keys = "host = '127.0.0.3:47900'\npoll = '50ms'\ntimeout = '500ms'";
        let gateway = start(&source(7, keys, &["ai1 room temperature"]));
        expect(&gateway, "room", "temperature", 7);
        NUMBER.store(8, SeqCst);
        gateway.wait_for_log("another device is at");
        assert!(values(&gateway, "room", "temperature").iter().all(|it| *it == 7));
    });
}

#[test]
#[ignore = "needs unshare and ip"]
fn a_network_that_comes_up_after_the_start_is_heard() {
    isolated(|| {
        let gateway = start(&source(7, "timeout = '200ms'", &["ai1 room temperature"]));
        gateway.wait_for_log("it does not answer Who-Is");
        let add = "address add 10.9.0.1/24 broadcast + dev lo".split(' ');
        assert!(std::process::Command::new("ip").args(add).status().unwrap().success());
        let device = UdpSocket::bind("10.9.0.1:47900").unwrap();
        device.set_broadcast(true).unwrap();
        device.set_nonblocking(true).unwrap();
        let i_am =
            [0x81, 0x0b, 0, 20, 1, 0, 0x10, 0, 0xc4, 2, 0, 0, 7, 0x22, 1, 0xe0, 0x91, 3, 0x21, 9];
        wait_until("the device is asked", || {
            device.send_to(&i_am, "10.9.0.255:47808").unwrap();
            device.recv(&mut [0; 100]).is_ok()
        });
    });
}

#[test]
#[ignore = "needs unshare and ip"]
fn a_network_on_which_nothing_answers_is_one_finding() {
    isolated(|| {
        let dead = |n| source(n, "timeout = '200ms'", &[&format!("ai1 s{n} temperature")]);
        let gateway = Gateway::new(&[1, 2, 3].map(dead).concat());
        let _other_program = UdpSocket::bind("0.0.0.0:47808").unwrap();
        let (report, _) = printed(&gateway, &["doctor"]);
        assert_eq!(report.matches("PROBLEM  bus").count(), 1, "{report}");
        assert!(report.contains("BACnet: none of its 3 devices answers"), "{report}");
        assert!(report.contains("another program holds port 47808"), "{report}");
    });
}
