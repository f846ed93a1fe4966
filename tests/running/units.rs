//! Is a retained ESPHome value read in its announced unit, though the broker holds both already?

use super::support::{Gateway, Mosquitto};

#[test]
#[ignore = "needs Mosquitto"]
fn a_retained_value_comes_after_the_announcement_of_its_unit() {
    let mosquitto = Mosquitto::start();
    let ada = mosquitto.client(&["eaves/notify/#", "homeassistant/#"]);
    ada.publish_retained("loft/sensor/temperature/state", "35.6");
    ada.publish_retained(
        "homeassistant/sensor/loft/temperature/config",
        r#"{"stat_t":"loft/sensor/temperature/state","unit_of_meas":"°F"}"#,
    );
    ada.next();
    let frost = super::profile("frost", "when = 'temperature < 4'");
    let site = format!("{}[[source]]\nformat = 'esphome'\n{frost}", mosquitto.mqtt_table());
    let _gateway = Gateway::start(&site);
    assert_eq!(ada.next_json()["values"]["temperature"], 2);
}
