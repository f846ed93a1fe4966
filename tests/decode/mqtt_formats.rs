//! The formats of devices and bridges that publish.

use eaves::decode::Format;
use eaves::event::Origin;

use crate::rig::Rig;
use crate::{check, check_with};

#[test]
fn a_bad_json_value_is_left_out_and_the_rest_stands() {
    check(
        Format::Json,
        &[
            (
                "dev/a",
                r#"{"Temperature":"21.5","humidity":140}"#,
                "a temperature=21.5 humidity=?; !impossible",
            ),
            (
                "dev/a",
                r#"{"temperature":nan,"open":"ON"}"#,
                "a temperature=? open=true; !unknown_value",
            ),
            (
                "dev/a",
                r#"{"temperature":null,"co2":6.4e2}"#,
                "a temperature=? co2=640; !unknown_value",
            ),
            ("dev/a", r#"{"temperature":1e999}"#, "a temperature=?; !unknown_value"),
            (
                "dev/a",
                r#"{"temperature":[1],"open":7}"#,
                "a temperature=? open=?; !wrong_type; !wrong_type",
            ),
            ("dev/a", r#"{"temperature":true}"#, "a temperature=?; !wrong_type"),
            ("dev/a", r#"{"temperature":"70.7 °F","online":false}"#, "a temperature=21.5"),
            ("dev/a", "\u{feff} {\"zone\":\"B\\u00fcro\\/2\",\n\"co2\":640}\0", "a@Büro/2 co2=640"),
            ("dev/a", r#"[{"co2":640},{"co2":650}]"#, "a co2=640; a co2=650"),
            ("dev/a", r#"[{"co2":640},{"rssi":-70}]"#, "a co2=640; !no_values"),
            ("dev/a", "{}", "a"),
            ("dev/a", "", ""),
        ],
    );
}

#[test]
fn a_bad_message_is_refused_whole() {
    let deep = format!(r#"{{"co2":640,"x":{}{}}}"#, "[".repeat(300), "]".repeat(300));
    let long = format!(r#"{{"co2":640,"x":"{}"}}"#, "x".repeat(256 * 1024));
    check(
        Format::Json,
        &[
            ("dev/a", r#"{"temperature":21.5,"humidity":4"#, "!malformed"),
            ("dev/a", r#"{"temperature":21.5} x"#, "!malformed"),
            ("dev/a", r#"{"temperature":21,5}"#, "!malformed"),
            ("dev/a", "21.5", "!malformed"),
            ("dev/a", r#"{"temprature":21.5}"#, "!no_values"),
            ("dev/a", r#"{"co2":640,"zone":"a/#"}"#, "!bad_name"),
            ("dev/a", &deep, "!too_deep"),
            ("dev/a", &long, "!too_long"),
        ],
    );
}

#[test]
fn fields_add_a_device_in_toml() {
    let rig = || {
        Rig::new(
            r#"
        [attribute.mode]
        type = "text"
        [[source]]
        topic = "boiler/state"
        sensor = "boiler"
        fields.temperature = { from = "env.temp", unit = "°F", fault = -40 }
        fields.humidity = { from = "probes[1].rh", scale = 0.1, offset = -2 }
        fields.open = { from = "shut", invert = true }
        fields.mode = "a.b"
    "#,
        )
    };
    check_with(
        rig,
        &[
            (
                "boiler/state",
                r#"{"temperature":90,"env":{"temp":66.2},"co2":640}"#,
                "boiler temperature=19 co2=640",
            ),
            (
                "boiler/state",
                r#"{"probes":[{"rh":1},{"rh":500}],"shut":true,"a.b":"eco"}"#,
                "boiler humidity=48 open=false mode=eco",
            ),
            ("boiler/state", r#"{"env":{"temp":-40}}"#, "boiler temperature=?; !device_fault"),
        ],
    );
}

#[test]
fn a_bare_value_gets_its_attribute_from_the_topic_or_the_source() {
    check(
        Format::Value,
        &[
            ("dev/a/temperature", "21,5", "a temperature=21.5"),
            ("dev/a/open", "\"closed\"", "a open=false"),
            ("dev/a/pressure", "1,013", "a pressure=?; !ambiguous"),
            ("dev/a/linkquality", "96", "!no_values"),
        ],
    );
    for keys in
        ["attribute = 'temperature'\nunit = 'F'", "fields = { temperature = { unit = 'F' } }"]
    {
        let rig =
            || Rig::new(&format!("[[source]]\nformat = 'value'\ntopic = 't/{{sensor}}'\n{keys}"));
        check_with(rig, &[("t/humidity", "68", "humidity temperature=20")]);
    }
    let wide =
        "[[source]]\nformat = 'value'\ntopic = 't/{sensor}/+'\nfields.temperature.unit = 'F'";
    check_with(
        || Rig::new(wide),
        &[("t/a/temperature", "68", "a temperature=20"), ("t/a/voltage", "68", "!no_values")],
    );
}

#[test]
fn zigbee_keys_mean_what_zigbee_means_by_them() {
    check(
        Format::Zigbee2Mqtt,
        &[
            (
                "zigbee2mqtt/2/Living room",
                r#"{"contact":true,"battery":87,"voltage":2900}"#,
                "2-Living room battery=87 open=false",
            ),
            (
                "zigbee2mqtt/a",
                r#"{"local_temperature":19.5,"device_temperature":35}"#,
                "a temperature=19.5",
            ),
            (
                "zigbee2mqtt/a",
                r#"{"pressure":100.9,"illuminance":20000,"illuminance_lux":100}"#,
                "a pressure=1009 illuminance=100",
            ),
            ("zigbee2mqtt/a", r#"{"rain":true,"rain_intensity":900}"#, "a raining=true"),
            ("zigbee2mqtt/a", r#"{"temperature":-100}"#, "a temperature=?; !impossible"),
            ("zigbee2mqtt/lamp", r#"{"state":"ON"}"#, ""),
            ("zigbee2mqtt/a/set", r#"{"temperature":30}"#, ""),
            ("zigbee2mqtt/a/availability", "online", ""),
            ("zigbee2mqtt/bridge/devices", "[{}]", ""),
        ],
    );
    let devices = format!("[{}{{}}]", "{},".repeat(200_000));
    check(Format::Zigbee2Mqtt, &[("zigbee2mqtt/bridge/devices", &devices, "")]);
}

#[test]
fn a_cached_or_retained_message_is_no_sign_of_life_and_a_wrong_clock_silences_nothing() {
    let mut rig = Rig::of(Format::Zigbee2Mqtt);
    let seen = |time: &str| format!(r#"{{"temperature":20,"last_seen":"{time}"}}"#);
    for time in ["2027-01-04T00:00:00Z", "2027-01-04T00:05:00Z", "2027-01-04T00:05:00Z"] {
        rig.send("zigbee2mqtt/a", seen(time)).wait(300.0);
    }
    rig.retained("zigbee2mqtt/b", r#"{"temperature":20}"#);
    let origins: Vec<_> = rig.seen.events.iter().map(|seen| seen.1.origin).collect();
    assert_eq!(origins, [Origin::LastKnown, Origin::Live, Origin::LastKnown, Origin::LastKnown]);
    // A clock that is years behind costs only the first message.
    rig.seen.events.clear();
    rig.send("zigbee2mqtt/c", seen("2020-01-01T00:00:00Z"))
        .send("zigbee2mqtt/c", seen("2020-01-01T00:05:00Z"));
    assert!(rig.seen.events.iter().map(|seen| seen.1.origin).eq([Origin::LastKnown, Origin::Live]));
}

#[test]
fn tasmota_units_come_after_the_values_and_chips_stay_apart() {
    let topic = "tele/loft/SENSOR";
    check(
        Format::Tasmota,
        &[
            (
                topic,
                r#"{"BME280":{"Temperature":66.2,"Pressure":750},"MHZ19B":{"CarbonDioxide":640,"Temperature":90},"ESP32":{"Temperature":120},"PressureUnit":"mmHg","TempUnit":"F"}"#,
                "loft temperature=19 pressure=999.915 co2=640",
            ),
            (topic, r#"{"DS18B20":{"Id":"0A","Temperature":8.5}}"#, "loft-0A temperature=8.5"),
            (
                topic,
                r#"{"ZbReceived":{"0x1A2B":{"Temperature":8.5}}}"#,
                "loft-0x1A2B temperature=8.5",
            ),
            (
                topic,
                r#"{"RG-15":{"Active":0.04,"Total":87.12,"FlowRate":0}}"#,
                "loft rain_total=87.12 rain_rate=0 rain_1h=0 rain_24h=0 raining=false",
            ),
            (topic, r#"{"ENERGY":{"Total":87.12}}"#, ""),
        ],
    );
    let mut rig = Rig::of(Format::Tasmota);
    rig.send(topic, r#"{"BME280":{"Temperature":20},"AM2301":{"Temperature":4}}"#);
    rig.send(topic, r#"{"AM2301":{"Temperature":5}}"#);
    assert_eq!(
        rig.events(),
        ["loft temperature=20", "loft-AM2301 temperature=4", "loft-AM2301 temperature=5"]
    );
}

#[test]
fn shelly_of_each_generation_is_read() {
    check(
        Format::Shelly,
        &[
            ("shellies/ht/sensor/temperature", "21.25", "ht temperature=21.25"),
            ("shellies/dw/sensor/state", "close", "dw open=false"),
            ("shellies/one/ext_temperature/1", "999", "one-1 temperature=?; !impossible"),
            (
                "hall/status/temperature:0",
                r#"{"id":0,"tC":null,"tF":null,"errors":["read"]}"#,
                "hall temperature=?; !unknown_value",
            ),
            ("hall/status/switch:0", r#"{"id":0,"temperature":{"tC":55}}"#, ""),
            (
                "hall/events/rpc",
                r#"{"src":"x","params":{"temperature:0":{"tC":21.3},"temperature:100":{"tC":4},"devicepower:0":{"battery":{"V":5.6,"percent":81}}}}"#,
                "hall temperature=21.3 battery=81; hall-100 temperature=4",
            ),
        ],
    );
    check_with(
        || Rig::new("[[source]]\nformat = 'shelly'\nunit = 'F'"),
        &[
            ("shellies/ht/sensor/temperature", "68", "ht temperature=20"),
            ("hall/status/temperature:0", r#"{"tC":20}"#, "hall temperature=20"),
        ],
    );
}

#[test]
fn esphome_object_ids_name_the_attribute() {
    check(
        Format::Esphome,
        &[
            ("the-loft/sensor/the_loft_temperature/state", "18.9", "the-loft temperature=18.9"),
            ("loft/sensor/gable_humidity/state", "None", "loft-gable humidity=?; !unknown_value"),
            ("loft/binary_sensor/window/state", "ON", "loft open=true"),
            ("loft/binary_sensor/rain/state", "OFF", "loft raining=false"),
            ("loft/sensor/internal_temperature/state", "55", ""),
            ("loft/binary_sensor/internal_door/state", "ON", "loft-internal open=true"),
            ("loft/sensor/battery/state", "3.7", "loft"),
            ("loft/sensor/rain/state", "212.4", "!no_values"),
        ],
    );
}

#[test]
fn rtl_433_units_are_in_the_keys_and_tyres_are_not_weather() {
    let topic = "rtl_433/pi/events";
    check(
        Format::Rtl433,
        &[
            (
                topic,
                r#"{"model":"Nexus-TH","id":31,"channel":1,"temperature_F":68,"wind_avg_km_h":36}"#,
                "yard temperature=20 wind_speed=10",
            ),
            (
                topic,
                r#"{"model":"Nexus-TH","id":"31","channel":"1","temperature":54.1,"rain":249.6}"#,
                "",
            ),
            (
                topic,
                r#"{"model":"Nexus-TH","id":31,"channel":1,"type":"TPMS","temperature_C":35}"#,
                "",
            ),
            (topic, r#"{"model":"Nexus-TH","id":99,"channel":1,"temperature_C":-204.8}"#, ""),
        ],
    );
}

#[test]
fn senml_base_fields_apply_and_records_come_in_order_of_time() {
    check(
        Format::Senml,
        &[
            (
                "senml",
                r#"[{"bn":"site1:roof:","bt":1799055000,"bu":"Cel","n":"air","v":-1.5},{"n":"air","t":60,"v":-1.6},{"n":"rh","u":"%RH","v":91},{"n":"wet","vb":true}]"#,
                "site1:roof temperature=-1.5 humidity=91 raining=true; site1:roof temperature=-1.6",
            ),
            (
                "senml",
                r#"[{"n":"humidity","u":"%","v":0.4,"bn":"a/","bv":0.1},{"n":"pressure","u":"Pa","bv":0,"v":100000}]"#,
                "a humidity=50 pressure=1000",
            ),
            (
                "senml",
                r#"[{"n":"urn:dev:ow:10e2","u":"K","v":293.15}]"#,
                "urn:dev:ow:10e2 temperature=20",
            ),
            ("senml", r#"[{"bn":"a:","n":"water","u":"Cel","v":55}]"#, "a-water temperature=55"),
            (
                "senml",
                r#"[{"bn":"a:","n":"temperature","u":"V","v":5}]"#,
                "a temperature=?; !wrong_unit",
            ),
            ("senml", r#"[{"bn":"a:","n":"temperature","v":5,"x_":1}]"#, "!malformed"),
            ("senml", r#"[{"bver":11,"bn":"a:","n":"temperature","v":5}]"#, "!malformed"),
        ],
    );
}

#[test]
fn weewx_units_come_from_the_suffix_or_the_system_and_archives_add_no_rain() {
    check(
        Format::Weewx,
        &[
            (
                "weather/loop",
                r#"{"inTemp_F":"68.0","usUnits":"16.0","outTemp":"3.4","windSpeed":"36.0"}"#,
                "weewx temperature=3.4 wind_speed=10; weewx-indoor temperature=20",
            ),
            ("weather/loop", r#"{"usUnits":"1.0","outTemp":"68.0"}"#, "weewx temperature=20"),
        ],
    );
    let mut rig = Rig::of(Format::Weewx);
    rig.send("weather/loop", r#"{"rain_cm":"0.02","dayRain_cm":"0.46"}"#).wait(2.0);
    rig.send("weather/loop", r#"{"usUnits":"16.0","rain":"0.02"}"#).wait(2.0);
    rig.send("weather/loop", r#"{"interval_minute":"5.0","rain_cm":"0.04"}"#);
    assert_eq!(rig.rain(), 0.4);
}

#[test]
fn ecowitt_keeps_indoors_apart_and_its_passkey_secret() {
    let rig = || Rig::new("[[source]]\nformat = 'ecowitt'\nsensor = 'mast'\nzone = 'outdoor'");
    check_with(
        rig,
        &[
            (
                "ecowitt",
                "PASSKEY=0&tempinf=68.0&tempf=35.6&humidity=91&temp1f=",
                "mast@outdoor temperature=2 humidity=91; mast-indoor temperature=20",
            ),
            (
                "ecowitt2mqtt/gw",
                r#"{"temp":35.6,"temp2":50,"totalrain":1,"baromrel":30}"#,
                "mast@outdoor temperature=2 pressure=1015.917 rain_total=25.4 rain_rate=0 rain_1h=0 rain_24h=0 raining=false; mast-ch2 temperature=10",
            ),
        ],
    );
    let mut rig = rig();
    rig.send("ecowitt", "PASSKEY=5EC2E7&tempf=999")
        .send("ecowitt", r#"{"PASSKEY" : "5E\"C2E7","tempf":"#);
    let shown = format!("{:?} {:?}", rig.seen.refusals, rig.intake.report());
    assert!(shown.contains("tempf=999") && !shown.contains("C2E7"), "{shown}");
}

#[test]
fn a_lorawan_uplink_counts_once() {
    let topic = "v3/app@ttn/devices/cellar/up";
    let uplink = |count| {
        format!(
            r#"{{"uplink_message":{{"f_port":2,"f_cnt":{count},"decoded_payload":{{"rain":0.2,"battery":3.6}}}}}}"#
        )
    };
    let mut rig = Rig::of(Format::Ttn);
    rig.send(topic, uplink(7)).wait(5.0).send(topic, uplink(7)).send(topic, uplink(8));
    assert_eq!(rig.rain(), 0.4);
    assert!(!rig.events().concat().contains("battery"));
    check(
        Format::Ttn,
        &[(topic, r#"{"uplink_message":{"f_port":2,"frm_payload":"AA=="}}"#, "!no_values")],
    );
    let named = "[[source]]\nformat = 'chirpstack'\nfields.temperature = 'TempC_DS'\n[sensor.cellar]\ndevice = '0A0B'";
    check_with(
        || Rig::new(named),
        &[(
            "application/1/device/0a0b/event/up",
            r#"{"deviceInfo":{"deviceName":"x","devEui":"0a0b"},"object":{"TempC_DS":8.7}}"#,
            "cellar temperature=8.7",
        )],
    );
}
