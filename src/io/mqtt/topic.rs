//! Topics and the filters over them.

use std::collections::BTreeSet;

use crate::event::is_printable;

/// Whether every topic that `inner` matches is one that `filter` matches. `inner` may be a topic.
pub fn covers(filter: &str, inner: &str) -> bool {
    if inner.starts_with('$') && filter.starts_with(['+', '#']) {
        return false;
    }
    let (mut wide, mut narrow) = (filter.split('/'), inner.split('/'));
    loop {
        match (wide.next(), narrow.next()) {
            (Some("#"), _) | (None, None) => return true,
            (Some("+"), Some(level)) if level != "#" => {}
            (Some(wanted), Some(level)) if wanted == level => {}
            _ => return false,
        }
    }
}

/// The filters to subscribe to, in order, so as to hear all of `filters`. A broker may deliver a
/// message once for each filter that it matches, so those that overlap become one that covers both.
pub fn reduce(filters: impl IntoIterator<Item = String>) -> Vec<String> {
    let filters: BTreeSet<_> = filters.into_iter().collect();
    let (wild, mut exact): (Vec<_>, Vec<_>) =
        filters.into_iter().partition(|filter| rumqttc::has_wildcards(filter));
    let mut reduced = Vec::<String>::new();
    for mut filter in wild {
        while let Some((at, both)) =
            reduced.iter().enumerate().find_map(|(at, other)| Some((at, merge(&filter, other)?)))
        {
            reduced.swap_remove(at);
            filter = both;
        }
        reduced.push(filter);
    }
    exact.retain(|topic| !reduced.iter().any(|filter| covers(filter, topic)));
    reduced.append(&mut exact);
    // Retained messages come in this order, and announcements must come before ESPHome's states.
    reduced.sort_by_cached_key(|filter| (filter.starts_with('+'), filter.clone()));
    reduced
}

/// The narrowest filter that covers two overlapping ones. There is none if it would have to be
/// all wildcards, as for `zigbee2mqtt/#` and `+/status/+`: hearing the whole broker is worse than
/// hearing twice a topic that neither kind of device uses.
fn merge(a: &str, b: &str) -> Option<String> {
    // No wildcard matches a first level such as `$SYS`.
    if a.starts_with('$') != b.starts_with('$') {
        return None;
    }
    let (mut a_levels, mut b_levels, mut levels) = (a.split('/'), b.split('/'), Vec::new());
    while levels.last() != Some(&"#") {
        levels.push(match (a_levels.next(), b_levels.next()) {
            (None, None) => break,
            (Some("#"), _) | (_, Some("#")) => "#",
            (Some(x), Some(y)) if x == y => x,
            (Some("+"), Some(_)) | (Some(_), Some("+")) => "+",
            _ => return None,
        });
    }
    let names_a_level = levels.iter().any(|level| !matches!(*level, "+" | "#"));
    Some(levels.join("/")).filter(|both| names_a_level || both == a || both == b)
}

pub fn is_filter(text: &str) -> bool {
    rumqttc::valid_filter(text) && text.len() <= 1024 && text.chars().all(is_printable)
}

/// Whether a broker would take this message, rather than hang up on it each time it is sent.
pub fn is_publishable(topic: &str, payload: &[u8]) -> bool {
    (1..=1024).contains(&topic.len())
        && topic.len() + payload.len() <= super::MAX_MESSAGE_BYTES
        && memchr::memchr2(b'+', b'#', topic.as_bytes()).is_none()
        && (topic.bytes().all(|byte| byte.is_ascii_graphic()) || topic.chars().all(is_printable))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_covers_only_what_it_always_matches() {
        for (filter, inner) in [("a/#", "a"), ("a/#", "a/+/c"), ("a/+", "a/+"), ("+/b", "/b")] {
            assert!(covers(filter, inner), "{filter} {inner}");
        }
        for (filter, inner) in
            [("a/+", "a/#"), ("a/b", "a/+"), ("a/+", "a"), ("a/+", "a/b/c"), ("#", "$SYS/x")]
        {
            assert!(!covers(filter, inner), "{filter} {inner}");
        }
    }

    #[test]
    fn overlapping_filters_become_one_unless_that_would_match_everything() {
        let reduced = |filters: &[&str]| reduce(filters.iter().map(ToString::to_string));
        assert_eq!(reduced(&["a/b", "a/+", "c", "a/+", "a/b/c"]), ["a/+", "a/b/c", "c"]);
        assert_eq!(reduced(&["a/+/x", "a/b/+", "z/#", "z/+/y"]), ["a/+/+", "z/#"]);
        assert_eq!(reduced(&["z/#", "+/status/+"]), ["z/#", "+/status/+"]);
        assert_eq!(reduced(&["#", "a/+", "$SYS/+"]), ["#", "$SYS/+"]);
    }
}
