//! The formats of devices on a wire.

use eaves::decode::Format;

use crate::rig::Rig;
use crate::{check, check_with};

fn nmea(body: &str) -> String {
    format!("${body}*{:02X}", body.bytes().fold(0, |sum, byte| sum ^ byte))
}

#[test]
fn text_is_read_as_sketches_print_it() {
    let both = "dev temperature=19.6 humidity=47";
    check(
        Format::Text,
        &[
            ("", "T=19.6;H=47", both),
            ("", "temp:19.6 hum:47", both),
            ("", "T=19.6,H=47", both),
            ("", "t=19,6; rh=47,0", both),
            ("", "T: 19.6C H: 47%", both),
            ("", "T = 19.6 H = 47", both),
            ("", "Temperature 19.6 C, Humidity 47 %", both),
            ("", "Temperature (°F): 67.28 | Humidity (%): 47", both),
            ("", "Humidity: 47.00 %\tTemperature: 19.60 *C 67.28 *F\tHeat index: 18.9 *C", both),
            ("", "Humidity: 47.00%  Temperature: 19.60°C 67.28°F  Heat index: 18.9°C 66°F", both),
            ("", "Temperature: 67.3 F", "dev temperature=19.611"),
            ("", "Temperature: 67.3 degrees F", "dev temperature=19.611"),
            ("", "Pressure = 100481 Pa", "dev pressure=1004.81"),
            ("", "Wind speed: 36 km/h", "dev wind_speed=10"),
            ("", "T=-3.5 open=1", "dev temperature=-3.5 open=true"),
            ("", "Temperature for the device 1 (index 0) is: 21.5", "dev temperature=21.5"),
            ("", "Temperature for device: 2", "!no_values"),
        ],
    );
}

#[test]
fn text_that_only_looks_like_a_reading_gives_none() {
    check(
        Format::Text,
        &[
            ("", "Failed to read from DHT sensor!", "!no_values"),
            ("", "Water temperature: 55", "!no_values"),
            ("", "Heat index: 31.0 *C", "!no_values"),
            ("", "T=2\u{1}0.5", "!not_text"),
            ("", "T=2x.5", "dev temperature=?; !wrong_unit"),
            ("", "T=20.", "dev temperature=?; !wrong_unit"),
            ("", "T=20.T=20.4", "dev temperature=?; !wrong_unit"),
            ("", "T=19.6.47", "dev temperature=?; !wrong_unit"),
            ("", "T=20 hPa", "dev temperature=?; !wrong_unit"),
            ("", "CO2=1,200", "dev co2=?; !ambiguous"),
            ("", "T=nan;H=47", "dev temperature=? humidity=47; !unknown_value"),
            ("", "T=-127.00;H=ovf", "dev temperature=? humidity=?; !impossible; !unknown_value"),
            ("", "Temperature: -196.6 F", "dev temperature=?; !impossible"),
        ],
    );
}

#[test]
fn a_degree_sign_in_another_encoding_is_no_noise() {
    let mut rig = Rig::of(Format::Text);
    rig.send("", b"T=68\xb0F H=40").send("", b"T=2\xff.5 H=40");
    assert_eq!(rig.events(), ["dev temperature=20 humidity=40"]);
    assert_eq!(rig.causes(), ["not_text"]);
}

#[test]
fn csv_takes_its_columns_from_the_configuration_or_a_header() {
    check(
        Format::Csv,
        &[
            ("", "19.6,47.3,,", "dev temperature=19.6 humidity=47.3"),
            (
                "",
                "19,6;47,3;nan;640",
                "dev temperature=19.6 humidity=47.3 pressure=? co2=640; !unknown_value",
            ),
            ("", "47.3,1004,640", "!malformed"),
            ("", "temperature,humidity,pressure,co2", ""),
        ],
    );
    let mut rig = Rig::new("[[source]]\nserial = 'port'\nformat = 'csv'\nsensor = 'dev'");
    rig.send("", "68,40").send("", "Temp (°F), uptime, RH").send("", "68, 1234, 40");
    rig.send("", "\"68 F\", 1235, \"41\"").send("", "68,1236,42,");
    let events = [40, 41, 42].map(|it| format!("dev temperature=20 humidity={it}"));
    assert_eq!(rig.events(), events);
    assert_eq!(rig.causes(), ["no_values"]);
}

#[test]
fn nmea_gives_the_weather_and_nothing_else_on_the_boat() {
    let cases = [
        (
            "WIMDA,29.77,I,1.008,B,-3.4,C,,C,81.5,,-6.1,C,212.0,T,,M,8.4,N,4.3,M",
            "dev temperature=-3.4 humidity=81.5 pressure=1008 wind_speed=4.3",
        ),
        ("YDMDA,30.00,I,,B,,C,,C,,,,C,,T,,M,,N,,M", "dev pressure=1015.917"),
        ("WIMWV,047.0,R,+036.0,K,A", "dev wind_speed=10"),
        ("WIMWV,047.0,R,6.2,M", "dev wind_speed=6.2"),
        ("WIMWV,047.0,R,6.2,M,V", "dev wind_speed=?; !unknown_value"),
        ("IIMTW,9.6,C", ""),
        ("IIXDR,P,100840,P,Baro,C,294.75,K,AIRTEMP,", "dev temperature=21.6 pressure=1008.4"),
        ("IIXDR,C,,C,AirTemp,P,,B,Baro", ""),
        ("YDXDR,C,82.0,C,Engine#0,P,98000,P,EngineBoost#0,V,3.0,M,0", ""),
        ("YDXDR,C,24.0,C,ENV_INSIDE_T", "dev-inside temperature=24"),
        (
            "WIXDR,C,-2.7,C,0,C,20.0,C,2,H,88.1,P,0,P,1003.6,H,0",
            "dev temperature=-2.7 humidity=88.1 pressure=1003.6",
        ),
        ("WIXDR,R,5.1,M,0,R,9.0,M,1", "dev rain_rate=5.1 raining=true"),
        ("IIXDR,C,C,10.7,C,AIRTEMP,A,-1.-3,D,TRIM", "!malformed"),
        ("GPGLL,5200.0,N,00900.0,E", ""),
    ];
    for (body, expected) in cases {
        check(Format::Nmea, &[("", &nmea(body), expected)]);
    }
    check(
        Format::Nmea,
        &[("", "$WIMWV,047.0,R,6.3,M,A*27", "!checksum"), ("", "$WIMWV,047.0,R,6", "!checksum")],
    );
}

#[test]
fn hydreons_give_whole_lines_only() {
    let dry = "rain_1h=0 rain_24h=0";
    check(
        Format::Rg15,
        &[
            (
                "",
                "Acc 0.000 in, EventAcc 0.054 in, TotalAcc 3.430 in, RInt 0.100 iph",
                &format!("dev rain_total=87.122 rain=0 rain_rate=2.54 {dry} raining=true"),
            ),
            (
                "",
                "Acc 31.00 mm, EventAcc 0.00 mm, TotalAcc 90.00 mm, RInt 0.00 mmph",
                &format!("dev rain_total=90 rain_rate=0 {dry} raining=false"),
            ),
            (
                "",
                "XTBTips: 2, XTBEventAcc: 0.60 mm, XTBTotalAcc: 12.40 mm, XTBInt: 0.00 mmph",
                &format!("dev-bucket rain_total=12.4 rain_rate=0 {dry} raining=false"),
            ),
            ("", "Acc  0.04 mm, EventAcc  1.36 mm, TotalAcc 8", "!malformed"),
            ("", "Acc  1.36 mm, TotalAcc 87.12 mm, RInt  3.10 mmph", "!malformed"),
            ("", "Event", ""),
            ("", "; a remark", ""),
            ("", "Emitters 14 15, EmTotal 29", ""),
            ("", "LensBad", "!device_fault"),
        ],
    );
    check(
        Format::Rg9,
        &[
            ("", "R 3", "dev raining=true"),
            ("", "R 0", "dev raining=false"),
            ("", "R 0 TooCold", "dev raining=?; !unknown_value"),
            ("", "t 59F 15C", ""),
            ("", "R", "!malformed"),
        ],
    );
}

#[test]
fn vaisala_values_count_only_with_a_valid_unit_and_crc() {
    let air = "dev temperature=-4.2 humidity=83 pressure=1006.4";
    check(
        Format::Vaisala,
        &[
            ("", "0R2,Ta=-4.2C,Tp=20.0C,Ua=83.0P,Pa=1006.4H", air),
            ("", "0r2,Ta=-4.2C,Ua=83.0P,Pa=1006.4HNkk", air),
            ("", "0r2,Ta=-4.3C,Ua=83.0P,Pa=1006.4HNkk", "!checksum"),
            (
                "",
                "0R0,Dm=118#,Sm=3.1#,Ta=41.0F,Pa=29.71I",
                "dev temperature=5 pressure=1006.096 wind_speed=?; !unknown_value",
            ),
            ("", "0R3,Rd=840s,Ri=4.6M,Hc=9.0M", "dev rain_rate=4.6 raining=true"),
            ("", "0R2,Ta=-4.Ua=83.0P", "!malformed"),
            ("", "0R2,Ta=-4.2C,Ua=8", "!malformed"),
            ("", "0TX,Start-up", ""),
            ("", "0TX,Unknown cmd error", "!device_fault"),
        ],
    );
}

fn registers(fields: &str) -> Rig {
    Rig::new(&format!(
        "[[source]]\nserial = 'p'\nformat = 'modbus'\nsensor = 'dev'\nfields = {{ {fields} }}"
    ))
}

#[test]
fn a_register_is_read_by_its_type_order_scale_and_fault_value() {
    for (order, words) in
        [("ABCD", "41AD 999A"), ("CDAB", "999A 41AD"), ("BADC", "AD41 9A99"), ("dcba", "9A99 AD41")]
    {
        let field = format!("temperature = {{ register = 4, type = 'f32', order = '{order}' }}");
        check_with(
            || registers(&field),
            &[
                ("", words, "dev temperature=21.7"),
                ("", "FFFF FFFF", "dev temperature=?; !unknown_value"),
            ],
        );
    }
    check_with(
        || registers("temperature = { register = 0, scale = 0.1, negative_from = 10000 }"),
        &[("", "2747", "dev temperature=-5.5")],
    );
    check_with(
        || {
            registers(
                "temperature = { register = 0, scale = 0.1, negative_from = 32768, fault = 0xFFFF }",
            )
        },
        &[("", "8037", "dev temperature=-5.5"), ("", "FFFF", "dev temperature=?; !device_fault")],
    );
    check_with(
        || registers("temperature = { register = 0, scale = 0.001, fault = 0x8000 }"),
        &[("", "8000", "dev temperature=?; !device_fault")],
    );
    let scattered = "co2 = { register = 9 }, open = { register = 0, function = 'coil' }, humidity = { register = 2 }, battery = { register = 3 }";
    check_with(
        || registers(scattered),
        &[("", "0001 0030 0050 0280", "dev humidity=48 co2=640 battery=80 open=true")],
    );
    let gauge = || Rig::new("[[source]]\nserial = 'p'\npreset = 'sen0575'\nsensor = 'dev'");
    check_with(
        gauge,
        &[(
            "",
            "E240 0001",
            "dev rain_total=12.346 rain_rate=0 rain_1h=0 rain_24h=0 raining=false",
        )],
    );
}

#[test]
fn a_probe_is_believed_only_when_its_file_is_sound() {
    let file = |bytes: &str, crc: &str, t: i32| format!("{bytes} : crc=00 {crc}\n{bytes} t={t}\n");
    let mut rig = Rig::of(Format::Ds18b20);
    rig.probe("28-a", file("ad ff 4b 46 7f ff 03 10 90", "YES", -5187));
    rig.probe("28-a", file("00 00 4b 46 7f ff 10 10 aa", "YES", 0));
    assert_eq!(rig.events(), ["28-a temperature=-5.187", "28-a temperature=0"]);
    rig.probe("28-a", file("ff ff ff ff ff ff ff ff ff", "NO", 21_000));
    rig.probe("28-a", file("00 00 00 00 00 00 00 00 00", "YES", 0));
    rig.probe("28-a", file("ff 07 4b 46 7f ff 01 10 2f", "YES", 127_937));
    rig.probe("28-a", file("50 05 4b 46 7f ff 10 10 bd", "YES", 85_000));
    assert_eq!(rig.events(), ["28-a temperature=?"; 4]);
    assert_eq!(rig.causes(), ["checksum", "device_fault", "device_fault", "device_fault"]);
    rig.probe("28-a", "84500").probe("28-a", file("50 05 4b 46 7f ff 10 10 bd", "YES", 85_000));
    assert_eq!(rig.events(), ["28-a temperature=84.5", "28-a temperature=85"]);
}

#[test]
fn a_csv_row_of_states_is_not_taken_for_a_header() {
    let source = "[[source]]\nserial = 'port'\nformat = 'csv'\n";
    for (keys, lines, expected) in [
        (
            "columns = ['sensor', 'open']",
            "sensor,open front,closed front,open",
            &["front open=false", "front open=true"][..],
        ),
        (
            "",
            "sensor,open front,open sensor,open back,closed",
            &["front open=true", "back open=false"],
        ),
        ("sensor = 'a'", "open open closed", &["a open=true", "a open=false"]),
        (
            "sensor = 'a'",
            "temperature,open nan,open 20,closed humidity,open 40,open",
            &[
                "a temperature=? open=true",
                "a temperature=20 open=false",
                "a humidity=40 open=true",
            ],
        ),
    ] {
        let mut rig = Rig::new(&format!("{source}{keys}"));
        lines.split(' ').for_each(|line| _ = rig.send("", line));
        assert_eq!(rig.events(), expected, "{lines}");
    }
}

#[test]
fn text_may_mix_names_with_and_without_a_colon() {
    let mut rig = Rig::of(Format::Text);
    rig.send("", "Temperature 68 F, Humidity: 40").send("", "Sensor 2, T=21, H=41");
    assert_eq!(rig.events(), ["dev temperature=20 humidity=40", "dev temperature=21 humidity=41"]);
}
