//! The page's texts, in the language of the occupant or else of their browser.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::http::header::SET_COOKIE;
use axum::response::{AppendHeaders, IntoResponse};
use serde::Serialize;

use super::app::App;
use crate::daemon::http::header_text;
use crate::daemon::service::portal::Denial;
use crate::event::{Attribute, Kind};
use crate::gateway::Settings;
use crate::locale::{Catalogue, Language, Locale};
use crate::site::portal::TokenHash;

#[derive(Serialize)]
struct Words {
    language: Language,
    /// The messages whose ids begin with `portal-`, with their variables left as `{$name}`.
    words: BTreeMap<&'static str, String>,
    /// Whether an invitation can be asked for by mail.
    can_mail: bool,
    /// There is none for someone who is not logged in.
    site: Option<SiteWords>,
}

/// The shape that the operator's page has too.
#[derive(Serialize)]
struct SiteWords {
    gateway: String,
    timezone: Option<String>,
    attributes: Vec<AttributeWords>,
}

#[derive(Serialize)]
struct AttributeWords {
    name: String,
    kind: Kind,
    unit: String,
    label: String,
    /// What a boolean's false and true are called.
    #[serde(skip_serializing_if = "Option::is_none")]
    states: Option<[String; 2]>,
}

/// The first of the browser's languages that the gateway has. Browsers list them in their order.
pub(super) fn browser_language(headers: &HeaderMap, catalogue: &Catalogue) -> Option<Language> {
    let listed = header_text(headers, "accept-language")?.split(',').take(10);
    listed
        .filter_map(|it| it.split(';').next()?.parse().ok())
        .find_map(|it| catalogue.best_for(&it))
}

fn describe(attribute: &Attribute, locale: &Locale) -> AttributeWords {
    let state = |answer: &str| {
        let id = format!("state-{}-{answer}", attribute.name);
        let text = locale.text(&id, &[]);
        if text == id { locale.text(&format!("value-{answer}"), &[]) } else { text }
    };
    AttributeWords {
        name: attribute.name.clone(),
        kind: attribute.kind,
        unit: locale.unit(attribute).map_or(&*attribute.symbol, |unit| unit.symbol()).to_owned(),
        label: locale.attribute(attribute).into(),
        states: (attribute.kind == Kind::Boolean).then(|| ["no", "yes"].map(state)),
    }
}

fn site_words(settings: &Settings, locale: &Locale) -> SiteWords {
    SiteWords {
        gateway: settings.id.to_string(),
        timezone: settings.timezone.iana_name().map(str::to_owned),
        attributes: settings.schema.iter().map(|(_, it)| describe(it, locale)).collect(),
    }
}

/// The page asks this first, so it also renews the cookie.
pub(super) async fn words(
    State(app): State<App>,
    headers: HeaderMap,
) -> Result<impl IntoResponse, Denial> {
    let token = app.presented_token(&headers);
    let session = TokenHash::of(token.as_deref().unwrap_or_default());
    let asked = app.call(|service| {
        let config = service.portal_config();
        let (catalogue, can_mail) = (config.catalogue.clone(), config.email.is_some());
        let own = match service.visit(session) {
            Ok(visit) => Some((visit.locale(), visit.config().gateway.clone())),
            Err(Denial::Unknown) => None,
            Err(denial) => return Err(denial),
        };
        Ok((catalogue, can_mail, own))
    });
    let (catalogue, can_mail, own) = asked.await?;
    let site = own.as_ref().map(|(locale, settings)| site_words(settings, locale));
    let of_browser = || catalogue.locale(browser_language(&headers, &catalogue).as_ref(), None);
    let locale = own.map_or_else(of_browser, |(locale, _)| locale);
    let word = |id: &'static str| Some((id.strip_prefix("portal-")?, locale.text(id, &[])));
    let (language, words) =
        (locale.language().clone(), Catalogue::ids().filter_map(word).collect());
    let renewed = token.filter(|_| site.is_some()).map(|it| (SET_COOKIE, app.session_cookie(&it)));
    Ok((AppendHeaders(renewed), Json(Words { language, words, can_mail, site })))
}
