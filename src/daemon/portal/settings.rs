//! An occupant's language, units and quiet hours, how they are reached, and their devices.

use std::collections::BTreeSet;

use axum::Json;
use axum::extract::State;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::app::{Answer, App, Session};
use super::mails;
use crate::daemon::service::portal::Denial;
use crate::io::mail;
use crate::io::web_push::PushTarget;
use crate::locale::{Language, Units};
use crate::profile::{ChannelKind, EmailAddress, Preferences, QuietHours};
use crate::site::portal::{
    Device, Limited, PushSubscription, Token, TokenHash, UnconfirmedAddress,
};

const CONFIRMATION_LASTS: SignedDuration = SignedDuration::from_hours(24);

#[derive(Serialize)]
pub(super) struct Settings {
    /// Those in force, whoever has set them.
    #[serde(flatten)]
    preferences: Preferences,
    /// Each with its own name for itself.
    languages: Vec<(Language, String)>,
    has_own_email: bool,
    unconfirmed_email: Option<EmailAddress>,
    has_webhook: bool,
    push_key: Option<String>,
    devices: Vec<DeviceView>,
}

#[derive(Serialize)]
struct DeviceView {
    id: TokenHash,
    label: String,
    since: Timestamp,
    is_this: bool,
    has_push: bool,
}

/// What is left out stays as it is.
#[derive(Deserialize)]
pub(super) struct Choice {
    language: Option<Language>,
    units: Option<Units>,
    quiet_hours: Option<QuietHours>,
    muted: Option<BTreeSet<ChannelKind>>,
}

#[derive(Deserialize)]
pub(super) struct Address {
    /// With none, the operator's address for them holds again.
    address: Option<EmailAddress>,
}

#[derive(Deserialize)]
pub(super) struct Push {
    subscription: Option<PushSubscription>,
}

#[derive(Deserialize)]
pub(super) struct Which {
    device: TokenHash,
}

pub(super) async fn show(State(app): State<App>, session: Session) -> Answer<Settings> {
    let asked = app.visit(session, |visit| {
        let account = visit.account();
        let describe = |Device { session, label, since, push, .. }| DeviceView {
            is_this: session == *visit.session(),
            id: session,
            label,
            since,
            has_push: push.is_some(),
        };
        let unconfirmed = account.unconfirmed.filter(|it| visit.now() < it.expires);
        let settings = Settings {
            preferences: visit.preferences(),
            languages: Vec::new(),
            has_own_email: account.preferences.email.is_some(),
            unconfirmed_email: unconfirmed.map(|it| it.address),
            has_webhook: visit.config().webhooks.contains_key(visit.occupant()),
            push_key: visit.public_push_key(),
            devices: account.devices.into_iter().map(describe).collect(),
        };
        Ok((settings, visit.config().catalogue.clone()))
    });
    // Naming a language may mean parsing its files, which is not for the loop.
    let (settings, catalogue) = asked.await?;
    let named = |language: Language| {
        let name = catalogue.locale(Some(&language), None).text("language-name", &[]);
        (language, name)
    };
    Ok(Json(Settings {
        languages: catalogue.languages().into_iter().map(named).collect(),
        ..settings
    }))
}

pub(super) async fn choose(
    State(app): State<App>,
    session: Session,
    Json(Choice { language, units, quiet_hours, muted }): Json<Choice>,
) -> Answer<()> {
    app.change(session, move |visit| {
        let known = |language| visit.config().catalogue.best_for(&language).ok_or(Denial::Invalid);
        let language = language.map(known).transpose()?;
        let chosen = Preferences { language, units, quiet_hours, ..Preferences::default() };
        visit.edit_account("changed their settings", |account| {
            account.preferences = chosen.or(&account.preferences);
            if let Some(muted) = muted {
                account.preferences.muted = muted;
            }
        })
    })
    .await
}

/// An address takes effect only when the link that is mailed to it has been followed.
pub(super) async fn set_address(
    State(app): State<App>,
    session: Session,
    Json(Address { address }): Json<Address>,
) -> Answer<()> {
    let Some(address) = address else {
        let removal = app.change(session, |visit| {
            visit.edit_account("removed their own e-mail address", |account| {
                (account.preferences.email, account.unconfirmed) = (None, None);
            })
        });
        return removal.await;
    };
    let token = Token::generate()?;
    let link = format!("{}#confirmation={}", app.settings.url, token.expose());
    let asked = app.commit(move |service| {
        let mut visit = service.visit(session.0)?;
        let server = visit.config().email.clone().ok_or(Denial::NotFound)?;
        visit.spend(Limited::Confirmations, 1)?;
        let mail = mails::confirmation(address.clone(), link, &visit.locale());
        let (token, expires) = (token.hash(), visit.now() + CONFIRMATION_LASTS);
        visit.edit_account("asked for mail at another address", |account| {
            account.unconfirmed = Some(UnconfirmedAddress { address, token, expires });
        })?;
        Ok((server, mail, visit.occupant().clone()))
    });
    let (server, mail, occupant) = asked.await?;
    // The server's answer would tell which mailboxes of the campus exist.
    tokio::spawn(async move {
        if let Err(why) = mail::send(&server, mail).await {
            tracing::warn!("cannot mail {occupant} the link to confirm an address: {why}");
        }
    });
    Ok(Json(()))
}

pub(super) async fn set_push(
    State(app): State<App>,
    session: Session,
    Json(Push { subscription }): Json<Push>,
) -> Answer<()> {
    let is_valid = subscription.iter().all(|it| PushTarget::new(it, &app.settings).is_some());
    app.change(session, move |visit| {
        is_valid.then_some(()).ok_or(Denial::Invalid)?;
        let (this, before) = (visit.session().clone(), visit.account());
        // The page reports its subscription at each start, in case the browser has renewed it.
        if before.device(&this).is_some_and(|device| device.push == subscription) {
            return Ok(());
        }
        visit.edit_account("changed a device's push", |account| {
            for device in &mut account.devices {
                if device.session == this {
                    device.push.clone_from(&subscription);
                } else if device.push == subscription {
                    device.push = None;
                }
            }
        })
    })
    .await
}

pub(super) async fn log_out(
    State(app): State<App>,
    Session(session): Session,
    Json(Which { device }): Json<Which>,
) -> Answer<()> {
    app.commit(move |service| service.log_out(&session, &device)).await.map(Json)
}
