//! Kinds of misreading that users of real devices have met: two devices taken for one, a unit lost,
//! old news taken for new, a true value refused, and a value dropped unseen.

use eaves::decode::{Format, UnreadKey};
use eaves::event::Origin;
use eaves::saved::Depth;
use eaves::time::Span;

use crate::rig::Rig;
use crate::{check, check_with};

const TASMOTA: &str = "tele/hub/SENSOR";
const RADIO: &str = "rtl_433/pi/events";
const UPLINK: &str = "v3/app/devices/room/up";

fn source(keys: &str) -> impl Fn() -> Rig {
    move || Rig::new(&format!("[[source]]\n{keys}"))
}

fn uplink(values: &str) -> String {
    format!(r#"{{"uplink_message":{{"f_port":2,"decoded_payload":{{{values}}}}}}}"#)
}

#[test]
fn each_device_behind_a_tasmota_bridge_is_a_sensor_however_it_is_wrapped() {
    let values = r#""Device":"0x2B07","Temperature":4.5,"Contact":1,"Water":0"#;
    for payload in [
        format!(r#"{{"ZbReceived":{{"0x2B07":{{{values}}}}}}}"#),
        format!(r#"{{"0x2B07":{{{values}}}}}"#),
        format!(r#"{{"ZbReceived":{{{values}}}}}"#),
        format!("{{{values}}}"),
    ] {
        let expected = "hub-0x2B07 temperature=4.5 open=true flood=false";
        let cases = [TASMOTA, "tele/hub/2B07/SENSOR"].map(|topic| (topic, &*payload, expected));
        check(Format::Tasmota, &cases);
        check_with(source("format = 'tasmota'\nsensor = 'hub'\nunit = 'F'\nzone = 'z'"), &cases);
    }
}

#[test]
fn the_order_of_tasmotas_chips_does_not_decide_their_names() {
    let (air, other) = (r#""SHT3X":{"Temperature":20}"#, r#""LM75AD":{"Temperature":35}"#);
    for payload in [format!("{{{air},{other}}}"), format!("{{{other},{air}}}")] {
        let mut events = Rig::of(Format::Tasmota).send(TASMOTA, payload).events();
        events.sort();
        assert_eq!(events, ["hub temperature=20", "hub-LM75AD temperature=35"]);
    }
}

#[test]
fn a_second_chip_keeps_its_name_when_the_first_is_missing_after_a_restart() {
    let mut rig = Rig::of(Format::Tasmota);
    rig.send(TASMOTA, r#"{"BME280":{"Temperature":20},"AM2301":{"Temperature":4}}"#);
    let mut rig = rig.restart(Depth::Exact, Rig::of(Format::Tasmota));
    rig.send(TASMOTA, r#"{"AM2301":{"Temperature":5}}"#);
    assert_eq!(rig.events(), ["hub-AM2301 temperature=5"]);
}

#[test]
fn an_analog_thermistor_is_the_room_unless_it_is_in_a_relay() {
    check(
        Format::Tasmota,
        &[
            (TASMOTA, r#"{"ANALOG":{"Temperature1":66.2},"TempUnit":"F"}"#, "hub temperature=19"),
            (TASMOTA, r#"{"ANALOG":{"Temperature":51},"ENERGY":{"Total":1}}"#, ""),
            (
                TASMOTA,
                r#"{"ANALOG":{"Temperature":51},"SI7021":{"Temperature":19}}"#,
                "hub-ANALOG temperature=51; hub temperature=19",
            ),
        ],
    );
}

#[test]
fn a_sources_sensor_is_never_given_to_whichever_part_speaks_first() {
    let gable = "loft/sensor/gable_temperature/state";
    check_with(
        source("format = 'esphome'\nsensor = 'x'"),
        &[(gable, "9", "x-gable temperature=9")],
    );
    let only = format!("format = 'esphome'\nsensor = 'x'\ntopic = '{gable}'");
    check_with(source(&only), &[(gable, "9", "x temperature=9")]);
    check_with(
        source("format = 'vaisala'\nserial = 'p'\nsensor = 'x'\naddress = '1'"),
        &[("", "1R2,Ta=4.0C", "x temperature=4"), ("", "2R2,Ta=5.0C", "x-2 temperature=5")],
    );
}

#[test]
fn mapping_a_key_keeps_the_unit_of_its_name_its_message_and_its_format() {
    let json = |fields| format!("topic = 't'\nsensor = 'a'\nfields = {{ {fields} }}");
    for (fields, payload, expected) in [
        ("temperature = 'env.probe_2_F'", r#"{"env":{"probe_2_F":62.6}}"#, "a temperature=17"),
        ("wind_speed = 'gust_km_h'", r#"{"gust_km_h":36}"#, "a wind_speed=10"),
        ("temperature = { from = 'x_F', unit = 'C' }", r#"{"x_F":17}"#, "a temperature=17"),
        ("wind_speed = { from = 'kph', scale = 0.2778 }", r#"{"kph":36}"#, "a wind_speed=10.001"),
    ] {
        check_with(source(&json(fields)), &[("t", payload, expected)]);
    }
    check_with(
        source("format = 'weewx'\nfields.temperature = 'extraTemp1'"),
        &[
            ("weather/loop", r#"{"extraTemp1":"62.6"}"#, "weewx temperature=17"),
            ("weather/loop", r#"{"extraTemp1":"17","usUnits":"17.0"}"#, "weewx temperature=17"),
        ],
    );
    check_with(
        source("format = 'weewx'\nfields.temperature = 'inTemp'"),
        &[("weather/loop", r#"{"inTemp":"17","usUnits":"16.0"}"#, "weewx temperature=17")],
    );
    check_with(
        source("format = 'ecowitt'\nfields.temperature = 'tf_ch1'"),
        &[("ecowitt", "tf_ch1=62.6", "ecowitt temperature=17")],
    );
}

#[test]
fn a_meters_key_keeps_the_unit_of_its_name() {
    for (key, unit, expected) in [
        ("total_MWh", "kWh", "a meter=36000"),
        ("total_mWh", "Wh", "a meter=0.036"),
        ("load_mW", "W", "a meter=0.036"),
        ("load_MW", "kW", "a meter=36000"),
        ("total_MJ", "kWh", "a meter=10"),
        ("rate_m3h", "l/s", "a meter=10"),
        ("rate_m3_h", "l/s", "a meter=10"),
    ] {
        let keys = format!("topic = 't'\nsensor = 'a'\nfields.meter = '{key}'");
        let rig = || Rig::new(&format!("[[source]]\n{keys}\n[attribute.meter]\nunit = '{unit}'"));
        check_with(rig, &[("t", &format!(r#"{{"{key}":36}}"#), expected)]);
    }
}

#[test]
fn ecowitt2mqtt_shows_its_units_by_its_pressure_or_is_refused() {
    let topic = "ecowitt2mqtt/gw";
    check(
        Format::Ecowitt,
        &[
            (
                topic,
                r#"{"temp":13.7,"baromrel":1009.5,"windspeed":36}"#,
                "gw temperature=13.7 pressure=1009.5 wind_speed=10",
            ),
            (topic, r#"{"temp":14,"baromrel":30}"#, "gw temperature=-10 pressure=1015.917"),
            (topic, r#"{"temp":13.7,"humidity":80}"#, "gw temperature=? humidity=80; !no_unit"),
        ],
    );
    let set = source("format = 'ecowitt'\nunit = '°C'");
    check_with(set, &[(topic, r#"{"temp":13.7}"#, "gw temperature=13.7")]);
}

const ANNOUNCEMENT: &str = "homeassistant/sensor/loft/temperature/config";
const IN_FAHRENHEIT: &str = r#"{"stat_t":"loft/sensor/temperature/state","unit_of_meas":"°F"}"#;

fn temperature_of(rig: &mut Rig, topic: &str, payload: &str) -> String {
    rig.send(topic, payload).wait(1.0).events().concat()
}

#[test]
fn an_esphome_value_is_in_its_announced_unit_also_after_a_restart() {
    let state = "loft/sensor/temperature/state";
    let mut rig = Rig::of(Format::Esphome);
    rig.send(ANNOUNCEMENT, IN_FAHRENHEIT);
    assert_eq!(temperature_of(&mut rig, state, "41"), "loft temperature=5");
    assert_eq!(
        temperature_of(&mut rig, "hall/sensor/temperature/state", "41"),
        "hall temperature=41"
    );
    let mut rig = rig.restart(eaves::saved::Depth::Essential, Rig::of(Format::Esphome));
    assert_eq!(temperature_of(&mut rig, state, "50"), "loft temperature=10");
    rig.send(ANNOUNCEMENT, IN_FAHRENHEIT.replace("°F", "°C"));
    assert_eq!(temperature_of(&mut rig, state, "12"), "loft temperature=12");
    assert!(rig.causes().is_empty());
}

#[test]
fn an_announced_unit_yields_to_the_configuration_and_binds_no_other_node() {
    for (keys, announcement) in [
        ("unit = 'C'", ANNOUNCEMENT),
        ("fields.temperature.unit = 'C'", ANNOUNCEMENT),
        ("", "homeassistant/sensor/hall/temperature/config"),
    ] {
        let mut rig = Rig::new(&format!("[[source]]\nformat = 'esphome'\n{keys}"));
        rig.send(announcement, IN_FAHRENHEIT);
        let read = temperature_of(&mut rig, "loft/sensor/temperature/state", "41");
        assert_eq!(read, "loft temperature=41", "{keys}");
    }
}

#[test]
fn a_first_generation_shelly_is_read_in_the_unit_of_its_info() {
    let mut rig = Rig::of(Format::Shelly);
    rig.send("shellies/ht/info", r#"{"tmp":{"value":35.6,"units":"F","is_valid":true}}"#);
    for (sent, read) in [("35.6", "ht temperature=2"), ("68", "ht temperature=20")] {
        assert_eq!(temperature_of(&mut rig, "shellies/ht/sensor/temperature", sent), read);
    }
}

#[test]
fn a_first_generation_shelly_that_is_too_hot_for_celsius_is_refused() {
    check(
        Format::Shelly,
        &[("shellies/ht/sensor/temperature", "68", "ht temperature=?; !no_unit")],
    );
}

#[test]
fn a_device_cannot_report_a_trouble_of_the_gateways() {
    for (format, topic) in [(Format::Json, "dev/x"), (Format::Zigbee2Mqtt, "zigbee2mqtt/x")] {
        check(format, &[(topic, r#"{"gateway_trouble":true,"co2":500}"#, "x co2=500")]);
    }
}

#[test]
fn a_batterys_volts_are_no_percentage() {
    let [three, millivolts, full] = [3, 3600, 80].map(|it| uplink(&format!(r#""battery":{it}"#)));
    check(Format::Ttn, &[(UPLINK, &three, "room; !no_unit"), (UPLINK, &millivolts, "room")]);
    check_with(source("format = 'ttn'\nunit = '%'"), &[(UPLINK, &three, "room battery=3")]);
    let mut rig = Rig::of(Format::Ttn);
    assert_eq!(rig.send(UPLINK, full).send(UPLINK, three).events()[1], "room battery=3");
    check(Format::Esphome, &[("loft/sensor/battery/state", "3.0", "loft; !no_unit")]);
}

#[test]
fn an_esphome_value_that_only_ends_in_an_attribute_is_not_the_air() {
    let names = ["absolute_humidity", "dew_point_temperature", "max_temperature"];
    for name in names {
        let mut rig = Rig::of(Format::Esphome);
        rig.send(&format!("loft/sensor/{name}/state"), "8.6").wait(1.0);
        assert!(rig.events().is_empty(), "{name}");
        assert_eq!(rig.intake.unread()[0].key, name);
    }
}

#[test]
fn a_cached_zigbee_state_that_is_older_than_stale_after_has_no_values() {
    let mut rig = Rig::of(Format::Zigbee2Mqtt);
    let seen = |ago: Span| {
        format!(r#"{{"temperature":30,"last_seen":"{}"}}"#, rig.now.at(rig.now.tick - ago).wall)
    };
    let [dead, recent] = [Span::hours(26), Span::hours(2)].map(seen);
    rig.send("zigbee2mqtt/drawer", &dead).wait(30.0).send("zigbee2mqtt/drawer", &dead);
    rig.retained("zigbee2mqtt/box", &dead).send("zigbee2mqtt/hall", &recent);
    assert_eq!(rig.events(), ["drawer", "drawer", "box", "hall temperature=30"]);
    assert_eq!(rig.wait(24.0 * 3600.0).send("zigbee2mqtt/hall", &recent).events(), ["hall"]);
}

#[test]
fn what_a_zigbee_bridge_sends_again_is_no_sign_of_life() {
    for (topic, online) in
        [("zigbee2mqtt/bridge/state", r#"{"state":"online"}"#), ("homeassistant/status", "online")]
    {
        let mut rig = Rig::of(Format::Zigbee2Mqtt);
        let state = |rig: &mut Rig, device: &str, value: u32| {
            rig.send(&format!("zigbee2mqtt/{device}"), format!(r#"{{"temperature":{value}}}"#));
            rig.seen.events.pop().unwrap().1.origin
        };
        assert_eq!([state(&mut rig, "dead", 12), state(&mut rig, "alive", 20)], [Origin::Live; 2]);
        rig.retained(topic, online);
        assert_eq!(state(&mut rig, "dead", 12), Origin::Live);
        rig.send(topic, online);
        assert_eq!(state(&mut rig, "dead", 12), Origin::LastKnown);
        assert_eq!(state(&mut rig, "unheard", 5), Origin::LastKnown);
        assert_eq!([state(&mut rig, "alive", 21), state(&mut rig, "dead", 12)], [Origin::Live; 2]);
    }
}

#[test]
fn true_values_are_not_refused() {
    check(
        Format::Json,
        &[
            ("dev/a", r#"{"humidity":103.4}"#, "a humidity=100"),
            ("dev/a", r#"{"humidity":106}"#, "a humidity=?; !impossible"),
        ],
    );
    let [busy, empty] = [7, 0].map(|count| uplink(&format!(r#""motion":{count}"#)));
    check_with(
        source("format = 'ttn'\nfields.occupied = 'motion'"),
        &[(UPLINK, &busy, "room occupied=true"), (UPLINK, &empty, "room occupied=false")],
    );
    check(
        Format::Value,
        &[
            (
                "dev/a/Air_temperature",
                r#"{"time":1799055000000,"value":18.5}"#,
                "a temperature=18.5",
            ),
            ("dev/a/temperature", "−4,25", "a temperature=-4.25"),
            ("dev/a/open", r#"{"value":"ON"}"#, "a open=true"),
            ("dev/a/humidity", r#"{"rh":40}"#, "!malformed"),
        ],
    );
}

#[test]
fn leaks_rain_and_presence_are_read_in_each_makers_words() {
    let zigbee = "zigbee2mqtt/a";
    check(
        Format::Zigbee2Mqtt,
        &[
            (zigbee, r#"{"water_leak":true}"#, "a flood=true"),
            (zigbee, r#"{"rainwater":"none"}"#, "a raining=false"),
            (zigbee, r#"{"rainwater":"raining"}"#, "a raining=true"),
            (zigbee, r#"{"presence_state":"NONE"}"#, "a occupied=false"),
            (zigbee, r#"{"presence_state":"small_movement"}"#, "a occupied=true"),
            (zigbee, r#"{"occupied_heating_setpoint":21}"#, "a setpoint=21"),
            (zigbee, r#"{"battery":9,"current_heating_setpoint":null}"#, "a battery=9"),
        ],
    );
    check(
        Format::Shelly,
        &[
            ("sink/status/flood:0", r#"{"id":0,"alarm":true,"mute":false}"#, "sink flood=true"),
            ("shellies/sink/sensor/flood", "true", "sink flood=true"),
            (
                "shellies/pir/status",
                r#"{"motion":false,"lux":12,"bat":90}"#,
                "pir illuminance=12 battery=90 occupied=false",
            ),
        ],
    );
    check_with(
        source("format = 'shelly'\nfields.humidity = 'bthomesensor:201.value'"),
        &[
            ("hall/status/bthomesensor:201", r#"{"id":201,"value":55}"#, "hall humidity=55"),
            (
                "hall/events/rpc",
                r#"{"params":{"bthomesensor:201":{"value":55}}}"#,
                "hall humidity=55",
            ),
        ],
    );
    check(
        Format::Ecowitt,
        &[
            ("ecowitt", "rrain_piezo=0&srain_piezo=1", "ecowitt rain_rate=0 raining=true"),
            ("ecowitt", "rainratein=0.1&srain_piezo=0", "ecowitt rain_rate=2.54 raining=true"),
            ("ecowitt", "leak_ch2=1", "ecowitt-leak2 flood=true"),
        ],
    );
}

#[test]
fn a_radios_probe_is_a_device_of_its_own() {
    let sensors = "[sensor.room]\ndevice = 'M/7'\n[sensor.freezer]\ndevice = 'M/7/probe1'";
    check_with(
        source(&format!("format = 'rtl_433'\n{sensors}")),
        &[(
            RADIO,
            r#"{"model":"M","id":7,"channel":"A","temperature_1_F":-4,"temperature_C":20}"#,
            "room temperature=20; freezer temperature=-20",
        )],
    );
}

/// The configuration with the lines that are suggested for an unread key.
fn with_fix(source: &str, unread: &UnreadKey) -> Rig {
    let [field, declaration] =
        [&unread.field, &unread.declaration].map(|line| line.as_deref().unwrap_or_default());
    Rig::new(&format!("[[source]]\n{source}\n{field}\n[attribute]\n{declaration}"))
}

#[test]
fn an_unread_key_is_listed_with_lines_that_read_it_and_cost_no_other_value() {
    let lora = uplink(r#""co2":500,"soil":{"moisture":31}"#);
    for (source, topic, payload, key, expected) in [
        (
            "format = 'zigbee2mqtt'",
            "zigbee2mqtt/a",
            r#"{"smoke":true,"linkquality":9,"voltage":2900,"temperature_calibration":0}"#,
            "smoke",
            "a smoke=true",
        ),
        (
            "format = 'zigbee2mqtt'",
            "zigbee2mqtt/a",
            r#"{"temperature":20,"floor_temperature":26}"#,
            "floor_temperature",
            "a temperature=20 floor_temperature=26",
        ),
        (
            "topic = 'd/{sensor}'",
            "d/a",
            r#"{"env":[{"temp_F":68}]}"#,
            "env[0].temp_F",
            "a temperature=20",
        ),
        ("format = 'ttn'", UPLINK, &lora, "soil.moisture", "room co2=500 soil_moisture=31"),
        ("format = 'ecowitt'", "ecowitt/a", "windgustmph=100", "windgustmph", "a wind_gust=44.704"),
        (
            "format = 'shelly'",
            "a/status/bthomesensor:202",
            r#"{"id":202,"value":17.2}"#,
            "bthomesensor:202.value",
            "a bthomesensor202_value=17.2",
        ),
        (
            "format = 'tasmota'",
            TASMOTA,
            r#"{"ANALOG":{"Temperature":9},"ENERGY":{}}"#,
            "ANALOG.Temperature",
            "hub temperature=9",
        ),
        (
            "format = 'text'\nserial = 'p'\nsensor = 'a'",
            "",
            "H=40 VOC=120 ppb",
            "VOC",
            "a humidity=40 voc=120",
        ),
        (
            "format = 'value'\ntopic = 'v/{sensor}/{attribute}'",
            "v/a/leak",
            "ON",
            "leak",
            "a flood=true",
        ),
        (
            "format = 'text'\nserial = 'p'\nsensor = 'a'",
            "",
            "T=20 Boiler=140 F",
            "Boiler",
            "a temperature=20 boiler=140",
        ),
        ("format = 'senml'", "senml", r#"[{"bn":"a:","n":"pm25","v":7}]"#, "pm25", "a pm25=7"),
    ] {
        let mut rig = Rig::new(&format!("[[source]]\n{source}"));
        let unread = rig.send(topic, payload).intake.unread();
        assert_eq!(unread.iter().map(|it| &it.key).collect::<Vec<_>>(), [key]);
        let sensor = expected.split(' ').next().unwrap();
        assert!(unread[0].sensors == [sensor] || source.contains("senml"), "{}", unread[0]);
        let events = with_fix(source, &unread[0]).send(topic, payload).wait(1.0).events();
        assert_eq!(events, [expected], "{}", unread[0]);
    }
}

#[test]
fn the_list_of_unread_keys_is_bounded_and_leaves_out_the_neighbours() {
    let mut rig = Rig::of(Format::Json);
    for at in 0..12_000 {
        rig.send(&format!("dev/s{at}"), format!(r#"{{"voc":1,"voc{at}":1}}"#));
    }
    let unread = rig.intake.unread();
    assert_eq!(unread.len(), 200);
    assert_eq!(unread.iter().map(|it| it.sensors.len()).sum::<usize>(), 10_000);

    let mut rig = Rig::of(Format::Rtl433);
    rig.send(RADIO, r#"{"model":"Other","id":1,"temperature_C":3,"moisture":40}"#);
    rig.send(RADIO, r#"{"model":"Other","id":2,"power_W":40}"#);
    rig.send(RADIO, r#"{"model":"Fineoffset-WH65B","id":142,"uvi":2}"#);
    let listed = rig.intake.unread().into_iter().map(|it| (it.key, it.sensors.concat()));
    assert_eq!(listed.collect::<Vec<_>>(), [("uvi".to_owned(), "mast".to_owned())]);
}

#[test]
fn a_name_that_only_sounds_like_a_flood_is_none() {
    check(Format::Tasmota, &[(TASMOTA, r#"{"SML":{"Water":412.5}}"#, "")]);
    check(Format::Esphome, &[("loft/binary_sensor/gas_leak/state", "ON", "!no_values")]);
}

#[test]
fn a_sketchs_header_states_its_units_as_a_recordings_does() {
    for header in ["Temperature_Fahrenheit", "Temp [°F]", "temperature_F", "Temperature in F"] {
        let mut rig = source("format = 'csv'\nserial = 'p'\nsensor = 'a'")();
        assert_eq!(
            rig.send("", header).send("", "62.6").events(),
            ["a temperature=17"],
            "{header}"
        );
    }
}

#[test]
fn a_column_is_read_as_soon_as_a_reload_maps_it() {
    let keys = "format = 'csv'\nserial = 'p'\nsensor = 'a'\ncolumns = ['temperature', 'damp']";
    let mut rig = source(keys)();
    assert_eq!(rig.send("", "20,50").events(), ["a temperature=20"]);
    let mapped = crate::rig::config(&format!("[[source]]\n{keys}\nfields.humidity = 'damp'"));
    rig.intake.set_sources(mapped.all_sources());
    rig.intake.reconcile(&[], &mut rig.seen.registry);
    assert_eq!(rig.send("", "20,50").events(), ["a temperature=20 humidity=50"]);
}
