//! Files into text, and the one spelling of text that can be encoded in several ways.

use std::borrow::Cow;
use std::io::Read;

use icu_normalizer::ComposingNormalizerBorrowed;

/// Reads UTF-8, or the UTF-16 that a byte-order mark announces, as UTF-8 without the mark.
pub fn decoded(bytes: impl Read) -> impl Read {
    encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)
}

/// The form in which names are kept, so that two which look the same are the same. `ë` is one
/// character (NFC), though macOS writes it as two, and a no-break space is a space.
#[inline]
pub fn canonical(text: &str) -> Cow<'_, str> {
    const NO_BREAK_SPACES: [char; 2] = ['\u{a0}', '\u{202f}'];
    if text.is_ascii() {
        return Cow::Borrowed(text);
    }
    let composed = ComposingNormalizerBorrowed::new_nfc().normalize(text);
    match composed.contains(NO_BREAK_SPACES) {
        true => Cow::Owned(composed.replace(NO_BREAK_SPACES, " ")),
        false => composed,
    }
}

/// Text as it must stand in HTML, between tags or in a quoted attribute.
pub fn escape_markup(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
