//! The formats that a source can name, and what each implies.

use std::fmt;
use std::str::FromStr;

use serde::Deserialize;

use crate::event::nearest;

macro_rules! formats {
    ($($format:ident $name:literal $topics:expr;)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
        #[serde(try_from = "String")]
        pub enum Format { $($format),+ }

        impl Format {
            pub const ALL: &[Format] = &[$(Format::$format),+];

            pub fn name(self) -> &'static str {
                match self { $(Format::$format => $name),+ }
            }

            /// Where such devices publish unless told otherwise.
            pub fn usual_topics(self) -> &'static [&'static str] {
                match self { $(Format::$format => &$topics),+ }
            }
        }
    };
}

formats! {
    Json "json" [];
    Text "text" [];
    Csv "csv" [];
    Value "value" [];
    Nmea "nmea" [];
    Rg15 "rg15" [];
    Rg9 "rg9" [];
    Vaisala "vaisala" [];
    Modbus "modbus" [];
    Ds18b20 "ds18b20" [];
    Zigbee2Mqtt "zigbee2mqtt" ["zigbee2mqtt/{sensor...}"];
    Tasmota "tasmota" ["tele/{sensor}/SENSOR"];
    Shelly "shelly" [
        "shellies/{sensor}/sensor/+",
        "shellies/{sensor}/ext_temperature/+",
        "shellies/{sensor}/ext_humidity/+",
        "{sensor}/status/+",
        "{sensor}/events/rpc",
    ];
    Esphome "esphome" ["{sensor}/sensor/{attribute}/state", "{sensor}/binary_sensor/{attribute}/state"];
    Rtl433 "rtl_433" ["rtl_433/+/events"];
    Senml "senml" ["senml/#"];
    Weewx "weewx" ["weather/loop"];
    Ecowitt "ecowitt" ["ecowitt", "ecowitt/{sensor...}", "ecowitt2mqtt/{sensor...}"];
    Ttn "ttn" ["v3/+/devices/{sensor}/up"];
    Chirpstack "chirpstack" ["application/+/device/+/event/up"];
}

impl Format {
    /// Whether the receiver hears every transmitter in range, and each several times.
    pub fn is_radio(self) -> bool {
        self == Format::Rtl433
    }

    /// Whether a message can say which sensor it is from.
    pub fn names_its_sensor(self) -> bool {
        use Format::*;
        !matches!(self, Value | Nmea | Rg15 | Rg9 | Vaisala | Modbus)
    }
}

impl FromStr for Format {
    type Err = String;

    fn from_str(text: &str) -> Result<Format, String> {
        let letters = |name: &str| name.trim().to_ascii_lowercase().replace(['-', '_'], "");
        let found = Format::ALL.iter().find(|format| letters(format.name()) == letters(text));
        found.copied().ok_or_else(|| {
            let names: Vec<_> = Format::ALL.iter().map(|format| format.name()).collect();
            match nearest(text, names.iter().copied()) {
                Some(near) => format!("unknown format {text:?}; did you mean `{near}`?"),
                None => format!("unknown format {text:?}; the formats are {}", names.join(", ")),
            }
        })
    }
}

impl TryFrom<String> for Format {
    type Error = String;
    fn try_from(text: String) -> Result<Format, String> {
        text.parse()
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
