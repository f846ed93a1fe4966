//! Other gateways' sensors, for the editor to suggest.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;

use super::App;
use crate::daemon::find::quick_request;
use crate::daemon::service::Error;
use crate::federation::find::{Hit, Question};
use crate::profile::{Part, Reach};

/// How long a lookup's result is reused, so that typing one name takes only one lookup.
const KEPT_FOR: Duration = Duration::from_secs(10);

/// The latest lookup, with the gateways that it asked.
pub(super) type Cache = Arc<Mutex<Option<(Vec<Reach>, Arc<[Hit]>)>>>;

/// The sensors that these gateways share.
pub(super) async fn sensors(app: &App, reach: Vec<Reach>) -> Result<Arc<[Hit]>, Error> {
    if reach.is_empty() {
        return Ok(Arc::default());
    }
    let mut cache = app.remote_sensors.lock().await;
    if let Some((_, hits)) = cache.as_ref().filter(|(asked, _)| *asked == reach) {
        return Ok(hits.clone());
    }
    let question =
        Question { attribute: None, reach: reach.clone(), parts: vec![Part::Everywhere] };
    let found = app.handle.find(quick_request(question, false)).await;
    let hits: Arc<[Hit]> = found.map(|found| found.findings.hits).unwrap_or_default().into();
    if cache.replace((reach, hits.clone())).is_none() {
        let cache = app.remote_sensors.clone();
        tokio::spawn(async move {
            tokio::time::sleep(KEPT_FOR).await;
            *cache.lock().await = None;
        });
    }
    Ok(hits)
}
