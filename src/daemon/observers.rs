//! All that looks on as events pass into the gateway.

use std::sync::Arc;

use super::Recorder;
use crate::config::Config;
use crate::decode::Sink;
use crate::event::{Event, Name, Schema};
use crate::time::Now;

pub struct Observers {
    schema: Arc<Schema>,
    recorder: Option<Recorder>,
    publishes_events: bool,
    #[cfg(feature = "web")]
    pub(super) page: Option<super::web::Memory>,
    /// Events that wait to be published, as JSON.
    pub(super) events: Vec<(Name, Vec<u8>)>,
}

impl Observers {
    pub(super) fn new(config: &Config, recorder: Option<Recorder>) -> Observers {
        let (schema, publishes_events) =
            (config.gateway.schema.clone(), config.mqtt.publish_events);
        Observers {
            #[cfg(feature = "web")]
            page: None,
            schema,
            recorder,
            publishes_events,
            events: Vec::new(),
        }
    }

    pub(super) fn flush(&mut self) {
        self.recorder.iter_mut().for_each(Recorder::flush);
    }
}

impl Sink for Observers {
    fn event(&mut self, now: Now, event: &Event) {
        #[cfg(feature = "web")]
        if let Some(page) = &mut self.page {
            page.history.add(now, event);
        }
        if self.publishes_events {
            let payload = serde_json::to_vec(&event.json(now.wall, &self.schema));
            self.events.extend(payload.map(|payload| (event.sensor.clone(), payload)));
        }
    }

    #[cfg(feature = "web")]
    fn unplugged(&mut self, now: Now, sensor: &Name) {
        if let Some(page) = &mut self.page {
            page.history.unplugged(now, sensor);
        }
    }

    fn reading(&mut self, now: Now, event: &Event) {
        if let Some(recorder) = &mut self.recorder {
            recorder.add(now.wall, event, &self.schema);
        }
    }
}
