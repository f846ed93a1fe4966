//! Names from outside, checked once so that they are safe in a topic, a path, a log or a terminal.
//!
//! They are kept in [`canonical`] form, so two that look the same are the same.
//!
//! Each reading copies a name and a zone, so they are `ArrayString`s: those are copied in a few
//! instructions, while a `heapless` string is copied byte by byte.

use std::borrow::Borrow;
use std::fmt;
use std::ops::Deref;
use std::str::FromStr;

use arrayvec::ArrayString;
use serde::{Deserialize, Serialize};

use crate::text::canonical;

/// The name of a sensor, occupant, profile or gateway: exactly one level of a topic.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(try_from = "String")]
pub struct Name(ArrayString<{ Name::MAX_BYTES }>);

/// A place, as names joined by `/` from the widest to the narrowest.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(try_from = "String")]
pub struct Zone(ArrayString<{ Zone::MAX_BYTES }>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadName {
    #[error("a name, and each part of a zone between `/`, cannot be empty, `.`, `..` or `*`")]
    Empty,
    #[error("a name is at most {} bytes long, and a zone {}", Name::MAX_BYTES, Zone::MAX_BYTES)]
    TooLong,
    #[error("a name cannot contain {0:?}")]
    Character(char),
    #[error("a name cannot begin or end with a space")]
    Padded,
}

/// Whether a character shows as itself: no control code, invisible character, change of writing
/// direction, or code point that brokers refuse in a topic.
pub fn is_printable(c: char) -> bool {
    let hidden = matches!(c, '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}'
        | '\u{2066}'..='\u{2069}' | '\u{fdd0}'..='\u{fdef}' | '\u{feff}');
    !c.is_control() && !hidden && u32::from(c) & 0xfffe != 0xfffe
}

/// Text from outside for a log or a terminal, with whatever is not printable escaped.
pub fn printable(text: &str) -> impl fmt::Display + '_ {
    fmt::from_fn(move |f| {
        text.chars().try_for_each(|c| match is_printable(c) {
            true => fmt::Write::write_char(f, c),
            false => write!(f, "{}", c.escape_default()),
        })
    })
}

/// The known word that `typed` is probably a typo for.
pub fn nearest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed: String = typed.chars().take(64).flat_map(char::to_lowercase).collect();
    let scored = known.into_iter().map(|word| (strsim::jaro_winkler(&typed, word), word));
    scored.filter(|(score, _)| *score > 0.75).max_by(|a, b| a.0.total_cmp(&b.0)).map(|best| best.1)
}

fn is_unsafe(c: char) -> bool {
    Name::RESERVED.contains(&c) || !is_printable(c)
}

fn check_level(level: &str) -> Result<(), BadName> {
    if matches!(level, "" | "." | ".." | "*") {
        return Err(BadName::Empty);
    }
    // Nearly every name is plain, and this runs for every reading.
    if level.bytes().all(|b| b.is_ascii_alphanumeric() || matches!(b, b'-' | b'_' | b'.' | b':')) {
        return Ok(());
    }
    match level.chars().find(|c| is_unsafe(*c)) {
        Some(c) => Err(BadName::Character(c)),
        None if level.trim() != level => Err(BadName::Padded),
        None => Ok(()),
    }
}

impl Name {
    pub const MAX_BYTES: usize = 95;
    /// These mean something in a topic, a path or a message.
    pub const RESERVED: [char; 6] = ['/', '\\', '+', '#', '{', '}'];
    /// Stands where there is no sensor, as in an alert about a zone. No text is read as it, and in
    /// JSON it is `null`.
    pub const NONE: Name = Name(ArrayString::new_const());

    pub fn new(text: &str) -> Result<Name, BadName> {
        let text = &*canonical(text);
        let name = ArrayString::from(text).map_err(|_| BadName::TooLong)?;
        check_level(text).map(|()| Name(name))
    }

    /// For serde's `deserialize_with`, where it may be [`Name::NONE`].
    pub fn or_none<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Name, D::Error> {
        Ok(Option::deserialize(deserializer)?.unwrap_or(Name::NONE))
    }

    /// `text` made into a valid name: cut to length, with `-` for each character that is not allowed.
    pub fn lossy(text: &str) -> Name {
        let (mut name, text) = (ArrayString::new(), canonical(text));
        let safe = text.trim().chars().map(|c| if is_unsafe(c) { '-' } else { c });
        safe.take_while(|c| name.try_push(*c).is_ok()).for_each(drop);
        name.truncate(name.trim_end().len());
        if check_level(&name).is_err() {
            let _ = name.try_push('-');
        }
        Name(name)
    }
}

impl Zone {
    pub const MAX_BYTES: usize = 127;

    pub fn new(text: &str) -> Result<Zone, BadName> {
        let text = &*canonical(text);
        let zone = ArrayString::from(text).map_err(|_| BadName::TooLong)?;
        let mut start = 0;
        // For so few bytes, this is quicker than `split`.
        for length in text.as_bytes().split(|byte| *byte == b'/').map(<[u8]>::len) {
            check_level(&text[start..start + length])?;
            start += length + 1;
        }
        Ok(Zone(zone))
    }

    /// Whether `other` is this zone or lies inside it: `a/1` covers `a/1/101`, never `a/10`.
    pub fn covers(&self, other: &Zone) -> bool {
        let rest = other.strip_prefix(self.as_str());
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }

    /// The zones that cover this one, from the widest down to itself.
    pub fn lineage(&self) -> impl Iterator<Item = Zone> + '_ {
        let ends = self.match_indices('/').map(|(at, _)| at).chain([self.len()]);
        ends.map(|end| {
            let mut zone = self.clone();
            zone.0.truncate(end);
            zone
        })
    }
}

macro_rules! impl_text_traits {
    ($($type:ident),+) => {$(
        impl $type {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                if self.is_empty() { serializer.serialize_none() } else { serializer.serialize_str(self) }
            }
        }

        impl Deref for $type {
            type Target = str;
            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl Borrow<str> for $type {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $type {
            type Err = BadName;
            fn from_str(text: &str) -> Result<$type, BadName> {
                $type::new(text)
            }
        }

        impl TryFrom<String> for $type {
            type Error = BadName;
            fn try_from(text: String) -> Result<$type, BadName> {
                $type::new(&text)
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }

        impl fmt::Debug for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.as_str().fmt(f)
            }
        }
    )+};
}

impl_text_traits!(Name, Zone);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_reshape_a_topic_a_path_or_a_terminal() {
        for text in ["", "a/b", "a+", "#", "..", "a\nb", "\x1b[2J", "a\u{202e}", "\u{ffff}", " a"] {
            assert!(Name::new(text).is_err(), "{text:?}");
        }
        for text in ["desk-7", "Büro 2.14", "会议室", "ada@example.org"] {
            assert_eq!(Name::new(text).unwrap().as_str(), text);
        }
        assert_eq!(printable("ü\x1b[2J\n").to_string(), "ü\\u{1b}[2J\\n");
    }

    #[test]
    fn names_that_look_the_same_are_the_same() {
        let (composed, decomposed) = ("Zoë 1", "Zoe\u{308}\u{a0}1");
        assert_eq!(Name::new(decomposed).unwrap().as_str(), composed);
        assert_eq!(Name::lossy(decomposed).as_str(), composed);
        assert_eq!(Zone::new(decomposed).unwrap().as_str(), composed);
    }

    #[test]
    fn a_zone_covers_whole_levels_only() {
        let zone = |text| Zone::new(text).unwrap();
        assert!(zone("a/1").covers(&zone("a/1")) && zone("a/1").covers(&zone("a/1/101")));
        assert!(!zone("a/1").covers(&zone("a/10")));
        let lineage: Vec<_> = zone("a/1/101").lineage().collect();
        assert_eq!(lineage, [zone("a"), zone("a/1"), zone("a/1/101")]);
        assert_eq!(Zone::new("a//b"), Err(BadName::Empty));
    }
}
