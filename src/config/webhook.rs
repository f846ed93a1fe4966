//! The `[webhook.OCCUPANT]` tables. No message here repeats a URL, which is often a secret.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use url::Url;

use super::addresses::{http_url, is_cleartext};
use super::preset::{Preset, preset};
use super::{Hidden, Secret, Table, secret};
use crate::event::Name;
use crate::profile::{Grant, Occupants, Profile};
use crate::time::Span;

/// `quiet`, where nothing else is said.
pub const USUAL_QUIET: Span = Span::minutes(1);
const MAX_LABEL_BYTES: usize = 32;

/// Each occupant's webhooks, of which there is at least one.
pub type Webhooks = BTreeMap<Name, Vec<Arc<Webhook>>>;

#[derive(Clone, Debug, PartialEq)]
pub struct Webhook {
    /// The last part of the heading `[webhook.OCCUPANT.LABEL]`.
    pub label: Option<String>,
    pub url: Hidden<Url>,
    pub preset: Preset,
    pub token: Option<Secret>,
    /// For this long after a message, further ones of the same profile are held back and then
    /// summarized. Zero sends each at once.
    pub quiet: Span,
    pub timeout: Span,
}

impl Webhook {
    /// Tells one address from another without giving it away. Stores hold it.
    pub fn address_digest(&self) -> u64 {
        let address = [self.url.0.as_str(), self.preset.addressee()].concat();
        xxhash_rust::xxh3::xxh3_64(address.as_bytes())
    }
}

/// Reads `[webhook]` out of the top table.
pub(super) fn webhooks(root: &mut Table) -> Webhooks {
    let each = |name: &str, table: &mut Table| {
        if !cfg!(feature = "webhooks") {
            table.error("", "this build has no webhooks; build it with the feature `webhooks`");
        }
        let labels = table.inner_tables();
        let is_only_a_heading = !labels.is_empty() && !table.has("url");
        let mut all = Vec::from_iter((!is_only_a_heading).then(|| webhook(None, table)));
        all.extend(
            labels.into_iter().map(|it| table.entry_table(it, |own| webhook(Some(it), own))?),
        );
        let webhooks = all.into_iter().map(|webhook| webhook.map(Arc::new)).collect::<Option<_>>();
        let occupant = Name::new(name).map_err(|why| format!("name one occupant here: {why}"));
        Some((table.check("", occupant)?, webhooks?))
    };
    root.named("webhook", each).into_iter().collect()
}

/// A misspelt occupant would otherwise show only as a phone that never rings.
pub(super) fn warn_of_unknown_occupants(
    root: &Table,
    webhooks: &Webhooks,
    occupants: &Occupants,
    profiles: &[Arc<Profile>],
) {
    let can_subscribe = |name: &&Name| {
        occupants.grant(name) != Grant::default()
            || occupants.named.get(*name).is_some_and(|it| !it.remote_grants.is_empty())
    };
    let mut unknown: BTreeSet<_> =
        webhooks.keys().filter(|name| !can_subscribe(name)).map(Name::as_str).collect();
    if !unknown.is_empty() {
        for profile in profiles {
            unknown.remove(profile.key.occupant());
            profile.steps().iter().for_each(|step| _ = unknown.remove(step.to.as_str()));
        }
    }
    for name in unknown {
        root.warn(
            "webhook",
            format!("{name} has a webhook, but no profile and no grant to make one"),
        );
    }
}

fn webhook(label: Option<&str>, table: &mut Table) -> Option<Webhook> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_');
    if label
        .is_some_and(|it| !(1..=MAX_LABEL_BYTES).contains(&it.len()) || !it.bytes().all(is_allowed))
    {
        table.error(
            "",
            format!("label a webhook with up to {MAX_LABEL_BYTES} of a-z, 0-9, `-` and `_`"),
        );
    }
    let url = http_url(table, "\"https://ntfy.sh/a-topic-nobody-can-guess\"");
    let token = secret(table, ["token", "token_file", "token_env"]);
    let (quiet, timeout) = (quiet(table), timeout(table, Span::seconds(10)));

    let (preset, url) = preset(table, url)?;
    let has_login = !url.username().is_empty() || url.password().is_some();
    if has_login && token.is_some() {
        table.error("url", "keep either the token or the login in the `url`");
    }
    let has_secret = has_login || token.is_some() || preset != Preset::Json;
    if has_secret && is_cleartext(&url) {
        table.warn("url", "without https, others on the network can read its topic or login");
    }
    Some(Webhook {
        label: label.map(str::to_owned),
        url: Hidden(url),
        preset,
        token,
        quiet,
        timeout,
    })
}

pub(super) fn quiet(table: &mut Table) -> Span {
    let quiet = table.get("quiet").unwrap_or(USUAL_QUIET);
    if quiet > Span::hours(1) {
        table.error("quiet", "`quiet` is at most \"1h\"");
    }
    quiet
}

pub(super) fn timeout(table: &mut Table, default: Span) -> Span {
    let timeout = table.get("timeout").unwrap_or(default);
    if timeout == Span::ZERO || timeout > Span::minutes(1) {
        table.error("timeout", "`timeout` is more than nothing and at most \"1m\"");
    }
    timeout
}

#[cfg(all(test, feature = "webhooks"))]
mod tests {
    use std::path::Path;

    use super::super::{Config, Document, Problems};
    use super::*;

    fn read(keys: &str) -> (Webhooks, String) {
        let (text, mut problems) = (format!("[webhook.ada]\n{keys}"), Problems::default());
        let read = Document::new(Path::new("eaves.toml"), &text).read(&mut problems, webhooks);
        (read.unwrap_or_default(), problems.to_string())
    }

    #[test]
    fn an_ntfy_url_is_split_into_server_and_topic_however_it_was_pasted() {
        for (keys, server) in [
            ("url = 'https://ntfy.example/hush'", "https://ntfy.example/"),
            ("url = ' HTTPS://Ntfy.Example/hush/ '", "https://ntfy.example/"),
            ("url = 'https://a.example/push/hush'\npreset = 'NTFY'", "https://a.example/push/"),
        ] {
            let (webhooks, problems) = read(keys);
            assert_eq!(problems, "");
            assert_eq!(webhooks["ada"][0].url.0.as_str(), server);
            assert_eq!(webhooks["ada"][0].preset, Preset::Ntfy { topic: Hidden("hush".into()) });
            assert!(!format!("{webhooks:?}").contains("hush"));
        }
    }

    #[test]
    fn a_webhook_that_nothing_can_reach_is_pointed_out() {
        let hook = |name| format!("[webhook.{name}]\nurl = 'https://a.example'\n");
        let text = ["ada", "adda", "bob"].map(hook).concat()
            + "[occupant.bob]\nhome = 'a'\n[[profile]]\nid = 'a'\noccupant = 'ada'\nwhen = 'open'";
        let warnings = Config::parse(Path::new("eaves.toml"), &text).unwrap().warnings.0;
        assert!(matches!(&warnings[..], [only] if only.message.starts_with("adda has a webhook")));
    }

    #[test]
    fn a_mistake_is_named_without_the_secret() {
        for (keys, cause) in [
            ("url = 'ntfy.example/hush'", "the whole `url`"),
            ("url = ntfy.example/hush", "plain quotes"),
            ("url = 'file:///hush'", "the whole `url`"),
            ("url = 'https://ntfy.example/hush hush'", "ntfy topic"),
            ("url = 'https://ntfy.example'", "ntfy topic"),
            ("url = 'http://ntfy.example/hush'", "without https"),
            ("ntfy = 'hush'", "`url` is missing"),
            ("url = 'https://a.example'\ntoken = 'hush'", "`token_file`"),
            ("url = 'https://a.example/hush'\npreset = 'slak'", "did you mean `slack`"),
            ("url = 'https://api.telegram.org/bot1:hush'", "`chat_id` is missing"),
            ("url = 'https://api.telegram.org'\nchat_id = 5", "`token_file`"),
            ("url = 'https://a.example/hush'\nuser = 'hush'", "the preset \"pushover\""),
            (
                "url = 'https://a.example'\n[webhook.ada.'a b']\nurl = 'https://hush.example'",
                "label",
            ),
            ("url = 'https://a.example'\ntimeout = '0s'", "`timeout`"),
        ] {
            let problems = read(keys).1;
            assert!(problems.contains(cause) && !problems.contains("hush"), "{keys}: {problems}");
        }
    }
}
