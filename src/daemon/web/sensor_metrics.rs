//! `/metrics/sensors`: the present values of this gateway's own sensors, for Prometheus.

use std::fmt::{self, Write};

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;

use super::metrics::{OPEN_METRICS, escaped};
use super::{App, Failure};
use crate::event::{Schema, Value};
use crate::gateway::{Health, SensorView};

/// How many sensors are read between two batches of input.
const SENSORS_AT_ONCE: usize = 500;

/// The samples of each metric, which must stand together.
#[derive(Default)]
struct Samples {
    values: String,
    texts: String,
    online: String,
    heard: String,
}

impl Samples {
    fn add(&mut self, view: &SensorView, schema: &Schema) -> fmt::Result {
        let (sensor, zone) = (escaped(&view.sensor), escaped(view.zone.as_deref().unwrap_or("")));
        let labels = format!(r#"sensor="{sensor}",zone="{zone}""#);
        let is_online = u8::from(view.health == Health::Online);
        writeln!(self.online, "eaves_sensor_online{{{labels}}} {is_online}")?;
        if let Some(heard) = view.heard {
            writeln!(
                self.heard,
                "eaves_sensor_heard_time_seconds{{{labels}}} {}",
                heard.as_second()
            )?;
        }
        // Prometheus would draw a silent sensor's last values as if they still held.
        for (name, value) in view.values.iter().filter(|_| view.health != Health::Silent) {
            let labels = format_args!(r#"{labels},attribute="{}""#, escaped(name));
            let number = match value {
                Value::Number(number) => number.to_f64(),
                Value::Bool(flag) => f64::from(*flag),
                Value::Text(text) => {
                    writeln!(
                        self.texts,
                        r#"eaves_sensor_text{{{labels},text="{}"}} 1"#,
                        escaped(text)
                    )?;
                    continue;
                }
            };
            let unit = escaped(schema.find(name).map_or("", |attr| &schema[attr].symbol));
            writeln!(self.values, r#"eaves_sensor_value{{{labels},unit="{unit}"}} {number}"#)?;
        }
        Ok(())
    }

    fn into_text(self) -> String {
        let metrics = [
            (
                "value",
                "A number in the attribute's own unit, or 1 and 0 for true and false",
                self.values,
            ),
            ("text", "A value that is text", self.texts),
            ("online", "Whether the sensor is online", self.online),
            ("heard_time_seconds", "When the sensor was last heard", self.heard),
        ];
        let metrics = metrics.into_iter().map(|(name, help, samples)| {
            format!(
                "# HELP eaves_sensor_{name} {help}.\n# TYPE eaves_sensor_{name} gauge\n{samples}"
            )
        });
        String::from_iter(metrics) + "# EOF\n"
    }
}

pub(super) async fn sensor_metrics(State(app): State<App>) -> Result<impl IntoResponse, Failure> {
    let mut sensors = super::sensors::all_sensors(&app).await?;
    sensors.retain(|(sensor, _)| sensor.is_local());
    let mut samples = Samples::default();
    for some in sensors.chunks(SENSORS_AT_ONCE).map(<[_]>::to_vec) {
        let read = app.handle.view(move |view| {
            let gateway = view.gateway().view();
            let views = some.iter().filter_map(|(it, _)| gateway.sensor(view.now(), &it.name));
            (Vec::from_iter(views), gateway.settings().schema.clone())
        });
        let (views, schema) = read.await?;
        // Writing to memory cannot fail.
        _ = views.iter().try_for_each(|view| samples.add(view, &schema));
    }
    Ok(([(CONTENT_TYPE, OPEN_METRICS)], samples.into_text()))
}
