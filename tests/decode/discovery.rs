//! Are announced devices read as Home Assistant would read them, and bad announcements refused?

use eaves::saved::Depth;
use serde_json::{Value, json};

use crate::rig::Rig;

const SOURCE: &str = "[[source]]\nformat = 'discovery'\n";

fn rig() -> Rig {
    Rig::new(SOURCE)
}

/// Announces an entity of a device, whose states come on `DEVICE/OBJECT` unless `keys` say otherwise.
fn announce(rig: &mut Rig, address: &str, keys: Value) {
    let [_, device, object] = address.split('/').collect::<Vec<_>>()[..] else {
        panic!("{address}")
    };
    let mut all =
        json!({"stat_t": format!("{device}/{object}"), "dev": {"ids": device, "name": device}});
    all.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    rig.retained(&format!("homeassistant/{address}/config"), &all.to_string());
}

fn thermometer(name: &str) -> Value {
    json!({"name": name, "dev_cla": "temperature", "unit_of_meas": "°C"})
}

fn with(mut keys: Value, key: &str, value: impl Into<Value>) -> Value {
    keys[key] = value.into();
    keys
}

/// The events and the causes of refusals that one message makes for one entity.
fn read(component: &str, keys: Value, payload: &str) -> String {
    let mut rig = rig();
    announce(&mut rig, &format!("{component}/d/x"), keys);
    rig.wait(1.0).send("d/x", payload).wait(1.0);
    let events = rig.events().into_iter();
    events.chain(rig.causes().into_iter().map(str::to_owned)).collect::<Vec<_>>().join(", ")
}

#[test]
fn class_name_and_unit_decide_the_attribute() {
    for (class, name, unit, payload, expected) in [
        ("temperature", "", "°F", "62.6", "d temperature=17"),
        ("temperature", "d BME280 Temperature", "°C", "20", "d temperature=20"),
        ("temperature", "Fridge", "K", "277.15", "d temperature=4"),
        ("temperature", "Target temperature", "°C", "20", "d setpoint=20"),
        ("temperature", "Dew point", "°C", "9", ""),
        ("temperature", "feelslike", "°C", "9", ""),
        ("temperature", "CPU Temperature", "°C", "60", ""),
        ("temperature", "", "", "62.6", "no_unit"),
        ("atmospheric_pressure", "", "kPa", "101.3", "d pressure=1013"),
        ("carbon_dioxide", "CO2", "ppm", "640", "d co2=640"),
        ("carbon_dioxide", "co2_24h", "ppm", "640", ""),
        ("temperature", "tempin", "°C", "21", "d-indoor-unit temperature=21"),
        ("temperature", "tf_ch1", "°C", "21", "d-tf-ch1 temperature=21"),
        ("humidity", "", "", "48", "d humidity=48"),
        ("battery", "", "V", "3.0", "wrong_unit"),
        ("voltage", "Battery", "V", "3.0", ""),
        ("illuminance", "", "%", "40", "wrong_unit"),
        ("wind_speed", "Wind Speed", "km/h", "36", "d wind_speed=10"),
        ("wind_speed", "Gust Speed", "km/h", "36", ""),
        ("", "windspeed", "km/h", "36", "d wind_speed=10"),
        ("precipitation_intensity", "", "in/h", "0", "d rain_rate=0 raining=false"),
        ("moisture", "Soil", "%", "30", ""),
    ] {
        let keys = json!({"name": name, "device_class": class, "unit_of_measurement": unit});
        assert_eq!(read("sensor", keys, payload), expected, "{class} {name}");
    }
    let chip = with(thermometer("Temperature"), "ent_cat", "diagnostic");
    assert_eq!(read("sensor", chip, "55"), "");
}

#[test]
fn millivolts_are_not_taken_for_volts() {
    for (unit, events, causes) in [("V", 1, &[][..]), ("mV", 0, &["wrong_unit"])] {
        let mut rig = Rig::new(&format!("{SOURCE}[attribute.voltage]\nunit = 'V'"));
        announce(&mut rig, "sensor/d/x", json!({"dev_cla": "voltage", "unit_of_meas": unit}));
        assert_eq!(rig.wait(1.0).send("d/x", "3000").events().len(), events, "{unit}");
        assert_eq!(rig.causes(), causes, "{unit}");
    }
}

#[test]
fn a_binary_sensor_is_on_when_its_announcement_says_so() {
    let value = "{{ value_json.v }}";
    let door = json!({"dev_cla": "door", "pl_on": false, "pl_off": true, "val_tpl": value});
    let opening = json!({"dev_cla": "opening", "pl_on": 22, "pl_off": "23", "val_tpl": value});
    for (keys, payload, expected) in [
        (json!({"dev_cla": "window"}), "ON", "d open=true"),
        (door, r#"{"v":true}"#, "d open=false"),
        (opening, r#"{"v":23}"#, "d open=false"),
        (json!({"dev_cla": "moisture", "pl_on": "1", "pl_off": "0"}), "1", "d flood=true"),
        (json!({"dev_cla": "moisture", "name": "Rain status"}), "ON", "d raining=true"),
        (json!({"dev_cla": "moisture", "name": "Drain"}), "ON", "d flood=true"),
        (json!({"dev_cla": "motion"}), "maybe", "d occupied=?, wrong_type"),
        (json!({"dev_cla": "battery"}), "ON", ""),
        (json!({"dev_cla": "gateway_trouble"}), "ON", ""),
        (json!({"dev_cla": "online"}), "OFF", ""),
    ] {
        assert_eq!(read("binary_sensor", keys.clone(), payload), expected, "{keys}");
    }
}

#[test]
fn templates_give_what_they_give_in_home_assistant() {
    let json = r#"{"t":21.5,"a b":{"list":[1,"19.5"]},"tenths":215,"none":null,"text":"x"}"#;
    for (template, payload, expected) in [
        ("{{ value_json.t }}", json, "21.5"),
        ("{{value_json['a b'].list[1] | float}}", json, "19.5"),
        ("{{ value_json.t | is_defined }}", json, "21.5"),
        ("{{ value_json.tenths / 10 }}", json, "21.5"),
        ("{{ (value_json.tenths | int * 0.1) | round(0) }}", json, "22"),
        ("{{ -2 * value_json.t * (1 - 3) - 6 if value_json.t > 2 * 3 else 0 }}", json, "80"),
        ("{% if value_json.get('u') is none -%} {{ value_json.t }} {%- endif %}", json, "21.5"),
        ("{{ value.split(';')[1] }}", "3;17.25", "17.25"),
        ("{{ (float(value|float) * 3.6) | round(2) }}", "5", "18"),
        // A fallback of 0 would be a frost.
        ("{{ value | float(0) }}", "unavailable", "?, unknown_value"),
    ] {
        let keys = with(thermometer(""), "val_tpl", template);
        assert_eq!(
            read("sensor", keys, payload),
            format!("d temperature={expected}"),
            "{template}"
        );
    }
    for template in
        ["{{ value_json.other }}", "{{ value_json.none }}", "{{ value_json.other | int }}"]
    {
        assert_eq!(read("sensor", with(thermometer(""), "val_tpl", template), json), "");
    }
}

#[test]
fn a_template_can_neither_loop_nor_grow() {
    let long = format!("{{{{ {} }}}}", ["1"; 100].join("+"));
    for (template, cause) in [
        ("{% for a in value %}{{ a }}{% endfor %}", "malformed"),
        ("{% set a = value ~ value %}{{ a }}", "malformed"),
        ("{{ value", "malformed"),
        (&long, "too_long"),
        ("{{ [[[[[value]|string]|lower]|upper]|trim] ~ '' }}", "too_long"),
        ("{{ (value * 3)[:2] }}", "malformed"),
        ("{{ (3 * value)[:2] }}", "malformed"),
        ("{{ (2 * 1 * 1 | string)[:2] }}", "malformed"),
        ("{{ ([1] * 3)[0] }}", "malformed"),
        ("{{ range(3)[1] }}", "malformed"),
    ] {
        assert_eq!(
            read("sensor", with(thermometer(""), "val_tpl", template), "1"),
            cause,
            "{template}"
        );
    }
}

#[test]
fn an_off_delay_outlasts_a_restart_only_while_it_runs() {
    for (waited, expected) in [(1.0, &["d occupied=false"][..]), (31.0, &[])] {
        let mut before = rig();
        announce(&mut before, "binary_sensor/d/x", json!({"dev_cla": "motion", "off_delay": 30}));
        before.send("d/x", "ON").wait(waited);
        let mut after = before.restart(Depth::Essential, rig());
        assert_eq!(after.wait(31.0).events(), expected, "{waited}");
    }
}

#[test]
fn a_whole_device_is_one_sensor_in_its_suggested_area() {
    let mut rig = Rig::of(eaves::decode::Format::Discovery);
    rig.send("hall/state", r#"{"air":{"t":68},"rh":0.482,"pir":true}"#);
    assert_eq!(rig.events(), ["Hall@Ground floor temperature=20 humidity=48.2 occupied=true"]);
    assert_eq!(rig.wait(29.0).events(), [""; 0]);
    assert_eq!(rig.wait(2.0).events(), ["Hall@Ground floor occupied=false"]);
}

#[test]
fn a_thermostat_gives_its_temperature_once_and_its_setpoint() {
    let mut rig = Rig::new(&format!("{SOURCE}[sensor.radiator]\ndevice = 'trv'\nzone = 'a/1'"));
    let local = "{{ value_json.local }}";
    let climate = json!({"curr_temp_t": "trv", "curr_temp_tpl": local, "temp_unit": "C",
        "temp_stat_t": "trv", "temp_stat_tpl": "{{ value_json.wanted }}",
        "dev": {"ids": "trv", "name": "trv", "sa": "Lounge"}});
    announce(&mut rig, "climate/trv/climate", climate);
    let again = with(with(thermometer("Local temperature"), "val_tpl", local), "stat_t", "trv");
    announce(&mut rig, "sensor/trv/local", again);
    rig.send("trv", r#"{"local":19,"wanted":21}"#);
    assert_eq!(rig.events(), ["radiator@a/1 temperature=19 setpoint=21"]);
}

#[test]
fn two_thermometers_get_the_same_names_in_either_order() {
    for (names, expected) in [
        (
            ["Fridge temperature", "Room temperature"],
            ["d-fridge temperature=4", "d-room temperature=21"],
        ),
        (["Fridge temperature", "Temperature"], ["d temperature=21", "d-fridge temperature=4"]),
        (["", ""], ["d-0 temperature=4", "d-1 temperature=21"]),
    ] {
        for order in [[0, 1], [1, 0]] {
            let mut rig = rig();
            for at in order {
                announce(&mut rig, &format!("sensor/d/{at}"), thermometer(names[at]));
                rig.wait(0.1);
            }
            rig.wait(1.0).send("d/0", "4").send("d/1", "21").wait(1.0);
            let mut events = rig.events();
            events.sort();
            assert_eq!(events, expected);
        }
    }
}

#[test]
fn entities_without_names_are_told_apart_by_their_ids() {
    let mut rig = rig();
    for id in ["external_temperature", "temperature"] {
        announce(&mut rig, &format!("sensor/d/{id}"), thermometer(""));
    }
    rig.send("d/external_temperature", "4").send("d/temperature", "21");
    assert_eq!(rig.events(), ["d-external temperature=4", "d temperature=21"]);
}

#[test]
fn a_fridge_is_not_the_room_while_the_announcements_are_still_coming() {
    let mut rig = rig();
    announce(&mut rig, "sensor/d/fridge", thermometer("Fridge"));
    assert_eq!(rig.send("d/fridge", "4").wait(0.1).events(), [""; 0]);
    assert_eq!(rig.wait(1.0).send("d/fridge", "4").events(), ["d temperature=4"]);
}

#[test]
fn no_announcement_lets_a_device_speak_for_another() {
    let pretend = |rig: &mut Rig, node: &str, name: &str| {
        let keys = with(thermometer(""), "dev", json!({"ids": "d", "name": name}));
        announce(rig, &format!("sensor/{node}/t"), keys);
    };
    let mut rig = Rig::new(&format!("{SOURCE}[[source]]\ntopic = 'boiler'\nsensor = 'boiler'"));
    announce(&mut rig, "sensor/d/t", thermometer(""));
    rig.send("d/t", "20").send("eaves/in/desk", r#"{"co2":500}"#).events();
    for (node, name) in [("e", "D"), ("f", "boiler"), ("g", "desk")] {
        pretend(&mut rig, node, name);
        rig.send(&format!("{node}/t"), "99");
    }
    let events = rig.send("d/t", "21").events();
    assert!(events[0].starts_with("D~") && events[1..] == ["d temperature=21"], "{events:?}");
    assert_eq!(rig.causes(), ["wrong_source"; 2]);

    // Of two that have not spoken yet, neither gets the name.
    let names = [["e", "f"], ["f", "e"]].map(|order| {
        let mut rig = self::rig();
        order.into_iter().for_each(|node| pretend(&mut rig, node, "twin"));
        rig.send("e/t", "1").send("f/t", "2").events()
    });
    assert!(names[0] == names[1] && names[0].iter().all(|it| it.starts_with("twin~")), "{names:?}");
    assert_eq!(names[0].len(), 2);
}

#[test]
fn bad_announcements_are_refused_by_cause() {
    for (key, value, cause) in [
        ("stat_t", json!("eaves/notify/ada/window"), "wrong_source"),
        ("stat_t", json!("eaves/in/desk"), "wrong_source"),
        ("avty_t", json!("eaves-link/north/south"), "wrong_source"),
        ("stat_t", json!("+/#"), "malformed"),
        ("stat_t", json!("$SYS/broker/uptime"), "malformed"),
        ("stat_t", json!("a\u{0}b"), "malformed"),
        ("stat_t", json!(null), "malformed"),
        ("stat_t", json!(7), "malformed"),
        ("stat_t", json!("x".repeat(300)), "too_long"),
        ("dev", json!({"name": "d"}), "no_sensor"),
    ] {
        let mut rig = rig();
        announce(&mut rig, "sensor/d/t", with(thermometer(""), key, value.clone()));
        assert_eq!(rig.causes(), [cause], "{value}");
        assert_eq!(rig.intake.announced_topics(None).count(), 0);
    }
    assert_eq!(rig().send("homeassistant/sensor/d/config", "{").causes(), ["malformed"]);
}

#[test]
fn a_device_that_another_source_reads_is_not_counted_twice() {
    let others = "[[source]]\nformat = 'zigbee2mqtt'\n[[source]]\nformat = 'rtl_433'\n\
        [sensor.yard]\ndevice = 'Nexus-TH/1/31'";
    let mut rig = Rig::new(&format!("{SOURCE}{others}"));
    let zigbee = with(thermometer(""), "val_tpl", "{{ value_json.temperature }}");
    announce(&mut rig, "sensor/0x01/t", with(zigbee, "stat_t", "zigbee2mqtt/hall"));
    announce(&mut rig, "sensor/Nexus-TH-1-31/t", thermometer(""));
    announce(&mut rig, "sensor/north/t", with(thermometer(""), "o", json!({"name": "eaves"})));
    rig.send("zigbee2mqtt/hall", r#"{"temperature":20}"#)
        .send("Nexus-TH-1-31/t", "5")
        .send("north/t", "6");
    assert_eq!(rig.events(), ["hall temperature=20"]);
    assert_eq!((rig.causes().len(), rig.intake.announced_topics(None).count()), (0, 0));
}

#[test]
fn what_is_not_read_comes_with_lines_that_read_it() {
    let run = |config: &str| {
        let mut rig = Rig::new(config);
        let keys = json!({"name": "Soil level", "dev_cla": "moisture", "unit_of_meas": "%"});
        announce(&mut rig, "sensor/pot/soil", keys);
        (rig.wait(1.0).send("pot/soil", "31").events(), rig.intake.unread())
    };
    let (events, unread) = run(SOURCE);
    assert_eq!((events.len(), &unread[0].sensors[..]), (0, &["pot".to_owned()][..]));
    let (field, declaration) =
        (unread[0].field.clone().unwrap(), unread[0].declaration.clone().unwrap());
    let (events, unread) = run(&format!("{SOURCE}{field}\n[attribute]\n{declaration}"));
    assert_eq!((events, unread), (vec!["pot soil_level=31".to_owned()], Vec::new()));
}
