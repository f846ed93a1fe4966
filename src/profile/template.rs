//! `message`: text with named values in braces. Nothing in it is ever evaluated.

use super::parse::SyntaxError;
use crate::event::{Attr, AttrSet, Schema, nearest};

const MAX_BYTES: usize = 2000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Template {
    text: Box<str>,
    pieces: Box<[Piece]>,
}

/// Literal text, or a placeholder to be filled in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Piece {
    Text(Box<str>),
    Value(Attr),
    Placeholder(Placeholder),
}

/// A placeholder that is not an attribute.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placeholder {
    Sensor,
    Zone,
    Gateway,
    Occupant,
    Profile,
    Time,
}

const PLACEHOLDERS: [(&str, Placeholder); 6] = [
    ("sensor", Placeholder::Sensor),
    ("zone", Placeholder::Zone),
    ("gateway", Placeholder::Gateway),
    ("occupant", Placeholder::Occupant),
    ("profile", Placeholder::Profile),
    ("time", Placeholder::Time),
];

impl Template {
    /// Reads `{name}`, and `{{ name }}` as other tools write it. Any other brace is just a brace.
    pub fn parse(text: &str, schema: &Schema) -> Result<Template, SyntaxError> {
        if text.len() > MAX_BYTES {
            let message = format!("a message is at most {MAX_BYTES} bytes long");
            return Err(SyntaxError { span: 0..text.len(), message });
        }
        let (mut pieces, mut done) = (Vec::new(), 0);
        for (start, _) in text.match_indices('{') {
            let Some((name, length)) = placeholder(&text[start..]).filter(|_| start >= done) else {
                continue;
            };
            let span = start..start + length;
            pieces.push(Piece::Text(text[done..start].into()));
            done = span.end;
            pieces.push(piece(name, schema).map_err(|message| SyntaxError { span, message })?);
        }
        pieces.push(Piece::Text(text[done..].into()));
        Ok(Template { text: text.into(), pieces: pieces.into() })
    }

    /// What makes a message useless, though it can be parsed: it is empty, or a value in it has a
    /// format such as `{temperature:.1f}`, and so would be sent as it stands.
    pub fn check_for_mistakes(text: &str, schema: &Schema) -> Result<(), SyntaxError> {
        if text.trim().is_empty() {
            let message = "`message` is empty; leave it out for the usual words".to_owned();
            return Err(SyntaxError { span: 0..text.len(), message });
        }
        for (start, _) in text.match_indices('{') {
            let Some((inner, _)) = text[start + 1..].split_once('}') else { break };
            let is_name = |c: char| c.is_alphanumeric() || c == '_';
            let format = inner.trim().trim_start_matches(is_name);
            let name = inner.trim().strip_suffix(format).unwrap_or_default();
            if !format.is_empty() && piece(name, schema).is_ok() {
                let message = format!(
                    "a value takes no format or unit; write `{{{name}}}`, which shows it in the attribute's own unit"
                );
                return Err(SyntaxError { span: start..start + inner.len() + 2, message });
            }
        }
        Ok(())
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn pieces(&self) -> &[Piece] {
        &self.pieces
    }

    pub fn attrs(&self) -> AttrSet {
        let attrs = self.pieces.iter().filter_map(|piece| match piece {
            Piece::Value(attr) => Some(*attr),
            _ => None,
        });
        attrs.collect()
    }
}

/// If `text` starts with a placeholder, the name in it and its length with the braces.
fn placeholder(text: &str) -> Option<(&str, usize)> {
    [("{{", "}}"), ("{", "}")].into_iter().find_map(|(open, close)| {
        let (inner, _) = text.strip_prefix(open)?.split_once(close)?;
        let name = inner.trim();
        let is_name = name.starts_with(char::is_alphabetic)
            && name.chars().all(|c| c.is_alphanumeric() || c == '_');
        is_name.then_some((name, open.len() + inner.len() + close.len()))
    })
}

fn piece(name: &str, schema: &Schema) -> Result<Piece, String> {
    let field = PLACEHOLDERS.iter().find(|(known, _)| name.eq_ignore_ascii_case(known));
    let piece =
        field.map(|(_, field)| Piece::Placeholder(*field)).or(schema.find(name).map(Piece::Value));
    piece.ok_or_else(|| {
        let fields = PLACEHOLDERS.map(|(name, _)| name);
        let attributes = schema.iter().map(|(_, attribute)| attribute.name.as_str());
        match nearest(name, attributes.chain(fields)) {
            Some(near) => format!("`{{{name}}}` is not a value; did you mean `{{{near}}}`?"),
            None => {
                format!("`{{{name}}}` is not a value; use an attribute or {}", fields.join(", "))
            }
        }
    })
}
