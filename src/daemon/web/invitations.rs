//! Letting an occupant into the portal, and logging their devices out.

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};

use super::occupants::Which;
use super::{Answer, App};
use crate::daemon::portal::{Inviting, invite as make_invitations};
use crate::daemon::service::Error;
use crate::daemon::service::portal::Invited;
use crate::event::Name;
use crate::time::Span;

const VALID: Span = Span::hours(14 * 24);

#[derive(Deserialize)]
pub(super) struct Wanted {
    key: Name,
    #[serde(default)]
    by_mail: bool,
}

#[derive(Serialize)]
pub(super) struct Invitation {
    #[serde(flatten)]
    invited: Invited,
    /// The link as a QR code: for each row, whether each module is dark.
    code: Vec<Vec<bool>>,
}

pub(super) async fn invite(
    State(app): State<App>,
    Json(Wanted { key, by_mail }): Json<Wanted>,
) -> Answer<Invitation> {
    let inviting = Inviting { occupants: vec![key], valid: VALID, by_mail };
    let invited = make_invitations(&app.handle, inviting).await?.pop().ok_or(Error::Stopped)?;
    let code = invited.qr_code().map_err(|error| Error::Refused(error.to_string()))?;
    let row = |y: usize| code[y].iter().map(|module| module.value()).collect();
    let code = (0..code.size).map(row).collect();
    app.change(|_| Ok(Json(Invitation { invited, code }))).await
}

/// Answers with how many devices they had.
pub(super) async fn log_out(
    State(app): State<App>,
    Json(Which { key }): Json<Which>,
) -> Answer<usize> {
    Ok(Json(app.change(move |service| service.shut_out(&key)).await?))
}
