//! `ttn` and `chirpstack`: uplinks as LoRaWAN network servers publish them.
//!
//! ```text
//! {"end_device_ids":{"device_id":"cellar"},"uplink_message":{"f_cnt":311,"decoded_payload":{…}}}
//! {"deviceInfo":{"deviceName":"cellar","devEui":"…"},"fCnt":311,"object":{…}}
//! ```
//!
//! The keys of the values are chosen by the device's decoder on the server.

use super::{Repeats, Scan, Spec, json_walk};
use crate::decode::Cause;
use crate::decode::keys::{Key, Label, key, label, own_names};
use crate::decode::refusal::Fault;
use crate::event::Schema;
use crate::time::Span;

pub(in crate::decode) static TTN: Spec = Spec {
    topics: &["v3/+/devices/{sensor}/up"],
    values_path: "uplink_message.decoded_payload.",
    repeats: Repeats::Within(Span::minutes(10)),
    ..Spec::new("ttn", ttn_keys, decode)
};

pub(in crate::decode) static CHIRPSTACK: Spec = Spec {
    topics: &["application/+/device/+/event/up"],
    values_path: "object.",
    repeats: Repeats::Within(Span::minutes(10)),
    ..Spec::new("chirpstack", chirpstack_keys, decode)
};

fn ttn_keys(schema: &Schema) -> Vec<Key> {
    let labels = vec![
        label("end_device_ids.device_id", Label::Sensor),
        label("end_device_ids.dev_eui", Label::Id),
        label("received_at", Label::Time),
        label("uplink_message.f_cnt", Label::Stamp),
        label("uplink_message.f_port", Label::Channel),
    ];
    [labels, value_keys(schema, TTN.values_path)].concat()
}

fn chirpstack_keys(schema: &Schema) -> Vec<Key> {
    let labels = vec![
        label("deviceInfo.deviceName", Label::Sensor),
        label("deviceInfo.devEui", Label::Id),
        label("time", Label::Time),
        label("fCnt", Label::Stamp),
        label("fPort", Label::Channel),
    ];
    [labels, value_keys(schema, CHIRPSTACK.values_path)].concat()
}

fn value_keys(schema: &Schema, prefix: &str) -> Vec<Key> {
    let others = [
        ("airTemperature", "temperature"),
        ("TempC_SHT", "temperature"),
        ("relativeHumidity", "humidity"),
        ("Hum_SHT", "humidity"),
    ];
    let others = others.map(|(name, attribute)| key(format!("{prefix}{name}"), attribute));
    [own_names(schema, prefix), others.into()].concat()
}

fn decode(scan: &mut Scan, text: &str) -> Result<(), Fault> {
    json_walk::read(scan, text)?;
    // Port 0 carries only the network's own commands.
    if scan.extracted.items.is_empty() && !matches!(scan.extracted.label(Label::Channel), "" | "0")
    {
        let detail = "the uplink has no known value; install the device's decoder, or set `fields`";
        return Err(Fault::new(Cause::NoValues, detail));
    }
    let had_values = !scan.extracted.items.is_empty();
    scan.leave_out_battery_volts();
    // A battery's voltage is still a sign of life.
    if had_values && scan.extracted.items.is_empty() {
        scan.batch.open_labelled(scan.extracted)?;
    }
    scan.fill()?;
    // The Things Stack leaves out a counter of 0.
    scan.stamp(if scan.extracted.label(Label::Stamp).is_empty() {
        Label::Time
    } else {
        Label::Stamp
    });
    for reading in scan.batch.readings() {
        reading.alias.push_str(scan.extracted.label(Label::Id));
        if reading.device.is_empty() {
            reading.device.push_str(&reading.alias);
        }
    }
    Ok(())
}
