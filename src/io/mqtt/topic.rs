//! Topics and the filters over them.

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

/// The filters that no other one covers. A broker may deliver a message once for each that matches.
pub fn widest(mut filters: Vec<String>) -> Vec<String> {
    filters.sort_unstable();
    filters.dedup();
    let wild: Vec<_> = filters.iter().filter(|f| rumqttc::has_wildcards(f)).cloned().collect();
    filters.retain(|filter| !wild.iter().any(|other| other != filter && covers(other, filter)));
    filters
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
    fn a_covered_filter_is_not_subscribed_to() {
        let filters = ["a/b", "a/+", "c", "a/+", "a/b/c"].map(String::from).to_vec();
        assert_eq!(widest(filters), ["a/+", "a/b/c", "c"]);
    }
}
