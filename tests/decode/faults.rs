//! Faults that users of other gateways and drivers have reported, each with its right result.
//! The unplugged port is in `tests/wired`.

use eaves::decode::Format;
use eaves::event::Attr;

use crate::rain::totals;
use crate::rig::{self, Rig};
use crate::{check, check_with};

const RADIO: &str = "rtl_433/pi/events";

#[test]
fn a_register_just_below_zero_is_a_frost() {
    check(Format::Modbus, &[("", "FFE7 0200", "dev temperature=-2.5 humidity=51.2")]);
}

#[test]
fn a_probes_power_up_value_is_a_fault() {
    let bytes = "50 05 4b 46 7f ff 0c 10 1c";
    let mut rig = Rig::of(Format::Ds18b20);
    rig.probe("28-a", "84000").probe("28-a", format!("{bytes} : crc=1c YES\n{bytes} t=85000\n"));
    assert_eq!(rig.events(), ["28-a temperature=84", "28-a temperature=?"]);
    assert_eq!(rig.causes(), ["device_fault"]);
}

#[test]
fn an_empty_probe_file_is_one_failed_read() {
    let mut rig = Rig::of(Format::Ds18b20);
    rig.probe("28-a", "")
        .probe("28-b", "4000")
        .probe("28-a", "5b 01 : crc=00 YES\n5b 01 t=21687\n");
    assert_eq!(
        rig.events(),
        ["28-a temperature=?", "28-b temperature=4", "28-a temperature=21.687"]
    );
    assert_eq!(rig.causes(), ["no_reply"]);
}

#[test]
fn fahrenheit_is_converted_once() {
    let source = "[[source]]\ntopic = 't'\nsensor = 'a'\nunit = '°F'\nfields.temperature = 'value'";
    check_with(
        || Rig::new(source),
        &[
            ("t", r#"{"value":66.2}"#, "a temperature=19"),
            ("t", r#"{"value":"66.2 °F"}"#, "a temperature=19"),
            ("t", r#"{"value":"19 °C"}"#, "a temperature=19"),
        ],
    );
}

#[test]
fn nan_is_unknown_and_never_zero() {
    let mut rig = Rig::new("[[source]]\nformat = 'esphome'\nfields.temperature = 'air'");
    for payload in ["18.9", "nan", "19.0"] {
        rig.send("loft/sensor/air/state", payload).wait(60.0);
    }
    assert_eq!(
        rig.events(),
        ["loft temperature=18.9", "loft temperature=?", "loft temperature=19"]
    );
}

#[test]
fn rg15_values_keep_their_decimals_and_an_acknowledgement_is_no_error() {
    let mut rig = Rig::new(
        "attribute.rain_event.unit = 'mm'\n[[source]]\nserial = 'p'\nformat = 'rg15'\nsensor = 'roof'",
    );
    rig.send("", "Acc  0.06 mm, EventAcc  0.72 mm, TotalAcc  9.94 mm, RInt  1.80 mmph")
        .send("", "c");
    let all = "roof rain_total=9.94 rain=0.06 rain_rate=1.8 rain_1h=0.06 rain_24h=0.06 raining=true rain_event=0.72";
    assert_eq!((rig.events(), rig.causes()), (vec![all.to_owned()], vec![]));
}

#[test]
fn a_first_total_is_not_todays_rain() {
    assert_eq!(totals("", 60.0, &[212.4, 212.8]).series(Attr::RAIN), [0.4]);
}

#[test]
fn a_corrupt_count_is_no_wrap_but_a_wrap_is() {
    let tips = "scale = 0.2, wrap = 128";
    assert_eq!(totals(tips, 10.0, &[90.0, 20.0, 90.0]).rain(), 0.0);
    assert_eq!(totals(tips, 10.0, &[127.0, 1.0]).rain(), 0.4);
}

#[test]
fn a_dip_does_not_become_the_baseline_but_a_reset_does() {
    let mut dip = totals("", 60.0, &[58.2, 0.0, 58.2, 58.5]);
    assert_eq!((dip.rain(), dip.causes()), (0.3, vec!["counter_glitch"]));
    let mut reset = totals("", 60.0, &[58.2, 0.0, 0.0, 0.0, 0.3]);
    assert_eq!((reset.rain(), reset.causes()), (0.3, vec!["counter_reset"]));
}

#[test]
fn a_daily_total_starts_over_and_a_sliding_one_is_never_differenced() {
    let mut rig = totals("resets = 'daily'", 0.0, &[]);
    rig.wait((14.0 * 60.0 + 25.0) * 60.0).send("t", r#"{"rain_total":6.0}"#);
    rig.wait(900.0).send("t", r#"{"rain_total":1.4}"#);
    assert_eq!(rig.rain(), 1.4);
    check(
        Format::Json,
        &[("dev/a", r#"[{"rain_24h":3.0},{"rain_24h":0.8}]"#, "a rain_24h=3; a rain_24h=0.8")],
    );
}

#[test]
fn a_radio_repeat_is_dropped_but_a_change_or_a_later_copy_is_not() {
    let reading = |value, rssi| {
        format!(
            r#"{{"model":"Nexus-TH","id":31,"channel":1,"temperature_C":{value},"rssi":{rssi}}}"#
        )
    };
    let mut rig = Rig::of(Format::Rtl433);
    rig.send(RADIO, reading(7.3, 1)).wait(0.3).send(RADIO, reading(7.3, 2));
    rig.wait(60.0).send(RADIO, reading(7.3, 1)).wait(0.3).send(RADIO, reading(7.4, 1));
    assert_eq!(rig.series(Attr::TEMPERATURE), [7.3, 7.3, 7.4]);
    assert_eq!(rig.intake.report().sources[0].repeats, 1);
}

#[test]
fn a_new_radio_id_is_listed_and_once_named_is_a_new_baseline() {
    let sensor =
        |id| format!("[[source]]\nformat = 'rtl_433'\n[sensor.garden]\ndevice = 'TFA-Drop/{id}'");
    let total = |id, total| format!(r#"{{"model":"TFA-Drop","id":{id},"rain_mm":{total}}}"#);
    let mut rig = Rig::new(&sensor(500_100));
    rig.send(RADIO, total(500_100, 0.2)).wait(600.0).send(RADIO, total(500_733, 1.0));
    assert_eq!(rig.series(Attr::RAIN_TOTAL), [0.2]);
    assert_eq!(rig.intake.report().unnamed[0].device, "TFA-Drop/500733");
    rig.intake.reconcile(&rig::config(&sensor(500_733)).sensors, &mut rig.seen.registry);
    rig.wait(60.0).send(RADIO, total(500_733, 1.0)).wait(60.0).send(RADIO, total(500_733, 1.5));
    assert_eq!(rig.series(Attr::RAIN), [0.5]);
    assert_eq!(rig.intake.report().unnamed, []);
}

#[test]
fn renumbered_probes_keep_their_rooms() {
    let mut rig = Rig::new(
        "[[source]]\nformat = 'tasmota'\n[sensor.hall]\ndevice = '0AA'\n[sensor.cellar]\ndevice = '0BB'",
    );
    rig.send("tele/x/SENSOR", r#"{"DS18B20-1":{"Id":"0AA","Temperature":21.0},"DS18B20-2":{"Id":"0BB","Temperature":6.5}}"#);
    rig.send("tele/x/SENSOR", r#"{"DS18B20":{"Id":"0BB","Temperature":6.4}}"#);
    assert_eq!(
        rig.events(),
        ["hall temperature=21", "cellar temperature=6.5", "cellar temperature=6.4"]
    );
}

#[test]
fn a_message_dated_1970_is_stamped_with_its_arrival() {
    let mut rig = Rig::of(Format::Tasmota);
    rig.send(
        "tele/x/SENSOR",
        r#"{"Time":"1970-01-01T00:04:10","AM2301":{"Temperature":20.2},"TempUnit":"C"}"#,
    );
    assert_eq!(rig.seen.events[0].0.wall.to_string(), rig::START);
    assert_eq!(rig.events(), ["x temperature=20.2"]);
}
