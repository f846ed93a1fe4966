//! Exports in the shapes that loggers and building systems save them, for a gateway in Berlin.

use crate::recordings::replay;

#[track_caller]
fn assert_reads(table: &str, file: impl AsRef<[u8]>, expected: &[&str]) {
    assert_eq!(replay(table, file).unwrap(), expected);
}

#[track_caller]
fn assert_refused(table: &str, file: &str, cure: &str) {
    let error = replay(table, file).unwrap_err();
    assert!(error.contains(cure), "{error}");
}

#[test]
fn one_loggers_export_needs_only_the_name_of_its_sensor() {
    let exports: [&[u8]; 9] = [
        // HOBOware
        "\u{feff}\"Plot Title: Vault\"\r\n\"#\",\"Date Time, GMT-05:00\",\"Temp, °F (LGR S/N: 2041, SEN S/N: 2041)\",\"RH, % (LGR S/N: 2041, SEN S/N: 2041)\",\"Batt, V (LGR S/N: 2041)\",\"End Of File (LGR S/N: 2041)\"\r\n1,01/14/27 03:30:00 AM,68.0,40.5,3.1,Logged\r\n".as_bytes(),
        // HOBOconnect
        "#,Date-Time (CET/CEST),Ch:1 - Temperature   (°C),Ch:2 - RH   (%),Dew Point   (°C),Host Connected\n1,01/14/2027 09:30:00,20,40.5,6.1,\n".as_bytes(),
        // Govee
        b"Timestamp for sample frequency every 1 min min, Temperature_Fahrenheit,Relative_Humidity\n2027-01-14 09:30:00,68,40.5\n",
        // Lascar, whose degree sign is not UTF-8
        b"Vault,Time,Fahrenheit(\xb0F),High Alarm,Humidity(%rh),Dew Point(\xb0F),Serial Number\n1,14/01/2027 09:30:00,68,90,40.5,43,010042\n",
        // SwitchBot
        "Date,Temperature_Celsius(°C),Relative_Humidity(%),DPT(°C),VPD(kPa),Abs Humidity(g/m³)\n\"Jan 14, 2027 09:30\",20,40.5,6.1,1.4,7\n".as_bytes(),
        // Airthings
        "recorded;RADON_SHORT_TERM_AVG Bq/m3;TEMP °C;HUMIDITY %\n2027-01-14T09:30:00;41;20;40.5\n".as_bytes(),
        // Campbell's TOA5
        b"\"TOA5\",\"Vault\",\"CR300\"\n\"TIMESTAMP\",\"RECORD\",\"AirTemp\",\"RH\"\n\"TS\",\"RN\",\"Deg F\",\"%\"\n\"2027-01-14 09:30:00\",7,68,40.5\n",
        // R, with the rows' names
        b"\"date\",\"Temperature\",\"Humidity\",\"HumidityRatio\"\n\"1\",\"2027-01-14 09:30:00\",20,40.5,0.005\n",
        b"date        time   temperature  humidity\n2027-01-14  09:30  20           40.5\n",
    ];
    for export in exports {
        let read = replay("sensor = 'vault'", export);
        let expected = "2027-01-14T08:30:00Z vault temperature=20 humidity=40.5".to_owned();
        assert_eq!(read, Ok(vec![expected]), "{}", String::from_utf8_lossy(export));
    }
}

#[test]
fn a_date_order_in_the_header_settles_the_dates() {
    let aranet = "Time(DD/MM/YYYY H:mm:ss),Carbon dioxide(ppm)\n01/02/2027 9:30:00,640";
    assert_reads("sensor = 'a'", aranet, &["2027-02-01T08:30:00Z a co2=640"]);
}

#[test]
fn columns_of_several_sensors_stay_apart() {
    let file = "Time,Indoor Temperature(℃),Indoor Humidity(%),Outdoor Temperature(℃),Feels Like(℃),Daily Rain(mm)\n\
        2027-01-14 09:30,21,40,-3,-8,4\n2027-01-14 09:35,,,-4,-9,4";
    let events = |prefix| {
        [
            format!("2027-01-14T08:30:00Z {prefix}Indoor temperature=21 humidity=40"),
            format!("2027-01-14T08:30:00Z {prefix}Outdoor temperature=-3"),
            format!("2027-01-14T08:35:00Z {prefix}Outdoor temperature=-4"),
        ]
    };
    assert_eq!(replay("", file).unwrap(), events(""));
    assert_eq!(replay("sensor = 'roof'", file).unwrap(), events("roof-"));
    let beside_own_name = "time,sensor,temperature,Water temperature,temp\n0,a,20,12,13";
    assert_reads("", beside_own_name, &["1970-01-01T00:00:00Z a temperature=20"]);
}

#[test]
fn values_that_a_building_system_flags_as_invalid_are_unknown() {
    let niagara = "\u{feff}history:Site/Room\n\nTimestamp,Trend Flags,Status,Value (°F)\n\
        14-Jan-27 9:00:00 AM CET,{start},{ok},71.6\n\
        14-Jan-27 9:15:00 AM CET,{ },\"{down,stale}\",0.0\n\
        14-Jan-27 9:30:00 AM CET,{ },{alarm},32.0\n";
    let expected = [
        "2027-01-14T08:00:00Z a temperature=22",
        "2027-01-14T08:15:00Z a temperature=?",
        "2027-01-14T08:30:00Z a temperature=0",
        "5: device_fault",
    ];
    assert_reads("sensor = 'a'", niagara, &expected);
    let in_cells = "time,sensor,temperature\n0,a,71.6 °F {ok}\n1,a,0.0 °F {null}";
    let expected =
        ["1970-01-01T00:00:00Z a temperature=22", "1970-01-01T00:00:01Z a temperature=?"];
    assert_reads("", in_cells, &[expected[0], expected[1], "3: device_fault"]);
}

#[test]
fn a_time_zones_abbreviation_is_read_once_its_place_is_named() {
    let file = "Timestamp,co2\n07-Nov-27 1:30:00 AM EST,700\n07-Nov-27 1:30:00 AM EDT,600";
    assert_refused("sensor = 'a'", file, "the time zone EST is unknown");
    assert_refused("sensor = 'a'", file, "--timezone");
    let expected = ["2027-11-07T05:30:00Z a co2=600", "2027-11-07T06:30:00Z a co2=700"];
    assert_reads("sensor = 'a'\ntimezone = 'America/New_York'", file, &expected);
}

const HOME_ASSISTANT: &str = "entity_id,state,last_changed,temperature\n\
    sensor.hall_temperature,21.5,2027-01-14T08:00:00.000Z,\n\
    sensor.hall_humidity,48,2027-01-14T08:00:00.000Z,\n\
    sensor.hall_temperature_sensor_linkquality,120,2027-01-14T08:00:00.000Z,\n\
    binary_sensor.hall_door,on,2027-01-14T08:10:00.000Z,\n\
    binary_sensor.hall_window,off,2027-01-14T08:10:00.000Z,\n\
    climate.hall,heat,2027-01-14T08:10:00.000Z,19\n";

#[test]
fn home_assistants_history_gives_each_entity_its_own_attribute() {
    let expected = [
        "2027-01-14T08:00:00Z hall temperature=21.5 humidity=48",
        "2027-01-14T08:10:00Z hall_door open=true",
        "2027-01-14T08:10:00Z hall_window open=false",
    ];
    assert_reads("", HOME_ASSISTANT, &expected);
    assert_reads("sensor = 'other'", HOME_ASSISTANT, &expected);
    let mapped = "sensor_column = 'entity_id'\nfields = { temperature = 'state' }";
    let events = replay(mapped, HOME_ASSISTANT).unwrap();
    assert!(events[0].ends_with("sensor.hall_temperature temperature=21.5"), "{events:?}");
    assert!(events[1].ends_with("sensor.hall_humidity humidity=48"), "{events:?}");
}

#[test]
fn two_points_never_become_one_attribute_of_one_sensor() {
    let file = "point,value,time\nhall_temp,20,0\nhall_temperature,4,0";
    assert_refused("", file, "--sensor-column");
    let events = ["hall_temp temperature=20", "hall_temperature temperature=4"];
    let events = events.map(|event| format!("1970-01-01T00:00:00Z {event}"));
    assert_eq!(replay("sensor_column = 'point'", file).unwrap(), events);
}

#[test]
fn a_long_sheet_may_name_attribute_and_unit_in_columns() {
    let expected = ["1970-01-01T00:00:00Z hall temperature=20 co2=640"];
    for file in [
        "time,sensor,attribute,value,unit\n0,hall,Temperature,68,°F\n0,hall,CO2,640,ppm\n0,hall,VOC,3,ppb",
        "#datatype,string,long\n,result,_time,_value,_field,_measurement,device\n,,0,20,temp,air,hall\n,,0,640,co2,air,hall",
        "Point Name;Timestamp;Present Value;Units\nhall;0;68;degF\nhall CO2;0;640;ppm",
    ] {
        assert_reads("", file, &expected);
    }
    let declared = "sensor = 'a'\n[attribute.value]";
    assert_reads(declared, "time,name,value\n0,pump,7", &["1970-01-01T00:00:00Z a value=7"]);
}

#[test]
fn a_unit_in_doubt_is_asked_for() {
    let file = "entity_id,state,last_changed\nsensor.hall_temperature,68,0";
    assert_refused("", file, "--unit F");
    assert_reads("unit = 'F'", file, &["1970-01-01T00:00:00Z hall temperature=20"]);
    assert_reads("unit = 'C'", file, &["1970-01-01T00:00:00Z hall temperature=68"]);
}

#[test]
fn a_mapped_column_keeps_the_unit_in_its_name() {
    for name in ["temperature_F", "probe_F", "Vault Fahrenheit", "Vault °F", "Temp, °F (S/N: 7)"]
    {
        let table = format!("fields = {{ temperature = '{name}' }}");
        let file = format!("time;sensor;{name}\n0;a;62.6");
        assert_reads(&table, file, &["1970-01-01T00:00:00Z a temperature=17"]);
    }
    let room = "time,sensor,Room F\n0,a,17";
    assert_reads(
        "fields = { temperature = 'Room F' }",
        room,
        &["1970-01-01T00:00:00Z a temperature=17"],
    );
}

#[test]
fn rtl_433s_csv_means_what_its_json_means() {
    let file = "time,msg,codes,model,type,id,channel,temperature_C,temperature_F,pressure_PSI,rain_mm,status\n\
        2027-01-14 09:30:00,,,Mast,,7,A,,62.6,,51.9,\n\
        2027-01-14 09:30:10,,,Wheel,TPMS,9,,40,,33,,\n\
        2027-01-14 09:30:20,,,Puck,,8,,4,,,,fault\n";
    let expected = |first| {
        [
            format!("2027-01-14T08:30:00Z {first} temperature=17 rain_total=51.9"),
            "2027-01-14T08:30:20Z Puck-8 temperature=4".to_owned(),
        ]
    };
    assert_eq!(replay("", file).unwrap(), expected("Mast-A-7"));
    for device in ["Mast/A/7", "mast/7"] {
        let table = format!("[sensor.garden]\ndevice = '{device}'");
        assert_eq!(replay(&table, file).unwrap(), expected("garden"));
    }
}

#[test]
fn rain_that_never_falls_may_be_a_total() {
    let file = "time,sensor,Rain (mm)\n0,a,51.9\n60,a,51.9\n120,a,52.1";
    assert_refused("", file, "--field rain_total='Rain (mm)'");
    let events = replay("fields = { rain_total = 'Rain (mm)' }", file).unwrap();
    assert!(events[2].ends_with("rain_total=52.1"), "{events:?}");
    let tips = replay("", "time,sensor,Rain (mm)\n0,a,0.2\n60,a,0.2\n120,a,0.2").unwrap();
    assert!(tips[2].ends_with("rain=0.2"), "{tips:?}");
}

#[test]
fn the_default_sensor_is_for_rows_that_name_none() {
    let expected = ["1970-01-01T00:00:00Z fridge co2=500", "1970-01-01T00:00:01Z x co2=600"];
    assert_reads("sensor = 'x'", "time,sensor,co2\n0,fridge,500\n1,,600", &expected);
    let lines = "{\"time\":0,\"sensor\":\"fridge\",\"co2\":500}\n{\"time\":1,\"co2\":600}\n";
    assert_reads("sensor = 'x'", lines, &expected);
}

#[test]
fn a_status_beside_each_value_is_about_that_value_alone() {
    for header in [
        "East Temp (°C),East Status,West Temp (°C),West Status",
        "East (°C),Status,West (°C),Status",
    ] {
        let file = format!("time,{header}\n0,0,{{down}},21,{{ok}}");
        let expected =
            ["1970-01-01T00:00:00Z East temperature=?", "1970-01-01T00:00:00Z West temperature=21"];
        assert_reads("", file, &[expected[0], expected[1], "2: device_fault"]);
    }
}

#[test]
fn a_batterys_volts_are_no_percentage() {
    assert_reads("", "time,sensor,co2,Battery\n0,a,640,2.95", &["1970-01-01T00:00:00Z a co2=640"]);
    assert_reads("", "time,sensor,Battery\n0,a,3", &["1970-01-01T00:00:00Z a battery=3"]);
}

#[test]
fn a_sheet_wider_than_any_spreadsheet_is_refused() {
    assert_refused(
        "",
        &format!("time,sensor,co2{}\n", ",x".repeat(20_000)),
        "at most 16384 columns",
    );
    assert_refused("", "time,sensor,value\n0,a,21.5", "--field temperature=value");
}
