//! The tables `[federation]` and `[[link]]`.

use super::gateway::grant;
use super::{Endpoint, Table, endpoint};
use crate::event::Name;
use crate::federation::{MAX_LINKS, Settings};

#[derive(Clone, Debug, PartialEq)]
pub struct Link {
    pub gateway: Name,
    /// The broker through which the two gateways talk. Without one, it is this gateway's own.
    pub endpoint: Option<Endpoint>,
}

pub(super) fn federation(root: &mut Table) -> Settings {
    let has_links = root.has("link");
    root.table_or_empty("federation", |table| {
        if !has_links && table.has("share") {
            table.warn("share", "nothing is shared until a [[link]] names another gateway");
        }
        let strategy = table.get("strategy").unwrap_or_default();
        Settings { strategy, share: grant(table, "share") }
    })
}

pub(super) fn links(root: &mut Table, own: &Name) -> Vec<Link> {
    let mut named = Vec::new();
    root.tables("link", |table| {
        let (gateway, endpoint) = (table.require::<Name>("gateway", "\"south\""), endpoint(table));
        let gateway = gateway?;
        let fault = match () {
            _ if gateway == *own => format!("{own} is this gateway; name the one at the other end"),
            _ if named.contains(&gateway) => format!("there is a link to {gateway} already"),
            _ if named.len() == MAX_LINKS => format!("a gateway has at most {MAX_LINKS} links"),
            _ => {
                named.push(gateway.clone());
                return Some(Link { gateway, endpoint });
            }
        };
        table.error("gateway", fault);
        None
    })
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use crate::config::Config;
    use crate::federation::Strategy;

    fn parse(text: &str) -> Result<Config, String> {
        let text = format!("[gateway]\nid = 'north'\n{text}");
        let loaded = Config::parse(Path::new("eaves.toml"), &text);
        loaded.map(|loaded| loaded.config).map_err(|problems| problems.to_string())
    }

    #[test]
    fn a_link_shares_nothing_unless_told_to() {
        let config = parse("[[link]]\ngateway = 'south'\nurl = 'mqtt://127.0.0.1'").unwrap();
        assert_eq!(config.federation.strategy, Strategy::Auto);
        assert!(!config.federation.share.covers(Some(&"outdoor".parse().unwrap())));
        assert_eq!(config.links[0].endpoint.as_ref().unwrap().port, 1883);
    }

    #[test]
    fn a_link_that_cannot_work_is_an_error_that_says_why() {
        for (text, cause) in [
            ("[[link]]\nurl = 'mqtt://127.0.0.1'", "`gateway` is missing"),
            ("[[link]]\ngateway = 'north'", "north is this gateway"),
            ("[[link]]\ngateway = 's'\n[[link]]\ngateway = 's'", "a link to s already"),
            ("[[link]]\ngateway = 's'\nusername = 'north'", "`url`, which is missing"),
            ("[federation]\nstrategy = 'flood'", "`rendezvous`"),
            ("[federation]\nshare = 'outdoor/#'", "cannot contain '#'"),
        ] {
            let problems = parse(text).unwrap_err();
            assert!(problems.contains(cause), "{problems}");
        }
    }
}
