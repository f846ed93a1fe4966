//! The list of formats that a source can name.

use std::fmt;
use std::ops::Deref;
use std::str::FromStr;

use serde::Deserialize;

use super::formats::*;
use crate::event::nearest;

macro_rules! formats {
    ($($format:ident => $spec:path,)+ ; $($bus:ident => $bus_spec:path,)+) => {
        /// A format, which dereferences to its [`Spec`].
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
        #[serde(try_from = "String")]
        pub enum Format { $($format,)+ $($bus),+ }

        impl Format {
            /// Those that `format` can name. A bus on the network follows from its own key.
            pub const ALL: &[Format] = &[$(Format::$format),+];
        }

        impl Deref for Format {
            type Target = Spec;

            #[inline]
            fn deref(&self) -> &Spec {
                match self { $(Format::$format => &$spec,)+ $(Format::$bus => &$bus_spec),+ }
            }
        }
    };
}

formats! {
    Json => json::JSON,
    Text => text::TEXT,
    Csv => csv::CSV,
    Value => value::VALUE,
    Nmea => nmea::NMEA,
    Rg15 => hydreon::RG15,
    Rg9 => hydreon::RG9,
    Vaisala => vaisala::VAISALA,
    Modbus => buses::MODBUS,
    Ds18b20 => ds18b20::DS18B20,
    Zigbee2Mqtt => zigbee2mqtt::ZIGBEE2MQTT,
    Tasmota => tasmota::TASMOTA,
    Shelly => shelly::SHELLY,
    Esphome => esphome::ESPHOME,
    Rtl433 => rtl_433::RTL_433,
    Senml => senml::SENML,
    Weewx => weewx::WEEWX,
    Ecowitt => ecowitt::ECOWITT,
    Ttn => lorawan::TTN,
    Chirpstack => lorawan::CHIRPSTACK,
    Wmbusmeters => wmbusmeters::WMBUSMETERS,
    Discovery => discovery::DISCOVERY,
    ;
    Bacnet => buses::BACNET,
    Knx => buses::KNX,
}

impl FromStr for Format {
    type Err = String;

    fn from_str(text: &str) -> Result<Format, String> {
        let letters = |name: &str| name.trim().to_ascii_lowercase().replace(['-', '_'], "");
        let found = Format::ALL.iter().find(|format| letters(format.name) == letters(text));
        found.copied().ok_or_else(|| {
            let names: Vec<_> = Format::ALL.iter().map(|format| format.name).collect();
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
        f.pad(self.name)
    }
}
