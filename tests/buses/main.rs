//! BACnet, Modbus TCP, KNX and M-Bus through the real binary.
//!
//! Whatever can broadcast runs in a network namespace. `BUS_PYTHON` names a Python that has
//! `peers/requirements.txt`, in place of the one that `.ci/run` installs.
#![allow(clippy::unwrap_used)]

mod any_bus;
mod bacnet;
mod damage;
mod knx;
mod lists;
mod meters;
mod modbus;
mod network;
#[path = "../support/mod.rs"]
mod support;

use serde_json::Value;

use support::{Gateway, wait_for, wait_until};

/// Starts a gateway that records every reading.
fn start(config: &str) -> Gateway {
    let mut gateway = Gateway::new(config);
    record(&mut gateway);
    gateway
}

fn record(gateway: &mut Gateway) {
    gateway.run_with(gateway.command(&["run", "--record", "readings.jsonl"]));
}

/// All the values that a sensor has given for an attribute so far.
fn values(gateway: &Gateway, sensor: &str, attribute: &str) -> Vec<Value> {
    let recorded = std::fs::read_to_string(gateway.path("readings.jsonl")).unwrap_or_default();
    let readings = recorded.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let own = readings.filter(|reading| reading["sensor"] == sensor);
    own.map(|reading| reading[attribute].clone()).filter(|value| !value.is_null()).collect()
}

/// Waits until this is the sensor's latest value.
#[track_caller]
fn expect(gateway: &Gateway, sensor: &str, attribute: &str, value: impl Into<Value>) {
    let value = value.into();
    wait_until(&format!("{attribute} of {sensor} is {value}"), || {
        values(gateway, sensor, attribute).last() == Some(&value)
    });
}

/// Waits for so many values, and returns all so far.
#[track_caller]
fn several(gateway: &Gateway, sensor: &str, attribute: &str, count: usize) -> Vec<Value> {
    wait_for(&format!("{sensor} has given {count} of {attribute}"), || {
        Some(values(gateway, sensor, attribute)).filter(|all| all.len() >= count)
    })
}

/// What a command prints, on standard output and on standard error.
fn printed(gateway: &Gateway, arguments: &[&str]) -> (String, String) {
    let output = gateway.output(arguments);
    (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
}

/// `points = […]`, from lines of `PLACE SENSOR ATTRIBUTE`, each with any further keys after it.
fn points(key: &str, lines: &[&str]) -> String {
    let tables = lines.iter().map(|line| {
        let words = Vec::from_iter(line.splitn(4, ' '));
        let more = words.get(3).map(|keys| format!(", {keys}")).unwrap_or_default();
        let place = if key == "register" { words[0].to_owned() } else { format!("'{}'", words[0]) };
        format!("{{ {key} = {place}, sensor = '{}', attribute = '{}'{more} }}", words[1], words[2])
    });
    format!("points = [{}]\n", Vec::from_iter(tables).join(",\n"))
}

/// Changes, cuts or lengthens a message.
fn damaged(message: &[u8], rng: &mut fastrand::Rng) -> Vec<u8> {
    let mut bytes = message.to_vec();
    for _ in 0..rng.usize(1..4) {
        let at = rng.usize(..=bytes.len());
        match rng.u8(..8) {
            0 => bytes.truncate(at),
            1 => bytes.insert(at, rng.u8(..)),
            _ => bytes.get_mut(at).into_iter().for_each(|byte| *byte = rng.u8(..)),
        }
    }
    bytes
}
