//! `eaves sensor`

use std::collections::BTreeMap;
use std::io::{self, Write};

use super::print::{Format, Out, or_dash, relative, sensor_key, table};
use super::{ConfigFile, client};
use crate::daemon::control::Command;
use crate::daemon::service::SensorList;
use crate::event::Value;
use crate::site::Reply;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the sensors, the devices that are heard but not yet named, and the keys that are not read
    List,
    /// Retire a sensor that is gone for good
    Forget {
        /// Its name, or GATEWAY/NAME for one of a gateway that is out of reach
        sensor: String,
    },
}

pub fn run(file: &ConfigFile, Args { action, format }: Args) -> anyhow::Result<()> {
    match action {
        Action::List => format.print(&client::ask(file, &Command::Sensors)?, describe),
        Action::Forget { sensor } => {
            client::ask::<()>(file, &Command::Forget { sensor: sensor.clone() })?;
            format.print(&Reply::from(Ok(())), |out, _| writeln!(out, "{sensor} is forgotten"))
        }
    }
}

fn values(values: &BTreeMap<String, Value>) -> String {
    values.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" ")
}

fn describe(
    out: &mut Out,
    SensorList { gateway, sensors, unnamed, unread }: &SensorList,
) -> io::Result<()> {
    if sensors.is_empty() {
        writeln!(out, "No sensors yet.")?;
    }
    let rows = sensors.iter().map(|sensor| {
        let name = sensor_key(gateway, &sensor.gateway, &sensor.sensor);
        let (health, heard) =
            (sensor.health.name().to_owned(), or_dash(sensor.heard.map(relative)));
        [name, or_dash(sensor.zone.as_ref()), health, heard, values(&sensor.values)]
    });
    table(out, ["SENSOR", "ZONE", "HEALTH", "HEARD", "VALUES"], rows)?;
    if !unnamed.is_empty() {
        writeln!(
            out,
            "\nHeard, and not yet named. To name one, add [sensor.NAME] with `device = \"DEVICE\"`."
        )?;
    }
    let rows = unnamed.iter().map(|heard| {
        [
            heard.device.clone(),
            heard.source.clone(),
            relative(heard.last_heard),
            values(&heard.values),
        ]
    });
    table(out, ["DEVICE", "SOURCE", "HEARD", "VALUES"], rows)?;
    if !unread.is_empty() {
        writeln!(out, "\nSent, and not read:")?;
    }
    unread.iter().try_for_each(|key| writeln!(out, "  {}: {key}", key.source))
}
