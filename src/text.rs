//! Files into text, for configuration and recordings alike.

use std::io::Read;

/// Reads UTF-8, or the UTF-16 that a byte-order mark announces, as UTF-8 without the mark.
pub fn decoded(bytes: impl Read) -> impl Read {
    encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)
}
