//! Recordings as programs write them and as spreadsheets save them.

use eaves::decode::{Recording, write_reading};
use jiff::tz::TimeZone;

use crate::rig::{self, Rig};

/// The events with their times in UTC, and the refusals, for a gateway in Berlin.
pub fn replay(table: &str, file: impl AsRef<[u8]>) -> Result<Vec<String>, String> {
    let config = rig::config(&format!("[recording]\n{table}"));
    let (schema, zone) =
        (&config.gateway.schema, TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap());
    let (mut recording, mut lines, mut refusals) = (Recording::default(), Vec::new(), Vec::new());
    let refused =
        |it: &eaves::decode::Refusal| refusals.push(format!("{}: {}", it.line.unwrap(), it.cause));
    recording
        .read("file", file.as_ref(), schema, &zone, &config.recording, refused)
        .map_err(|it| it.to_string())?;
    recording
        .play(|now, event| lines.push(format!("{} {}", now.wall, rig::describe(event, schema))))
        .unwrap();
    Ok([lines, refusals].concat())
}

const CLEAN: [&str; 2] = [
    "2027-01-13T08:30:00Z desk@a/1 temperature=21.5 pressure=1013.25 open=true",
    "2027-02-01T14:05:00Z Büro temperature=-4.125",
];

#[test]
fn a_sheet_gives_the_same_events_however_it_was_saved() {
    let plain = "time,sensor,zone,temperature,pressure,open\n2027-01-13T08:30:00Z,desk,a/1,21.5,1013.25,true\n2027-02-01T14:05:00Z,Büro,,-4.125,,\n";
    let utf16 = "\u{feff}"
        .encode_utf16()
        .chain(plain.replace(',', "\t").encode_utf16().collect::<Vec<_>>());
    let array = serde_json::json!([
     {"time": "2027-01-13T03:30:00-05:00", "sensor": "desk", "zone": "a/1", "temperature": 21.5, "pressure": 1013.25, "open": true},
     {"time": "2027-02-01T14:05:00Z", "sensor": "Büro", "temperature": -4.125},
    ]);
    let files = [
        format!("{array:#}").into(),
        plain.replace("-4.125", "(4.125)").into(),
        plain.into(),
        plain.replace('\n', "\r").into(),
        format!("\u{feff}sep=,\r\n{}\r\n,,,,,\r\n", plain.replace('\n', "\r\n")).into(),
        format!("{plain}\n{}", plain.lines().next().unwrap()).into(),
        utf16.flat_map(u16::to_le_bytes).collect(),
        Vec::from(
            "Temperature, north wing;;\n\nTIME;Sensor;Zone;Temperature;Pressure;Open;\n13.01.2027 09:30;desk;a/1;21,5;1.013,25;WAHR;\n01.02.2027 15:05;Büro;;−4,125;;;",
        ),
        Vec::from(
            "Date, Time, Sensor, Zone, Temperature (°F), Pressure [kPa], Open, Note\n1/13/2027, 9:30 AM, desk, a/1, 70.7, 101.325, TRUE,\"a\nb\"\n2/1/27, 3:05:00 PM, Büro, , 24.575, NA, ,",
        ),
        Vec::from(
            "Timestamp|sensor|zone|temperature|pressure|open\n||||Pa|\n13-Jan-2027 09:30|desk|a/1|21.5 °C|\"101,325.0\"|yes\nFebruary 1, 2027 15:05|Büro||-4.125E+00||",
        ),
        Vec::from(
            "Time (UTC),sensor,zone,temperature,pressure,open\n2027/01/13 08:30,desk,a/1,\"21,5\",\"1 013,25\",1\n2027-02-01 14:05:00,Büro,,\"-4,125\"",
        ),
        Vec::from(
            "time,sensor,zone,temperature,pressure,open\n46400.3958333333,desk,a/1,21.5,1013.25,on\n46419.6284722222,Büro,,-4.125,,",
        ),
        Vec::from(
            "{\"time\":1801490700000,\"sensor\":\"B\\u00fcro\",\"temperature\":-4.125}\r\n\r\n{ \"Time\": \"2027-01-13 09:30\", \"sensor\": \"desk\", \"zone\": \"a/1\", \"temperature\": 21.5, \"pressure\": 1013.25, \"open\": true }",
        ),
    ];
    for file in files {
        assert_eq!(
            replay("", &file),
            Ok(CLEAN.map(String::from).into()),
            "{}",
            String::from_utf8_lossy(&file)
        );
    }
}

#[test]
fn other_columns_and_units_are_mapped() {
    let table = "time_column = 'at'\nsensor_column = 'origin'\nunit = 'mph'\nfields = { temperature = { from = 'temp', unit = 'F' }, rain = { from = 'precip', unit = 'in' } }";
    let file = "origin,temp,wind_speed,precip,time,at\nEWR,68,10,0.5,x,2013-01-01T06:00:00Z\nEWR,NA,1048,0,x,2013-01-01T07:00:00Z";
    let first = "2013-01-01T06:00:00Z EWR temperature=20 wind_speed=4.47 rain=12.7";
    assert_eq!(
        replay(table, file).unwrap(),
        [first, "2013-01-01T07:00:00Z EWR wind_speed=? rain=0", "3: impossible"]
    );
    let headless = replay("columns = ['time', 'co2']\nsensor = 'a'", "1489020690\t640\n");
    assert_eq!(headless.unwrap(), ["2017-03-09T00:51:30Z a co2=640"]);
}

#[test]
fn a_file_that_can_be_read_in_two_ways_says_how_to_settle_it() {
    for (file, fix) in [
        ("time,sensor,co2\n01/02/2027 10:00,a,640", "--date-order"),
        ("time;sensor;co2\n2027-01-02;a;1,234", "--decimal"),
        ("time,co2\n2027-01-02,640", "--sensor"),
        ("when,sensor,co2\n2027-01-02,a,640", "--time-column"),
        ("time,sensor,temp\n2027-01-02,a,64", "--field"),
        ("time,sensor,co2,CO2\n2027-01-02,a,640,650", "two columns"),
        ("time,sensor,temperature (mm)\n2027-01-02,a,6", "unit"),
        ("1489020690\t640", "--columns"),
        ("time,sensor,co2\n2027-01-02,\"a,640\n2027-01-03,a,640", "quote"),
        ("time,sensor,co2\nsoon,a,640", "bad_time"),
        ("PK\x03\x04", "save the sheet as CSV"),
    ] {
        let error = replay("", file).expect_err(file);
        assert!(error.contains(fix), "{error}");
    }
    let settled = replay(
        "date_order = 'mdy'\ndecimal = 'point'",
        "time;sensor;co2\n01/02/2027 10:00;a;1,234",
    );
    assert_eq!(settled.unwrap(), ["2027-01-02T09:00:00Z a co2=1234"]);
}

#[test]
fn a_bad_row_is_refused_with_its_line_and_the_next_is_read() {
    let sheet = b"time,sensor,co2\r\n\r\nnever,a,640\r\n0,a,6,40\r\n0,B\xfcro,640\r\n0,a,650\r\n";
    let good = "1970-01-01T00:00:00Z a co2=650";
    assert_eq!(replay("", sheet).unwrap(), [good, "3: bad_time", "4: malformed", "5: not_text"]);
    let lines = format!(
        "640}}\n{{\"time\":0,\"co2\":640}}\n{}\n{{\"time\":0,\"sensor\":\"a\",\"co2\":650}}",
        "x".repeat(700_000)
    );
    assert_eq!(replay("", lines).unwrap(), [good, "1: malformed", "2: no_sensor", "3: too_long"]);
}

#[test]
fn rows_play_by_time_and_one_sensors_attributes_at_one_time_are_one_event() {
    let file = "time,sensor,co2,humidity\n9,a,900,\n5,a,500,\n5,b,510,\n5,a,,50\n5,a,520,";
    let events = ["05Z a humidity=50 co2=500", "05Z b co2=510", "05Z a co2=520", "09Z a co2=900"];
    assert_eq!(replay("", file).unwrap(), events.map(|event| format!("1970-01-01T00:00:{event}")));
}

#[test]
fn the_hour_that_the_clocks_repeat_stays_in_order() {
    let rows = ["02:00", "02:30", "02:00", "02:30", "03:00"]
        .map(|time| format!("2026-10-25 {time},a,640\n"));
    let events = replay("", format!("time,sensor,co2\n{}", rows.concat())).unwrap();
    let times: Vec<_> = events.iter().map(|event| &event[11..16]).collect();
    assert_eq!(times, ["00:00", "00:30", "01:00", "01:30", "02:00"]);
    let rows =
        ["01:00", "02:00", "02:00", "03:00"].map(|time| format!("2026-10-25 {time},a,640\n"));
    let events = replay("", format!("time,sensor,co2\n{}", rows.concat())).unwrap();
    assert!(events.iter().map(|event| &event[11..13]).eq(["23", "00", "01", "02"]), "{events:?}");
}

#[test]
fn a_written_reading_reads_back_the_same() {
    let mut rig = Rig::new("");
    rig.retained("eaves/in/a", r#"{"zone":"z","temperature":-0.5,"humidity":null,"open":false}"#);
    let ((now, event), mut line) = (&rig.seen.events[0], Vec::new());
    write_reading(&mut line, now.wall, event, &rig.schema).unwrap();
    let mut recording = Recording::default();
    recording
        .read("line", &line[..], &rig.schema, &TimeZone::UTC, &Default::default(), |_| {})
        .unwrap();
    let mut played = Vec::new();
    recording.play(|now, event| played.push((now, event.clone()))).unwrap();
    assert_eq!(played, rig.seen.events);
}

#[test]
fn the_unit_and_time_zone_that_a_sheet_states_are_followed_or_refused() {
    for (file, expected) in [
        ("time,sensor,temperature\n,,deg F\n2027-01-14 09:30,a,68", "08:30:00Z a temperature=20"),
        ("time,sensor,wind_speed\n,,km/hr\n2027-01-14 09:30,a,36", "08:30:00Z a wind_speed=10"),
        ("time,sensor,temperature\n,,Fahr\n2027-01-14 09:30,a,68", "\"Fahr\" of `temperature`"),
        ("time,sensor,co2,rain\nTS,,ppm,thou\n2027-01-14 09:30,a,500,1", "\"thou\" of `rain`"),
        ("Time (UTC-5),sensor,co2\n2027-01-14 09:30,a,500", "14:30:00Z a"),
        ("Time (GMT+05:30),sensor,co2\n2027-01-14 09:30,a,500", "04:00:00Z a"),
        ("Date (GMT),time,sensor,co2\n2027-01-14,09:30,a,500", "09:30:00Z a"),
        ("Time (CET),sensor,co2\n2027-01-14 09:30,a,500", "08:30:00Z a"),
        ("Time (dd/mm/yyyy),sensor,co2\n14/01/2027 09:30,a,500", "08:30:00Z a"),
        ("Time (EST),sensor,co2\n2027-01-14 09:30,a,500", "time zone in \"Time (EST)\""),
        ("date,time,sensor,co2\n2027-01-14,0930,a,500", "2027-01-14T08:30:00Z a"),
        ("date,time,sensor,co2\n2027-01-14,9.30,a,500", "no row can be used"),
        ("time,sensor,zone,co2\n2027-01-14 09:30,a,-,500", "Z a co2"),
        (
            "time,sensor,co2,rain\n5,a,500,1\ntime,sensor,rain,co2\n6,a,1,500",
            "line 3 is a different",
        ),
    ] {
        let read = replay("", file).map_or_else(|error| error, |events| events.join("; "));
        assert!(read.contains(expected) && !read.contains("bad_time;"), "{file}\n{read}");
    }
}

#[test]
fn a_sensor_that_seldom_reports_follows_the_others_into_the_repeated_hour() {
    let times = |rows: &[&str]| {
        let rows: String = rows.iter().map(|row| format!("2027-10-31 {row},640\n")).collect();
        let events = replay("", format!("time,sensor,co2\n{rows}")).unwrap();
        events.iter().map(|it| format!("{}{}", &it[11..16], &it[20..22])).collect::<Vec<_>>()
    };
    let by_time = ["02:40,a", "02:50,c", "02:10,b", "02:45,a"];
    assert_eq!(times(&by_time), ["00:40 a", "00:50 c", "01:10 b", "01:45 a"]);
    let by_sensor = ["01:30,a", "02:30,a", "03:30,a", "01:30,b", "02:30,b"];
    assert_eq!(times(&by_sensor), ["23:30 a", "23:30 b", "00:30 a", "00:30 b", "02:30 a"]);
}
