//! Text in CSV that a spreadsheet must not take for a formula, nor a replay for a blank.
//!
//! Such a cell gets an apostrophe before it. So does what follows a comma or a semicolon, since a
//! spreadsheet splits lines at the one that its country uses, whichever the file has.

use std::borrow::Cow;

use super::rows::is_blank;

const SEPARATORS: [char; 2] = [',', ';'];

fn is_formula(part: &str) -> bool {
    part.trim_start_matches(['\'', '"', ' ']).starts_with(['=', '+', '-', '@', '\t', '\r', '\n'])
}

fn is_missing(cell: &str) -> bool {
    let bare = cell.trim_start_matches('\'');
    is_blank(bare) || bare == "NA"
}

/// Text as a cell that stays text, and that a replay reads back as it was.
#[inline]
pub fn text_cell(text: &str) -> Cow<'_, str> {
    // Nearly every name is plain, and this runs for every row.
    if text.starts_with(|c: char| c.is_ascii_lowercase() && c != 'n')
        && !text.bytes().any(|byte| matches!(byte, b',' | b';'))
    {
        return text.into();
    }
    if is_missing(text) {
        return format!("'{text}").into();
    }
    if !text.split(SEPARATORS).any(is_formula) {
        return text.into();
    }
    let marked = |part| format!("{}{part}", if is_formula(part) { "'" } else { "" });
    text.split_inclusive(SEPARATORS).map(marked).collect()
}

/// The reverse of [`text_cell`].
#[inline]
pub(super) fn cell_text(cell: &str) -> Cow<'_, str> {
    if !cell.bytes().any(|byte| byte == b'\'') {
        return cell.into();
    }
    if let Some(text) = cell.strip_prefix('\'').filter(|text| is_missing(text)) {
        return text.into();
    }
    let parts = cell
        .split_inclusive(SEPARATORS)
        .map(|it| it.strip_prefix('\'').filter(|it| is_formula(it)).unwrap_or(it));
    parts.collect::<String>().into()
}
