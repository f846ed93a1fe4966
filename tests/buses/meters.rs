//! M-Bus meters through wmbusmeters, and sensors with very many attributes.

use serde_json::json;

use crate::{expect, start, values};

#[test]
fn meters_give_their_present_values_and_no_others() {
    let gateway = start("[[source]]\nformat = 'wmbusmeters'\n[sensor.plant]\ndevice = '68410227'");
    let client = gateway.client(&[]);
    for telegram in [
        json!({"name": "heat", "id": "68410227", "total_energy_consumption_gj": 3.6, "power_kw": 9.7, "volume_flow_m3h": 0.42, "flow_temperature_c": 64.5, "target_energy_kwh": 7}),
        json!({"name": "water", "id": "1", "total_m3": 84.215, "target_m3": 80, "flow_temperature_c": 127}),
        json!({"name": "broken", "id": "2", "total_kwh": 5, "t1_temperature_c": 0, "status": "SENSOR_T1_BELOW_MEASURING_RANGE"}),
        json!({"name": "cut", "id": "5", "return_temperature_c": 0, "status": "ERROR RETURN_SENSOR_INTERRUPTED"}),
        json!({"name": "other", "id": "6", "heat_kwh": 8, "flow_c": 55, "status": "T3_BELOW_MEASURING_RANGE_OR_SWITCHED_OFF"}),
        json!({"name": "room", "id": "3", "average_temperature_1h_c": 30, "current_temperature_c": 21.8}),
        json!({"name": "window", "id": "4", "status": "CLOSED", "a_counter": 22}),
    ] {
        client.publish(
            &format!("wmbusmeters/{}", telegram["id"].as_str().unwrap()),
            telegram.to_string(),
        );
    }
    expect(&gateway, "window", "open", false);
    for (sensor, attribute, expected) in [
        ("plant", "energy", json!([1000])),
        ("plant", "power", json!([9.7])),
        ("plant", "flow", json!([0.42])),
        ("plant", "flow_temperature", json!([64.5])),
        ("water", "volume", json!([84.215])),
        ("water", "flow_temperature", json!([])),
        ("broken", "energy", json!([5])),
        ("broken", "flow_temperature", json!([])),
        ("cut", "return_temperature", json!([])),
        ("other", "energy", json!([8])),
        ("other", "flow_temperature", json!([55])),
        ("room", "temperature", json!([21.8])),
    ] {
        assert_eq!(json!(values(&gateway, sensor, attribute)), expected, "{attribute} of {sensor}");
    }
}

#[test]
fn a_sensor_with_two_hundred_attributes_is_matched_on_the_last_and_survives_a_kill() {
    let declared = String::from_iter((0..200).map(|n| format!("[attribute.a{n}]\n")));
    let profile = "[[profile]]\noccupant = 'ada'\nid = 'high'\nsensor = 'ahu'\nwhen = 'a199 > 198 and a0 < 1'";
    let mut gateway = start(&format!("{declared}{profile}"));
    let client = gateway.client(&["eaves/notify/#"]);
    let reading = serde_json::Map::from_iter((0..200).map(|n| (format!("a{n}"), json!(n))));
    client.publish("eaves/in/ahu", json!(reading).to_string());
    assert_eq!(client.next_json()["values"]["a199"], 199);
    gateway.kill();
    gateway.run();
    let client = gateway.client(&["eaves/notify/#"]);
    client.publish("eaves/in/ahu", r#"{"a199": 5}"#);
    let cleared = std::iter::repeat_with(|| client.next_json()).find(|it| it["kind"] != "raised");
    assert_eq!(cleared.unwrap()["kind"], "cleared");
}
