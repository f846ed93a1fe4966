//! Modbus devices on a pseudo-terminal.

use std::io::{Read, Write};
use std::process::Command;

use crate::support::{Gateway, Line, Process, wait_until};
use crate::{record, values};

fn frame(address: u8, body: &[u8]) -> Vec<u8> {
    let bytes = [&[address], body].concat();
    let shift = |crc: u16, _| if crc & 1 == 1 { crc >> 1 ^ 0xa001 } else { crc >> 1 };
    let crc = bytes.iter().fold(0xffff, |crc, &byte| (0..8).fold(crc ^ u16::from(byte), shift));
    [bytes, crc.to_le_bytes().into()].concat()
}

/// Starts the gateway on a bus whose devices are `answer`, which gets each request's address and
/// first register.
fn bus(
    config: &str,
    mut answer: impl FnMut(u8, u8) -> Vec<u8> + Send + 'static,
) -> (Gateway, Line) {
    let mut gateway = Gateway::new(config);
    let line = Line::at(&gateway.path("bus"));
    record(&mut gateway);
    gateway.wait_for_log("reading ");
    let (mut device, mut request) = (line.device.try_clone().unwrap(), [0; 8]);
    std::thread::spawn(move || {
        while device.read_exact(&mut request).is_ok() {
            assert_eq!(frame(request[0], &request[1..6]), request);
            device.write_all(&answer(request[0], request[3])).ok();
        }
    });
    (gateway, line)
}

fn thermometer(address: u8) -> String {
    format!(
        "[[source]]\nserial = 'bus'\npreset = 'xy-md02'\naddress = {address}\nsensor = 's{address}'\npoll = '20ms'\ntimeout = '300ms'\n"
    )
}

#[test]
fn dead_and_confused_devices_do_not_starve_a_sound_one() {
    let (asked, requests) = std::sync::mpsc::channel();
    let (gateway, _line) = bus(&[1, 2, 3, 4].map(thermometer).concat(), move |address, _| {
        asked.send(address).ok();
        match address {
            1 => Vec::new(),
            2 => frame(2, &[4, 4, 0xff, 0xe7, 0x02, 0xc8]),
            3 => frame(3, &[0x84, 2]),
            _ => frame(4, &[4, 2, 0, 1]),
        }
    });
    assert!(values(&gateway, "s2", "temperature", 30).iter().all(|it| *it == -2.5));
    assert!(requests.try_iter().filter(|address| *address == 1).count() < 15);
    for cause in ["no_reply", "Illegal data address", "malformed"] {
        gateway.wait_for_log(cause);
    }
}

#[test]
fn a_late_reply_never_answers_the_next_request() {
    let config = "[[source]]\nserial = 'bus'\nformat = 'modbus'\nsensor = 's'\npoll = '20ms'\ntimeout = '300ms'
        fields = { temperature = { register = 1 }, humidity = { register = 9 } }";
    let reply = |register| frame(1, &[3, 2, 0, if register == 1 { 20 } else { 70 }]);
    let (mut requests, mut owed) = (0, Vec::new());
    let (gateway, _line) = bus(config, move |_, register| {
        requests += 1;
        // The reply about humidity comes only once temperature has been asked for again.
        if requests == 2 {
            owed = reply(register);
            return Vec::new();
        }
        [std::mem::take(&mut owed), reply(register)].concat()
    });
    assert!(values(&gateway, "s", "temperature", 5).iter().all(|it| *it == 20.0));
    assert!(values(&gateway, "s", "humidity", 5).iter().all(|it| *it == 70.0));
    gateway.wait_for_log("no_reply");
}

#[test]
fn an_adapter_that_echoes_the_request_is_read() {
    let (gateway, _line) = bus(&thermometer(1), |_, _| {
        [frame(1, &[4, 0, 1, 0, 2]), frame(1, &[4, 4, 0xff, 0xeb, 0x01, 0x89])].concat()
    });
    assert_eq!(values(&gateway, "s1", "temperature", 2)[..2], [-2.1, -2.1]);
}

#[test]
fn a_register_that_the_device_lacks_does_not_cost_its_neighbour() {
    let config = "[[source]]\nserial = 'bus'\nformat = 'modbus'\nsensor = 's'\npoll = '20ms'
        fields = { temperature = { register = 1 }, humidity = { register = 2 } }";
    let (gateway, _line) = bus(config, |_, register| match register {
        1 => frame(1, &[0x83, 2]),
        _ => frame(1, &[3, 2, 0, 70]),
    });
    assert_eq!(values(&gateway, "s", "humidity", 2)[..2], [70.0, 70.0]);
    gateway.wait_for_log("register 1: Illegal data address");
}

#[test]
#[ignore = "needs socat and Debian's python3-pymodbus"]
fn devices_served_by_pymodbus_are_read() {
    let more = "[[source]]\nserial = 'bus'\npreset = 'sen0575'\nsensor = 'gauge'
        [[source]]\nserial = 'bus'\nformat = 'modbus'\nsensor = 'duct'
        fields = { temperature = { register = 20, type = 'f32', order = 'CDAB' }, open = { register = 3, function = 1 } }";
    let mut gateway = Gateway::new(&(thermometer(1) + more));
    let ends = ["bus", "device"]
        .map(|name| format!("pty,raw,echo=0,link={}", gateway.path(name).display()));
    let _cable = Process(Command::new("socat").args(ends).spawn().unwrap());
    wait_until("the cable is there", || gateway.path("device").exists());
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/wired/modbus_server.py");
    let _server = Process(
        Command::new("/usr/bin/python3").arg(script).arg(gateway.path("device")).spawn().unwrap(),
    );
    record(&mut gateway);
    assert_eq!(values(&gateway, "s1", "temperature", 1)[0], -5.5);
    assert_eq!(values(&gateway, "s1", "humidity", 1)[0], 71.2);
    assert_eq!(values(&gateway, "gauge", "rain_total", 1)[0], 12.346);
    assert_eq!(values(&gateway, "duct", "temperature", 1)[0], 21.7);
    assert!(
        std::fs::read_to_string(gateway.path("readings.jsonl")).unwrap().contains(r#""open":true"#)
    );
}
