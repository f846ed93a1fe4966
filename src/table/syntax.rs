//! The message for text that is not TOML. The parser says what it expected; the cause is often
//! something that a web page, a word processor or a chat has put into the line.

/// `line` is the line of the error, with any carriage returns in it.
pub(super) fn message(error: &toml::de::Error, line: &str) -> String {
    if line.trim_start().starts_with("```") {
        return "this line is Markdown's fence around the text; remove it".to_owned();
    }
    if let Some(cause) = outside_strings(line.trim_end_matches('\r')).find_map(look_alike) {
        return cause;
    }
    let said = error.message();
    // The parser takes a bare word that begins like `nan` or `true` for a misspelling of that.
    let lacks_quotes = ["must be quoted", "float, expected", "boolean, expected"];
    if lacks_quotes.iter().any(|sign| said.contains(sign)) {
        format!("{said}; put text between plain quotes: \"…\"")
    } else if said.contains("escape") {
        format!("{said}; write a path with `\\` between single quotes")
    } else {
        said.to_owned()
    }
}

/// The characters of a line up to its comment, but for those between quotes.
fn outside_strings(line: &str) -> impl Iterator<Item = char> {
    let mut quote = None;
    let unquoted = line.chars().filter(move |&c| {
        match quote {
            None if matches!(c, '"' | '\'') => quote = Some(c),
            Some(open) if open == c => quote = None,
            _ => {}
        }
        quote.is_none()
    });
    unquoted.take_while(|c| *c != '#')
}

/// What is wrong with a character that looks right, or cannot be seen at all.
fn look_alike(c: char) -> Option<String> {
    let (what, cure) = match c {
        '\r' => {
            return Some(
                "lines end in a bare carriage return; save the file with LF or CR LF".to_owned(),
            );
        }
        '\u{a0}' | '\u{202f}' => ("a no-break space", "type a plain space in its place"),
        '“' | '”' | '„' | '‘' | '’' => {
            ("a typographic quote", "put text between plain quotes: \"…\"")
        }
        '−' | '–' | '—' => ("a typographic dash", "type a plain `-` in its place"),
        _ if c.is_ascii() => return None,
        _ if c.is_whitespace() => ("a special space", "type a plain space in its place"),
        _ if !crate::event::is_printable(c) => ("an invisible character", "type the line again"),
        _ => return None,
    };
    Some(format!("this line has {what} (U+{:04X}); {cure}", u32::from(c)))
}
