//! Filling windows from the archive, off the loop and one lot at a time.

use tokio::sync::oneshot;

use crate::archive::Archive;
use crate::gateway::{Gateway, WantedPast};
use crate::time::{Now, Span, Tick};

/// Lets the sensors of a new site turn up, so that the archive is not searched for each alone.
const BETWEEN_LOTS: Span = Span::seconds(1);

#[derive(Default)]
pub(super) struct PastReader {
    reading: Option<oneshot::Receiver<WantedPast>>,
    last_start: Option<Tick>,
}

impl PastReader {
    /// Starts on the windows that want their past, unless it is busy.
    #[inline]
    pub fn follow(&mut self, now: Now, gateway: &mut Gateway, archive: &Archive) {
        let is_too_soon = self.last_start.is_some_and(|start| now.tick < start + BETWEEN_LOTS);
        if !gateway.wants_past() || self.reading.is_some() || is_too_soon {
            return;
        }
        let keeps_readings = archive.settings().keeps_readings();
        let Some(mut past) = keeps_readings.then(|| gateway.take_wanted_past()).flatten() else {
            return;
        };
        let ((answer, reading), archive) = (oneshot::channel(), archive.clone());
        (self.reading, self.last_start) = (Some(reading), Some(now.tick));
        tokio::task::spawn_blocking(move || {
            if let Err(error) = archive.work_out(&mut past, None, || !answer.is_closed()) {
                tracing::warn!("windows must fill without the archive: {error}");
            }
            _ = answer.send(past);
        });
    }

    /// The windows, once they have been worked out.
    pub async fn next(&mut self) -> Option<WantedPast> {
        let past = self.reading.as_mut()?.await;
        self.reading = None;
        past.ok()
    }
}
