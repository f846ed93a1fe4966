//! Announced values beside the same messages in the `json` format, and taking announcements in.

use eaves::decode::Format;
use eaves::saved::{Changes, Depth};
use serde_json::json;

use crate::common::timing::timed;
use crate::message_time;
use crate::rig::Rig;

const SOURCE: &str = "[[source]]\nformat = 'discovery'";
/// Each value's key, class and unit.
const VALUES: [[&str; 3]; 5] = [
    ["temperature", "temperature", "°C"],
    ["humidity", "humidity", "%"],
    ["co2", "carbon_dioxide", "ppm"],
    ["battery", "battery", "%"],
    ["voltage", "voltage", "mV"],
];
const PAYLOAD: &[u8] =
    br#"{"battery":91,"co2":712,"humidity":48.2,"linkquality":120,"temperature":21.37,"voltage":2985}"#;

/// Announcements as a Zigbee bridge writes them. `filters` follows the path in each template.
fn announcements(devices: usize, filters: &str) -> Vec<(String, String)> {
    let announcement = |device, [key, class, unit]: [&str; 3]| {
        let id = format!("0x{device:016x}");
        let keys = json!({
            "availability": [{"topic": "dev/bridge/state", "value_template": "{{ value_json.state }}"}],
            "device": {"identifiers": [id], "manufacturer": "Maker", "model": "Air sensor",
                "name": format!("room{device}"), "via_device": "bridge"},
            "device_class": class, "enabled_by_default": true, "state_class": "measurement",
            "origin": {"name": "Bridge", "sw": "2.1"}, "state_topic": format!("dev/room{device}"),
            "unique_id": format!("{id}_{key}"), "unit_of_measurement": unit,
            "value_template": format!("{{{{ value_json.{key}{filters} }}}}"),
        });
        (format!("homeassistant/sensor/{id}/{key}/config"), keys.to_string())
    };
    (0..devices).flat_map(|device| VALUES.map(|value| announcement(device, value))).collect()
}

fn announced(announcements: &[(String, String)]) -> Rig {
    let mut rig = Rig::new(SOURCE);
    announcements.iter().for_each(|(topic, payload)| _ = rig.retained(topic, payload));
    rig.save(Depth::Essential, &mut Changes::default());
    assert_eq!(rig.causes(), [""; 0]);
    rig
}

pub fn run() {
    println!(
        "| Devices | ns a message: `json` | plain paths | × | with `round(1)` |\n|--:|--:|--:|--:|--:|"
    );
    for devices in [1, 1000, 10_000] {
        let mut topics: Vec<_> = (0..devices).map(|device| format!("dev/room{device}")).collect();
        fastrand::Rng::with_seed(1).shuffle(&mut topics);
        let messages: Vec<_> = topics.iter().map(|topic| (topic.as_str(), PAYLOAD)).collect();
        let [plain, computed] =
            ["", " | round(1)"].map(|it| announced(&announcements(devices, it)));
        let [json, plain, computed] = [Rig::of(Format::Json), plain, computed]
            .map(|mut rig| message_time(&mut rig, Format::Json, &messages));
        println!("| {devices} | {json:.0} | {plain:.0} | {:.2} | {computed:.0} |", plain / json);
    }
    println!("\n| Announcements | ms: plain paths | with `round(1)` |\n|--:|--:|--:|");
    for count in [5000, 50_000] {
        let [plain, computed] = ["", " | round(1)"].map(|filters| {
            let announcements = announcements(count / VALUES.len(), filters);
            timed(|| announced(&announcements)).1.as_millis()
        });
        println!("| {count} | {plain} | {computed} |");
    }
}
