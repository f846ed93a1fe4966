//! Cutting a file at its `[[profile]]` tables.
//!
//! Parsing TOML takes some 25 times the text's size in memory, which for a large file of profiles
//! is more than a small board has. So each profile is parsed by itself.

use std::ops::Range;

use toml_parser::Source;
use toml_parser::lexer::TokenKind;
use xxhash_rust::xxh3::xxh3_64_with_seed;

pub(super) struct Split {
    /// The text with each profile replaced by empty lines, so that other lines keep their numbers.
    pub rest: String,
    /// Each profile's first line number and its range in the text.
    pub profiles: Vec<(usize, Range<usize>)>,
}

pub(super) fn split(text: &str) -> Split {
    let mut profiles: Vec<Range<usize>> = Vec::new();
    for start in headers(text) {
        let line = text[start..].split(['\n', '#']).next().unwrap_or_default();
        let name = line.trim_matches(['[', ']', ' ', '\t', '\r']);
        // A header ends the profile that is open, unless it is one of its own tables.
        if let Some(open) = profiles.last_mut().filter(|last| last.end == text.len())
            && !name.starts_with("profile.")
        {
            open.end = start;
        }
        if name == "profile" {
            profiles.push(start..text.len());
        }
    }

    let lines_in = |part: &str| memchr::memchr_iter(b'\n', part.as_bytes()).count();
    let (mut rest, mut done, mut line) = (String::new(), 0, 1);
    let locate = |range: Range<usize>| {
        let (gap, length) = (&text[done..range.start], lines_in(&text[range.clone()]));
        rest.push_str(gap);
        rest.extend(std::iter::repeat_n('\n', length));
        let first_line = line + lines_in(gap);
        (done, line) = (range.end, first_line + length);
        (first_line, range)
    };
    let profiles = profiles.into_iter().map(locate).collect();
    rest.push_str(&text[done..]);
    Split { rest, profiles }
}

impl Split {
    /// A hash of all that lies between the profiles.
    pub fn digest_of_rest(&self, text: &str, seed: u64) -> u64 {
        let starts = [0].into_iter().chain(self.profiles.iter().map(|(_, range)| range.end));
        let ends = self.profiles.iter().map(|(_, range)| range.start).chain([text.len()]);
        let gaps = starts.zip(ends).filter(|(start, end)| start < end);
        gaps.fold(seed, |seed, (start, end)| xxh3_64_with_seed(&text.as_bytes()[start..end], seed))
    }
}

/// The start of each line that holds a table's header. The lexer keeps brackets in strings,
/// comments and lists from being taken for one.
fn headers(text: &str) -> impl Iterator<Item = usize> + '_ {
    let (mut depth, mut line_start) = (0_usize, Some(0));
    Source::new(text).lex().filter_map(move |token| {
        let header =
            line_start.filter(|_| depth == 0 && token.kind() == TokenKind::LeftSquareBracket);
        match token.kind() {
            TokenKind::LeftSquareBracket | TokenKind::LeftCurlyBracket => depth += 1,
            TokenKind::RightSquareBracket | TokenKind::RightCurlyBracket => {
                depth = depth.saturating_sub(1)
            }
            _ => (),
        }
        line_start = match token.kind() {
            TokenKind::Newline => Some(token.span().end()),
            TokenKind::Whitespace => line_start,
            _ => None,
        };
        header
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_real_headers_cut_and_lines_keep_their_numbers() {
        let first = "[[profile]] # one\nmessage = '''\n[[profile]]\n'''\n[[profile.while]]\nzone = [\n['a'],\n]\n";
        let second = "  [[ profile ]]\r\nid = 2";
        let text = format!("[gateway]\n{first}[mqtt]\n{second}");
        let Split { rest, profiles } = split(&text);
        let parts: Vec<_> =
            profiles.into_iter().map(|(line, range)| (line, &text[range])).collect();
        assert_eq!(parts, [(2, first), (11, second)]);
        assert_eq!(rest.lines().position(|line| line == "[mqtt]"), Some(9));
    }
}
